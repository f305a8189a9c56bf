"""Normalisers that turn each score into a log-likelihood ratio, no larger than the trials can support."""

import math
from weakref import WeakKeyDictionary

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.base.errors import InputError
from scorefuse.methods.normalize.bounds import fit_bounds, supported
from scorefuse.methods.normalize.scaling import (
    MOST_KNOTS,
    Levels,
    bounded,
    each_detector,
    levels_within,
    piecewise,
)
from scorefuse.methods.score.solvers.densities import fit_mixture_ratio
from scorefuse.methods.score.solvers.em import Components
from scorefuse.methods.score.solvers.regression import fit_logistic
from scorefuse.metrics.curve import pav_blocks
from scorefuse.model.forms import Chain
from scorefuse.model.forms.columns import Clip, EachColumn, Function, Scale
from scorefuse.model.forms.linear import Linear
from scorefuse.trials.splits import subsample
from scorefuse.trials.table import Trials

_SLACK = 1e-6  # single precision may overshoot a range
_RIDGE = 0.1  # weak, as one weight can hardly overfit
_NO_EVIDENCE = Linear(weights=(0.0,))
_LINE_ROWS = 10_000  # of each class: ample for a slope and a bias
_LINE_RIDGE = 0.01  # any more, and a score that nearly separates the classes comes out underconfident

# The threshold and the calibration ask for the same line.
_LINES: WeakKeyDictionary[Trials, Chain] = WeakKeyDictionary()


def as_probabilities(trials: Trials) -> Chain:
    """For scores that are probabilities already. One on which lower means positive arrives negated."""
    start = np.where(np.fmin.reduce(trials.scores, axis=0) < -_SLACK, -1.0, 0.0)
    return _from_range(trials, start, 1.0, "probabilities, from 0 to 1")


def logit(trials: Trials) -> Chain:
    return (*as_probabilities(trials), *_without_prior(trials))


def atanh(trials: Trials) -> Chain:
    start = np.full(len(trials.detectors), -1.0)
    return (*_from_range(trials, start, 2.0, "scores from -1 to 1"), *_without_prior(trials))


def _from_range(trials: Trials, start: Floats, span: float, needed: str) -> Chain:
    """Forms from each column's stated range to that from 0 to 1."""
    outside = (np.abs(trials.scores - (start + span / 2)) > span / 2 + _SLACK).any(axis=0)
    if outside.any():
        name = trials.detectors[outside.argmax()]
        raise InputError(f"column {name!r} must hold {needed}: choose a normaliser that takes any score")
    bounds = Clip(low=start.tolist(), high=(start + span).tolist())
    return bounds, Scale(centre=start.tolist(), factor=(1 / span,) * len(start))


def _without_prior(trials: Trials) -> Chain:
    """Forms from posterior probabilities to ratios, taking the prior to be the trials' share of positives."""
    width, log_odds = len(trials.detectors), math.log(trials.positives / trials.negatives)
    shift = Scale(centre=(log_odds,) * width, factor=(1.0,) * width)
    return Function(name="logit"), shift, supported(trials, width)


def logistic(trials: Trials) -> Chain:
    bounds = fit_bounds(trials)
    lines = [
        fit_logistic(alone.scores, alone, ridge=_RIDGE)
        if alone.positives and alone.negatives
        else _NO_EVIDENCE
        for alone in each_detector(bounded(trials, bounds))
    ]
    return bounds, EachColumn(chains=tuple((line,) for line in lines)), supported(trials, len(lines))


def gaussian(trials: Trials) -> Chain:
    return mixture(trials, components=1)


def mixture(trials: Trials, components: Components = "bic", most: int = 4, seed: int = 0) -> Chain:
    bounds = fit_bounds(trials, margin=0.0)  # beyond the scores seen, the wider tail would win
    chains = [
        fit_mixture_ratio(alone, components, most=most, seed=seed)
        if alone.positives and alone.negatives
        else (_NO_EVIDENCE,)
        for alone in each_detector(bounded(trials, bounds))
    ]
    return bounds, EachColumn(chains=tuple(chains)), supported(trials, len(chains))


def isotonic(trials: Trials) -> Chain:
    levels = levels_within(trials, fit_bounds(trials))
    return piecewise(map(pav_knots, levels)), supported(trials, len(trials.detectors))


def pav_knots(levels: Levels) -> tuple[Floats, Floats]:
    """Level within each block of the PAV algorithm, or through the blocks' middles when there are many."""
    scores, positives, negatives = levels
    if not (positives.any() and negatives.any()):
        return np.zeros(1), np.zeros(1)
    first = pav_blocks(positives, positives + negatives)
    last = np.append(first[1:], len(scores)) - 1
    counts = np.add.reduceat((positives, negatives), first, axis=1)
    shares = np.where(counts > 0, counts, 0.5) / counts.sum(axis=1, keepdims=True)
    llrs = np.log(shares[0] / shares[1])
    if len(llrs) > 1:  # the half trial that keeps a block of one class finite must not undo the order
        llrs[0] = min(llrs[:2])
        llrs[-1] = max(llrs[-2:])
    if 2 * len(llrs) <= MOST_KNOTS:
        return scores[np.column_stack((first, last)).ravel()], llrs.repeat(2)
    kept = np.unique(np.linspace(0, len(llrs) - 1, MOST_KNOTS).round().astype(np.int64))
    middles = np.concatenate((last[:1], (first + last)[1:-1] // 2, first[-1:]))
    return scores[middles[kept]], llrs[kept]


def fit_ratio(fused: Trials) -> Chain:
    """A straight line from the fused score to a log-likelihood ratio, which never falls."""
    if fused not in _LINES:
        _LINES[fused] = _ratio_line(fused)
    return _LINES[fused]


def _ratio_line(fused: Trials) -> Chain:
    sample = subsample(fused, _LINE_ROWS)
    if not (usable := np.isfinite(sample.scores[:, 0])).all():
        sample = sample.take(usable)
    if not (sample.positives and sample.negatives):
        return (Clip(low=(0.0,), high=(0.0,)),)
    scores = sample.scores[:, 0]
    low, high = float(scores.min()), float(scores.max())
    if np.all((scores == low) | (scores == high)):
        return Clip(low=(low,), high=(high,)), _two_valued(sample, low, high)
    bounds = fit_bounds(sample)
    within = sample.scores.clip(bounds.low, bounds.high)
    return bounds, fit_logistic(within, sample, ridge=_LINE_RIDGE, nonnegative=True)


def _two_valued(fused: Trials, low: float, high: float) -> Linear:
    """The line through the likelihood ratios of a yes and a no, each rate smoothed by half a trial."""
    if high - low < 1e-290:  # one value, or a slope that would overflow
        return Linear(weights=(0.0,))
    cells = (
        np.bincount(2 * fused.labels + (fused.scores[:, 0] == high), fused.row_weights, 4).reshape(2, 2) + 0.5
    )
    negative, positive = np.log(cells / cells.sum(axis=1, keepdims=True))
    on_no, on_yes = (positive - negative).tolist()
    slope = (on_yes - on_no) / (high - low)
    return Linear(weights=(slope,), bias=on_no - slope * low) if slope > 0 else _NO_EVIDENCE
