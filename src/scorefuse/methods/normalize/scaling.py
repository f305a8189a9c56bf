"""Normalisers that shift, stretch and squash (Jain, Nandakumar and Ross, 2005)."""

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.methods.normalize.bounds import fit_bounds
from scorefuse.methods.normalize.columns import Levels, bounded, each_detector, quantile, through
from scorefuse.methods.score.solvers.weighting import Units
from scorefuse.model.chain import transform
from scorefuse.model.forms import Chain
from scorefuse.model.forms.columns import Scale
from scorefuse.model.forms.maps import Function
from scorefuse.trials.table import Trials

_MAD_TO_DEVIATION = 1.482602218505602
_TANH_SLOPE = 0.01
_OVERLAP_TAIL = 0.01


def unchanged(trials: Trials) -> Chain:
    return (fit_bounds(trials),)


def min_max(trials: Trials) -> Chain:
    bounds = fit_bounds(trials)
    columns = transform((bounds,), trials).T
    least, most = (
        np.nan_to_num(np.fmin.reduce(columns, axis=1)),
        np.nan_to_num(np.fmax.reduce(columns, axis=1)),
    )
    return bounds, _scale(least, most - least)


def z_score(trials: Trials) -> Chain:
    bounds = fit_bounds(trials)
    return bounds, _scale(*Units.of(transform((bounds,), trials), trials.counts))


def median_mad(trials: Trials) -> Chain:
    bounds = fit_bounds(trials)
    levels = map(Levels.of, each_detector(bounded(trials, bounds)))
    return bounds, _scale(
        *np.array([_robust(each.scores, each.positives + each.negatives) for each in levels]).T
    )


def tanh(trials: Trials) -> Chain:
    bounds = fit_bounds(trials)
    estimates = []
    for scores, positives, negatives in map(Levels.of, each_detector(bounded(trials, bounds))):
        centre, spread = _robust(scores, positives)
        estimates.append((centre, spread or _robust(scores, positives + negatives)[1]))
    centres, spreads = np.array(estimates).T
    return bounds, _scale(centres, spreads / (2 * _TANH_SLOPE)), Function(name="sigmoid")  # (tanh + 1) / 2


def double_sigmoid(trials: Trials) -> Chain:
    bounds = fit_bounds(trials)
    levels = map(Levels.of, each_detector(bounded(trials, bounds)))
    return through(map(_two_slopes, levels, bounds.low, bounds.high)), Function(name="sigmoid")


def _two_slopes(levels: Levels, low: float, high: float) -> tuple[Floats, Floats]:
    """0 where the classes' error rates are equal, and -2 and 2 at the ends of their overlap or gap."""
    scores, positives, negatives = levels
    if not (positives.any() and negatives.any()):
        return np.zeros(1), np.zeros(1)
    middle = quantile(scores, positives / positives.sum() + negatives / negatives.sum(), 0.5)
    ends = quantile(scores, positives, _OVERLAP_TAIL), quantile(scores, negatives, 1 - _OVERLAP_TAIL)
    least = 0.1 * _robust(scores, positives + negatives)[1] or high - low
    below, above = max(middle - min(ends), least), max(max(ends) - middle, least)
    return np.array([low, middle, high]), np.array(
        [2 * (low - middle) / below, 0.0, 2 * (high - middle) / above]
    )


def _robust(scores: Floats, weights: Floats) -> tuple[float, float]:
    """The median, and the median absolute deviation as a normal deviation, or the mean one if that is 0."""
    median = quantile(scores, weights, 0.5)
    distances = np.abs(scores - median)
    order = np.argsort(distances, kind="stable")
    spread = _MAD_TO_DEVIATION * quantile(distances[order], weights[order], 0.5)
    return median, spread or float(np.sqrt(np.pi / 2) * (distances @ weights) / (weights.sum() or 1))


def _scale(centre: Floats, spread: Floats) -> Scale:
    """A column with no spread becomes 0."""
    return Scale(centre=centre.tolist(), factor=(1 / np.where(spread > 1e-100, spread, np.inf)).tolist())
