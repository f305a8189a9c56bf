"""Normalisers that turn each score into a log-likelihood ratio, no larger than the trials can support."""

import math

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.base.errors import InputError
from scorefuse.methods.normalize.bounds import fit_bounds, supported
from scorefuse.methods.normalize.columns import MOST_KNOTS, Levels, bounded, each_detector, through
from scorefuse.methods.score.solvers.densities import fit_mixture_ratio
from scorefuse.methods.score.solvers.em import Components
from scorefuse.methods.score.solvers.regression import fit_logistic
from scorefuse.model.forms import Chain
from scorefuse.model.forms.columns import Clip, Scale
from scorefuse.model.forms.linear import Linear
from scorefuse.model.forms.maps import EachColumn, Function
from scorefuse.trials.table import Trials

_SLACK = 1e-6  # single precision may overshoot a range
_RIDGE = 0.1  # one weight needs little
_NO_EVIDENCE = Linear(weights=(0.0,))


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
    levels = map(Levels.of, each_detector(bounded(trials, fit_bounds(trials))))
    return through(map(_pooled_violators, levels)), supported(trials, len(trials.detectors))


def _pooled_violators(levels: Levels) -> tuple[Floats, Floats]:
    """Level within each block of the PAV algorithm, or through the blocks' middles when there are many."""
    from scipy.optimize import isotonic_regression

    scores, positives, negatives = levels
    if not (positives.any() and negatives.any()):
        return np.zeros(1), np.zeros(1)
    edges = isotonic_regression(positives / (positives + negatives), weights=positives + negatives).blocks
    first, last = edges[:-1], edges[1:] - 1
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
