"""How often the certificate of a whole fit is untrue, on awkward synthetic tables.

Usage: python -m benchmarks.certificates [RUNS [SCENARIO...]]
"""

import sys
from functools import partial

import numpy as np
import polars as pl
from scipy.special import ndtr

import scorefuse as sf
from benchmarks.harness import report

FRESH = 100_000  # rows that stand for the population


def plain(rng, rows, shifts=(2.0, 2.0)):
    labels = rng.random(rows) < 0.5
    return pl.DataFrame(
        {f"d{at}": rng.normal(each * labels) for at, each in enumerate(shifts)} | {"label": labels}
    )


def lowered(table, drops):
    """The positives score lower by `drops`."""
    return table.with_columns(pl.col("^d[0-9]+$") - drops * table["label"].to_numpy())


def lognormal(busy, spread):
    return np.exp(2.2 - spread**2 / 2 + spread * busy)


def pareto(busy):
    return 2 * ndtr(-busy) ** (-1 / 1.5)


def unequal_subjects(loads, rng, rows):
    """The busier subjects are, the lower they score. `loads` turns a normal number into their trials."""
    busy = rng.normal(size=rows // 10)
    owners = np.arange(len(busy)).repeat(np.ceil(loads(busy)).astype(int))
    drops = (0.3 * busy + rng.normal(0, 0.3, len(busy)))[owners]
    return lowered(plain(rng, len(owners)), drops).with_columns(subject=owners)


def busy_failing_subjects(rng, rows):
    """Subjects give lognormal numbers of trials, and the busiest 1% err on about half of theirs."""
    busy = rng.normal(size=rows // 10)
    owners = np.arange(len(busy)).repeat(np.ceil(np.exp(1.2 + 1.5 * busy)).astype(int))
    return lowered(plain(rng, len(owners)), 1.5 * (busy > 2.3)[owners]).with_columns(subject=owners)


def failing_subjects(rng, rows):
    """3% of the subjects score as negatives do."""
    owners = np.arange(rows) // 10
    return lowered(plain(rng, rows), 2.0 * (rng.random(rows) < 0.03)[owners]).with_columns(subject=owners)


def heavy_rows(rng, rows):
    """The more a row weighs, the lower it scores."""
    logs = rng.normal(size=rows)
    return lowered(plain(rng, rows), 0.3 * logs).with_columns(sample_weight=np.exp(0.7 * logs))


def rounded_copies(rng, rows):
    """Scores of two decimals, and one to eight copies of each row."""
    table = plain(rng, rows).with_columns(pl.col("d0", "d1").round(2))
    return table[rng.permutation(np.arange(rows).repeat(rng.integers(1, 9, rows)))]


FEW, MANY = partial(plain, shifts=2 / (1 + np.arange(5) // 2)), partial(plain, shifts=[1.5] * 2 + [0] * 28)
MILD, STEEP = (partial(unequal_subjects, partial(lognormal, spread=each)) for each in (1.0, 1.5))
SCENARIOS = {  # table, rows, method, limits, options
    "auto, 5 detectors": (FEW, 260, "auto", {"fnr": 0.05}, {}),
    "auto, 28 of 30 useless": (MANY, 260, "auto", {"fnr": 0.1}, {}),
    "logistic, 28 of 30 useless": (MANY, 260, "logistic", {"fnr": 0.1}, {}),
    "rule, 5 detectors": (FEW, 260, "rule", {"fnr": 0.05}, {}),
    "rule, 8 of 10 useless": (partial(plain, shifts=[1.5] * 2 + [0] * 8), 260, "rule", {"fnr": 0.1}, {}),
    "cascade": (FEW, 1000, "cascade", {"fnr": 0.1}, {}),
    "two limits": (plain, 1600, "logistic", {"fnr": 0.08, "fpr": 0.13}, {}),
    "unequal subjects": (MILD, 3000, "logistic", {"fnr": 0.1}, {}),
    "very unequal subjects": (STEEP, 3000, "logistic", {"fnr": 0.25}, {}),
    "Pareto subjects": (partial(unequal_subjects, pareto), 5000, "logistic", {"fnr": 0.15}, {}),
    "busy subjects fail": (busy_failing_subjects, 3000, "logistic", {"fnr": 0.25}, {}),
    "heavy rows": (heavy_rows, 2000, "logistic", {"fnr": 0.1}, {}),
    "rounded copies": (rounded_copies, 500, "logistic", {"fnr": 0.1}, {}),
    "stream": (plain, 3000, "logistic", {"fpr": 0.05}, {"max_rows": 600}),
    "stream of subjects": (failing_subjects, 6000, "logistic", {"fnr": 0.1}, {"max_rows": 3000}),
    "stream of weights": (heavy_rows, 6000, "logistic", {"fnr": 0.1}, {"max_rows": 2000}),
}


def holds(model, population, limits):
    accepted, labels = model.decide(population), population["label"].to_numpy()
    weights = population.get_column("sample_weight", default=pl.Series(np.ones(len(labels)))).to_numpy()
    rates = {
        "fnr": np.average(~accepted, weights=weights * labels),
        "fpr": np.average(accepted, weights=weights * ~labels),
    }
    return all(rates[name] <= most for name, most in limits.items())


def measure(name, runs):
    draw, rows, method, limits, options = SCENARIOS[name]
    population = draw(np.random.default_rng(runs), FRESH * (10 if "subjects" in name else 1))
    require, untrue, refused = ", ".join(f"{rate}<={most}" for rate, most in limits.items()), 0, 0
    for seed in range(runs):
        table = draw(np.random.default_rng(seed), rows)
        try:
            model = fitted(table, method, require, options)
        except sf.RequirementError:
            refused += 1
        else:
            untrue += not holds(model, population, limits)
    report(f"Certificates untrue: {name}", f"{untrue} of {runs}, {refused} refused", "5% or less")


def fitted(table, method, require, options):
    if options:
        return sf.fit(table, method, require, **options).model
    beside = {
        "groups": table.get_column("subject", default=None),
        "sample_weight": table.get_column("sample_weight", default=None),
    }
    return (
        sf.FusionClassifier(method, require).fit(table.select("^d[0-9]+$"), table["label"], **beside).model_
    )


if __name__ == "__main__":
    for scenario in sys.argv[2:] or SCENARIOS:
        measure(scenario, int(sys.argv[1]) if sys.argv[1:] else 40)
