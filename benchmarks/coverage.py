"""How often a 95% interval holds the truth, on synthetic trials.

Usage: python -m benchmarks.coverage [RUNS]
"""

import sys

import numpy as np
from scipy.special import ndtri

from benchmarks.harness import report
from scorefuse.metrics.costs import Costs
from scorefuse.metrics.intervals import paired_costs, rate_intervals
from scorefuse.metrics.rates import RATES, Rates
from scorefuse.trials.table import Trials

ERROR_RATES = (0.014, 0.05, 0.16)
FAILING = 0.03  # the share of subjects who always fail, where some do
DESIGNS = {  # subjects, each one's trials of a class, the correlation of their scores, and a twist
    "40 independent positives": (40, 1, 0, None),
    "100 weighted positives": (100, 1, 0, "weights"),
    "40 subjects, all alike": (40, 25, 0, None),
    "10 subjects": (10, 50, 0.3, None),
    "40 unequal subjects": (40, 25, 0.4, "unequal"),
    "30 people in pairs": (30, 30, 0.4, "pairs"),
    "100 subjects, of whom 3% always fail": (100, 40, 0, "failing"),
}


def draw(rng, subjects, each, correlation, twist):
    """Trials, and a number for each that is standard normal, or -inf where its subject always fails."""
    sizes = np.ceil(each * rng.lognormal(-0.5, 1, subjects)).astype(int) if twist == "unequal" else each
    owners = np.arange(subjects).repeat(2 * sizes)
    sides, effects = np.arange(len(owners)) % 2, rng.normal(size=(subjects, 2))
    shared, groups = effects[owners, sides], owners[:, None]
    if twist == "pairs":
        others = np.where(sides, owners, (owners + rng.integers(1, subjects, len(owners))) % subjects)
        shared = np.where(sides, shared, (shared + effects[others, 0]) / 2**0.5)
        groups = np.column_stack([owners, others])
    ease = correlation**0.5 * shared + (1 - correlation) ** 0.5 * rng.normal(size=len(owners))
    if twist == "failing":
        ease[(rng.random((subjects, 2)) < FAILING)[owners, sides]] = -np.inf
    trials = Trials(
        scores=ease[:, None],
        detectors=("ease",),
        labels=sides == 1,
        groups=groups if each > 1 else None,
        weights=rng.lognormal(3, 0.7, len(owners)) if twist == "weights" else None,
    )
    return trials, ease


def covers(trials, ease, rate, true_rate):
    """Whether the interval of each rate and ratio, and that of the cost, holds the truth."""
    accepted, costs = (ease < ndtri(rate)) != trials.labels, Costs(cost_fn=2)
    truth = Rates(1 - true_rate, true_rate, true_rate, 1 - true_rate, prevalence=0.1)
    intervals = rate_intervals(trials, accepted, prevalence=0.1)
    pairs = [(getattr(intervals, name), getattr(truth, name)) for name in RATES]
    pairs.append((paired_costs(trials, [accepted], costs).intervals[0], costs.of(true_rate, true_rate)))
    return [low <= true <= high for (low, high), true in pairs]


if __name__ == "__main__":
    for name, design in DESIGNS.items():
        rng, covered = np.random.default_rng(0), []
        for _ in range(int(sys.argv[1]) if sys.argv[1:] else 6000):
            table, always = draw(rng, *design), FAILING * (design[-1] == "failing")
            covered.append([covers(*table, rate, rate + always * (1 - rate)) for rate in ERROR_RATES])
        for rate, shares in zip(ERROR_RATES, np.mean(covered, axis=0), strict=True):
            measured = f"{shares.min():.1%} to {shares.max():.1%}"
            report(f"95% intervals cover, {name}, {rate:.1%} errors", measured, "92% to 99%")
