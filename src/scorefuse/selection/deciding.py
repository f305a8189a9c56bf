"""Turns a fused score into a calibrated ratio and a decision.

The trials here have one column, the fused score, which is infinite where no detector gave a usable score.
"""

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.methods.method import Fit, Task
from scorefuse.methods.normalize.bounds import fit_bounds, supported
from scorefuse.methods.score.solvers.regression import fit_logistic
from scorefuse.metrics.calibration import posterior
from scorefuse.metrics.gaps import NEVER, inside_gap
from scorefuse.model.chain import transform
from scorefuse.model.forms import Chain
from scorefuse.model.forms.columns import Clip
from scorefuse.model.forms.linear import Linear
from scorefuse.operating.threshold import cheapest_threshold
from scorefuse.trials.splits import thinned
from scorefuse.trials.table import Trials

_SAMPLE = 10_000
_WINDOW = 1500  # rows of the sample on each side of its threshold, between which all trials are searched
_RIDGE = 0.01  # any more, and a score that nearly separates the classes comes out timid
_ROUNDING = 1e-9
_TRUSTED_ERRORS = 100  # with this many errors to count, the labels start to outweigh the calibration


def fit_calibration(fit: Fit, fused: Trials) -> Chain:
    """Forms from the fused score to a log-likelihood ratio no larger than the trials can support."""
    return (*(() if fit.calibrated else fit_ratio(fused)), supported(fused))


def fit_ratio(fused: Trials) -> Chain:
    """A straight line from the fused score to a log-likelihood ratio."""
    sample = thinned(fused, _SAMPLE)
    sample = sample.take(np.isfinite(sample.scores[:, 0]))
    if not (sample.positives and sample.negatives):
        return (Clip(low=(0.0,), high=(0.0,)),)
    scores = sample.scores[:, 0]
    low, high = float(scores.min()), float(scores.max())
    if np.all((scores == low) | (scores == high)):
        return Clip(low=(low,), high=(high,)), _two_valued(sample, low, high)
    bounds = fit_bounds(sample)
    return bounds, fit_logistic(sample.scores.clip(bounds.low, bounds.high), sample, ridge=_RIDGE)


def _two_valued(fused: Trials, low: float, high: float) -> Linear:
    """The line through the likelihood ratios of a yes and a no, each rate smoothed by half a trial."""
    if high - low < 1e-290:  # one value, or a slope that would overflow
        return Linear(weights=(0.0,))
    cells = np.bincount(2 * fused.labels + (fused.scores[:, 0] == high), fused.counts, 4).reshape(2, 2) + 0.5
    negative, positive = np.log(cells / cells.sum(axis=1, keepdims=True))
    on_no, on_yes = (positive - negative).tolist()
    slope = (on_yes - on_no) / (high - low)
    return Linear(weights=(slope,), bias=on_no - slope * low)


def cost_threshold(fit: Fit, calibration: Chain, fused: Trials, task: Task) -> float:
    """The threshold with the lowest expected cost on new trials."""
    scores = fused.scores[:, 0]
    if fit.calibrated:
        return clear_of(scores, task.costs.bayes_threshold)
    sample = thinned(fused, _SAMPLE)
    accepted = sample.scores[:, 0] >= cheapest_threshold(sample.scores[:, 0], task.costs.gains(sample))
    wrong = sample.counts * (accepted != sample.labels)
    errors = min(wrong[sample.labels].sum(), wrong[~sample.labels].sum())
    # A threshold tuned on a few errors is noisy, and one from a calibration is biased: blend the two.
    trust = 0.2 + 0.8 * errors / (errors + _TRUSTED_ERRORS)

    def cheapest(part: Trials) -> float:
        # The last form only bounds the ratio, which would blur it here.
        llr = transform(calibration[:-1], part, task.threads)[:, 0]
        chance = posterior(llr, fused)
        positive = trust * part.labels + (1 - trust) * chance
        saved, lost = task.costs.fnr_weight / fused.positives, task.costs.fpr_weight / fused.negatives
        return cheapest_threshold(part.scores[:, 0], part.counts * (positive * saved - (1 - positive) * lost))

    rough = cheapest(sample)
    if sample is fused or abs(rough) >= NEVER:
        return rough
    ascending = np.sort(sample.scores[:, 0])
    low, high = ascending.take(ascending.searchsorted(rough) + np.array([-_WINDOW, _WINDOW]), mode="clip")
    exact = cheapest(fused.take((scores >= low) & (scores <= high)))
    return exact if abs(exact) < NEVER else clear_of(scores, rough)


def clear_of(scores: Floats, threshold: float) -> float:
    """`threshold`, or one in the gap below if rounding could flip a score that lies on it."""
    margin = _ROUNDING * max(1.0, abs(threshold))
    if not np.any(np.abs(scores - threshold) <= margin):
        return threshold
    below = scores[scores < threshold - margin].max(initial=threshold - 1)
    return inside_gap(max(below, threshold - 1e3 * margin), threshold - margin)
