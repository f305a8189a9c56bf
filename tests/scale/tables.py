import numpy as np
import polars as pl


def synthetic(trials, seed=0, share=0.3):
    """A smooth detector, one with gaps and infinities, one with heavy ties, and a distance."""
    rng = np.random.default_rng(seed)
    labels = rng.random(trials) < share
    smooth, gappy, tied, distance = rng.normal(size=(4, trials)) + 1.8 * labels
    gappy = np.where(rng.random(trials) < 0.05, rng.choice([np.nan, np.nan, np.inf, -np.inf], trials), gappy)
    columns = {"smooth": smooth, "gappy": gappy, "tied": tied.round(), "distance": 1e6 - distance}
    return pl.DataFrame({**columns, "label": labels.astype(np.int8)})
