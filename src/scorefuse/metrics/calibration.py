"""How well scores serve as natural-log likelihood ratios."""

import math
from typing import NamedTuple

import numpy as np

from scorefuse.base.arrays import Bools, Floats
from scorefuse.metrics.curve import Curve, Points
from scorefuse.trials.table import Trials


class Ape(NamedTuple):
    """The probability of error at each prior log-odds."""

    log_odds: Floats
    actual: Floats  # at the Bayes threshold
    minimum: Floats  # at the best threshold
    default: Floats  # of the likelier class, whatever the score


def cllr(curve: Curve) -> float:
    positives = curve.positives.mean(softplus(-curve.positives.scores))
    negatives = curve.negatives.mean(softplus(curve.negatives.scores))
    return (positives + negatives) / math.log(4)


def softplus(values: Floats) -> Floats:
    """`log(1 + exp(x))` without overflow. `np.logaddexp` would do, but is not vectorised."""
    result: Floats = np.log1p(np.exp(-np.abs(values)))
    result += np.maximum(values, 0)
    return result


def sigmoid(log_odds: Floats) -> Floats:
    return np.exp(-softplus(-log_odds))


def posterior(llr: Floats, trials: Trials) -> Floats:
    """The chance of being positive, at the share of positives that `trials` have."""
    return sigmoid(llr + math.log(trials.positives / trials.negatives))


def log_losses(llr: Floats, labels: Bools) -> Floats:
    """Each trial's surprise at its own label, at even odds."""
    return softplus(np.where(labels, -llr, llr))


def min_cllr(hull: Points) -> float:
    shares = _block_shares(hull)
    mixed = shares[:, shares.all(axis=0)]  # a block of one class costs nothing
    return float((mixed * np.log2(mixed.sum(axis=0) / mixed)).sum()) / 2


def pav_llrs(hull: Points) -> Floats:
    """The log-likelihood ratio of each block between two vertices."""
    with np.errstate(divide="ignore", invalid="ignore"):
        positives, negatives = np.log(_block_shares(hull))
        return np.asarray(positives - negatives)


def _block_shares(hull: Points) -> Floats:
    """The share of the positives, and of the negatives, in each block."""
    return np.abs(np.diff((hull.fnr, hull.fpr)))


def ape(curve: Curve, log_odds: Floats) -> Ape:
    priors = sigmoid(log_odds)
    fnr = curve.positives.below(-log_odds) / curve.positives.total
    fpr = 1 - curve.negatives.below(-log_odds) / curve.negatives.total
    least = [(prior * curve.hull.fnr + (1 - prior) * curve.hull.fpr).min() for prior in priors]
    return Ape(log_odds, priors * fnr + (1 - priors) * fpr, np.array(least), np.minimum(priors, 1 - priors))
