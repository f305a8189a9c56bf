"""Orders of detectors that are worth trying in a cascade."""

from itertools import permutations

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.methods.adaptive.standard import Standard
from scorefuse.methods.score.solvers.weighting import balanced
from scorefuse.model.chain import transform
from scorefuse.trials.table import Trials

_HEAD = 4  # most trials stop early, so the first places matter most
_RIDGE = 1e-3


def candidate_orders(trials: Trials, prices: Floats) -> list[tuple[int, ...]]:
    """Every arrangement of the detectors that give most for their price, followed by the rest."""
    order = _by_value(trials, prices)
    return [(*head, *order[_HEAD:]) for head in permutations(order[:_HEAD])]


def _by_value(trials: Trials, prices: Floats) -> list[int]:
    """Each next detector is the one that adds most to the classes' Mahalanobis distance for its price."""
    apart, covariance = _separation(trials)
    prices = np.maximum(prices, 1e-9 * (prices.max() or 1.0))
    order: list[int] = []
    left = list(range(len(prices)))
    while left:
        best = max(left, key=lambda at: apart[at] ** 2 / covariance[at, at] / prices[at])
        order.append(best)
        left.remove(best)
        explained = covariance[best] / covariance[best, best]
        apart -= explained * apart[best]
        covariance -= np.outer(explained, covariance[best])
    return order


def _separation(trials: Trials) -> tuple[Floats, Floats]:
    """The difference of the class means, and the covariance of both classes together, in standard units."""
    centred, weights = np.nan_to_num(transform(Standard.of(trials).forms, trials)), balanced(trials)
    # A linear discriminant ranks detectors as regressing the label on them does, hence the total covariance.
    apart = np.where(trials.labels, weights, -weights) @ centred
    return apart, (centred.T * weights) @ centred + _RIDGE * np.eye(len(apart))
