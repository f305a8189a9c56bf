import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

import scorefuse as sf


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def data():
    """Synthetic labels and three detectors: a score, a distance and noise."""
    rng = np.random.default_rng(0)
    y = rng.random(3000) < 0.4
    columns = {"face": 2.0, "distance": -1.5, "noise": 0.0}
    return y, pl.DataFrame({name: rng.normal(shift * y) for name, shift in columns.items()})


@pytest.fixture(scope="module")
def linear(data):
    return sf.FusionClassifier(method="logistic").fit(data[1], data[0]).model_
