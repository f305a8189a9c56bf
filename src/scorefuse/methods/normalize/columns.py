"""One detector's scores at a time, as the normalisers look at them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.model.chain import transform
from scorefuse.model.forms.columns import Clip
from scorefuse.model.forms.maps import Piecewise
from scorefuse.trials.splits import thinned
from scorefuse.trials.table import Trials

SAMPLE = 20_000  # rows of each class
MOST_KNOTS = 64
_CLOSEST_KNOTS = 1e-200  # a slope between closer ones could overflow


def bounded(trials: Trials, bounds: Clip) -> Trials:
    """A sample of the trials, with finite scores."""
    sample = thinned(trials, SAMPLE)
    return sample.with_scores(transform((bounds,), sample))


def each_detector(trials: Trials) -> Iterator[Trials]:
    """For each detector, the trials that it scored, with that column alone."""
    for at, column in enumerate(trials.scores.T):
        alone, gaps = trials.select([at]), np.isnan(column)
        yield alone.take(np.flatnonzero(~gaps)) if gaps.any() else alone


class Levels(NamedTuple):
    """A detector's distinct scores in ascending order, and the weight of each class at each."""

    scores: Floats
    positives: Floats
    negatives: Floats

    @classmethod
    def of(cls, alone: Trials) -> "Levels":
        scores, level = np.unique(alone.scores[:, 0], return_inverse=True)
        positives, negatives = (
            np.bincount(level, alone.counts * side).astype(np.float64)
            for side in (alone.labels, ~alone.labels)
        )
        return cls(scores, positives, negatives)


def quantile(scores: Floats, weights: Floats, share: float) -> float:
    """Of ascending `scores`: midway between two where the share falls exactly between them. 0 of none."""
    running = np.cumsum(weights)
    if not len(running) or not running[-1]:
        return 0.0
    wanted = share * running[-1] * np.array([1 - 1e-12, 1 + 1e-12])
    return float(scores[np.minimum(running.searchsorted(wanted), len(scores) - 1)].mean())


def through(points: Iterable[tuple[Floats, Floats]]) -> Piecewise:
    """The map through each detector's (knots, values)."""
    all_knots, all_values = [], []
    for knots, values in points:
        apart = np.diff(knots, prepend=-np.inf) > _CLOSEST_KNOTS
        all_knots.append(knots[apart].tolist())
        all_values.append(values[apart].tolist())
    return Piecewise(knots=tuple(all_knots), values=tuple(all_values))
