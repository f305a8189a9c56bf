"""Prior-weighted logistic regression (Brummer and du Preez, 2006), and the optimisers of smooth losses.

The weights are drawn toward the direction that independent detectors would have, at whatever length fits.
The optimisers use NumPy alone, as `scipy.optimize` takes longer to import than most fits take to run.
"""

import math
from collections import deque
from collections.abc import Callable
from functools import cache
from typing import Literal, NamedTuple, Protocol

import numpy as np

from scorefuse.base.arrays import Bools, Floats
from scorefuse.methods.score.solvers.weighting import Scaling, balanced, effective_size
from scorefuse.model.forms.linear import Linear
from scorefuse.trials.splits import subsample
from scorefuse.trials.table import Trials

_CHUNK = 8192  # rows that stay in the cache
_PILOT_ROWS = 8000  # of each class: they bring a large fit within a step or two of its end
_LEAST_PENALTY = 1e-11  # keeps duplicate and separating columns solvable

_MOST_STEPS = 100  # a safeguard: Newton's method takes under 30 even on separated classes
_WIDE = 150  # features, from which one Hessian costs more than the L-BFGS steps that save several
_ARMIJO, _BACKTRACK = 1e-4, 0.3  # the usual sufficient decrease, and what is kept of a step that lacks it
_MOST_BACKTRACKS = 40  # by then the step is below rounding
_LEAST_UNEXPLAINED = 0.1  # stretches the first step at most tenfold
_MEMORY = 10  # the steps that L-BFGS remembers; the usual number
_LBFGS_TOLERANCE = 1e-5  # of the loss; smaller gains do not show on new trials

_RIDGES = 10.0 ** np.arange(-2, 2.6, 0.5)  # from hardly any shrinkage to nearly independent detectors
_DEFAULT_RIDGE = 4  # the position of a ridge of 1, which is kept unless the trials say otherwise
_RIDGE_PRIOR_SLOPE = 0.5  # nats for each position away from it
_DEFAULT_LENGTH = 3.0  # of the standardised weights, for classes that overlap a little
_BORDER = 1e30  # above any fit, so that a Hessian with its right-hand side as a border stays definite
_ROUNDS = 4  # of choosing the ridge and refitting; it mostly settles in two


class Smooth(Protocol):
    """What `minimise` takes."""

    @property
    def nonnegative(self) -> Bools | None:
        """The entries of x that cannot be negative."""

    def at(self, x: Floats) -> tuple[float, Floats, Floats]:
        """The loss, its gradient and its Hessian."""


class Loss(NamedTuple):
    """`weights @ softplus(margin - x @ design) + (x - toward) @ penalty @ (x - toward) / 2`."""

    design: Floats  # (features, then the constant) x trials, negated for negative trials
    weights: Floats
    penalty: Floats
    toward: Floats
    margin: float | Floats = 0.0
    nonnegative: Bools | None = None

    def at(self, x: Floats, curved: bool = True) -> tuple[float, Floats, Floats]:
        """The loss, its gradient and its Hessian; or, unless `curved`, only the penalty's Hessian."""
        gradient = self.penalty @ (x - self.toward)
        value, hessian = gradient @ (x - self.toward) / 2, self.penalty
        for start in range(0, len(self.weights), _CHUNK):
            rows = slice(start, start + _CHUNK)
            design, weights = self.design[:, rows], self.weights[rows]
            margin = self.margin[rows] if isinstance(self.margin, np.ndarray) else self.margin
            shortfall = margin - x @ design
            odds = np.exp(-np.minimum(np.abs(shortfall), 200))  # capped, as subnormal numbers are slow
            confidence = 1 / (1 + odds)
            value += weights @ (np.maximum(shortfall, 0) - np.log(confidence))
            gradient -= design @ (weights * (0.5 + np.copysign(confidence - 0.5, shortfall)))
            if curved:
                scaled = design * (np.sqrt(weights * odds) * confidence)
                hessian = hessian + scaled @ scaled.T  # NumPy halves the work on a matrix and its transpose
        return float(value), gradient, hessian


def with_constant(penalty: Floats) -> Floats:
    """The penalty of a `Loss`, given that on its weights."""
    whole = _LEAST_PENALTY * np.eye(len(penalty) + 1)
    whole[:-1, :-1] += penalty
    return whole


def minimise(loss: Smooth, start: Floats, tolerance: float = 1e-6) -> tuple[Floats, Floats]:
    """Newton's method, to a decrement of `tolerance` times the loss. Return the minimum and the Hessian."""
    x = start
    if len(x) > _WIDE and isinstance(loss, Loss) and loss.nonnegative is None:
        x = lbfgs(lambda point: loss.at(point, curved=False)[:2], x, _MOST_STEPS)
    value, gradient, hessian = loss.at(x)
    for _ in range(_MOST_STEPS):
        step = np.asarray(np.linalg.solve(hessian, -gradient), np.float64)
        if loss.nonnegative is not None and (x + step)[loss.nonnegative].min(initial=0) < 0:
            step = _bounded_step(x, gradient, hessian, loss.nonnegative)
        decrement = -gradient @ step
        if decrement <= tolerance * value:
            return x + step, hessian
        if not x[:-1].any() and isinstance(loss, Loss) and not np.any(loss.margin):
            # From no weights, the step is least squares and `decrement` is its R squared. Stretched so, it is
            # the linear discriminant, which saves two or three steps.
            step /= max(1 - float(decrement), _LEAST_UNEXPLAINED)
        for _ in range(_MOST_BACKTRACKS):
            reached = loss.at(x + step)
            if reached[0] <= value + _ARMIJO * (gradient @ step):
                break
            step *= _BACKTRACK
        else:
            break
        x = x + step
        value, gradient, hessian = reached
    return x, hessian


def _bounded_step(x: Floats, gradient: Floats, hessian: Floats, bounded: Bools) -> Floats:
    """The step to the minimum of the quadratic model, among weights of which the `bounded` are not negative.

    An active-set method (Lawson and Hanson, 1974) that starts from the weights which are positive now.
    """
    right = hessian @ x - gradient
    free, point = (x > 0) | ~bounded, np.where(bounded, np.maximum(x, 0), x)
    for _ in range(_MOST_STEPS + 3 * len(x)):  # only rounding could make it cycle
        target = np.zeros(len(x))
        target[free] = np.linalg.solve(hessian[free][:, free], right[free])
        blocked = np.flatnonzero(bounded & (target < 0))
        if len(blocked):  # go as far as the first bound, and hold that weight at 0
            shares = point[blocked] / (point[blocked] - target[blocked])
            point = point + shares.min() * (target - point)
            held = blocked[shares == shares.min()]
            free[held], point[held] = False, 0.0
            point[bounded] = np.maximum(point[bounded], 0)
            continue
        point = target
        released = ~free & (right - hessian @ point > 1e-12 * np.abs(right).max())
        if not released.any():
            break
        free |= released
    return point - x


def lbfgs(objective: Callable[[Floats], tuple[float, Floats]], start: Floats, steps: int) -> Floats:
    """Minimise a function that gives its value and gradient, by L-BFGS (Nocedal, 1980) with backtracking."""
    x, (value, gradient) = start, objective(start)
    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)  # step, change of gradient, product
    scale = 1 / (float(np.linalg.norm(gradient)) or 1)
    for _ in range(steps):
        step, shares = -gradient, []
        for moved, change, product in reversed(history):
            shares.append(moved @ step / product)
            step -= shares[-1] * change
        step *= scale
        for (moved, change, product), share in zip(history, reversed(shares), strict=True):
            step += (share - change @ step / product) * moved
        for _ in range(_MOST_BACKTRACKS):
            new_value, new_gradient = objective(x + step)
            if new_value <= value + _ARMIJO * (gradient @ step):
                break
            step *= _BACKTRACK
        else:
            break
        change = new_gradient - gradient
        if (product := float(step @ change)) > 1e-10 * (change @ change):  # else the curvature is negative
            history.append((step, change, product))
            scale = product / float(change @ change)
        x, gain, value, gradient = x + step, value - new_value, new_value, new_gradient
        if gain <= _LBFGS_TOLERANCE * max(value, 1.0):
            break
    return x


def likeliest_ridge(loss: Loss, start: Floats, size: float) -> tuple[Loss, Floats]:
    """The loss under the ridge of highest evidence and a point near its minimum, for `size` trials."""
    correlations = (loss.design[:-1] @ loss.weights) / np.sqrt(1 - (loss.design[-1] @ loss.weights) ** 2)
    direction = np.maximum(correlations, 1e-6) / (1.02 - correlations**2)  # distance over variance within
    direction /= np.linalg.norm(direction)
    along = np.outer(direction, direction)
    across = np.eye(len(along)) - along
    log_priors = (len(along) - 1) * np.log(_RIDGES) / 2
    log_priors -= _RIDGE_PRIOR_SLOPE * np.abs(np.arange(len(_RIDGES)) - _DEFAULT_RIDGE)
    chosen, x, length_ridge = _DEFAULT_RIDGE, start, _length_ridge(_DEFAULT_LENGTH)
    for _ in range(_ROUNDS):
        penalty = with_constant((_RIDGES[chosen] * across + length_ridge * along) / size)
        x, hessian = minimise(loss._replace(penalty=penalty), x, tolerance=1e-2)
        # Near its minimum the loss is a quadratic, under which every ridge's evidence has a closed form.
        evidence = _evidence(hessian, x, across / size, _RIDGES - _RIDGES[chosen], size)
        last, chosen = (chosen, length_ridge), _uphill(evidence, log_priors, chosen)
        length_ridge = _length_ridge(direction @ x[:-1])
        if chosen == last[0] and length_ridge > 0.7 * last[1]:
            break
    return loss._replace(penalty=with_constant((_RIDGES[chosen] * across + length_ridge * along) / size)), x


def _evidence(
    hessian: Floats, x: Floats, across: Floats, changes: Floats, size: float
) -> Callable[[int], float]:
    """The log evidence, but for its prior, if the penalty grew by each of `changes` times `across`."""
    right = hessian @ x
    bordered = np.full((len(x) + 1, len(x) + 1), _BORDER)
    bordered[:-1, :-1], bordered[:-1, -1], bordered[-1, :-1] = hessian, right, right

    @cache
    def at(ridge: int) -> float:
        # One factorisation gives both the determinant and, in its last row, the fit.
        changed = bordered.copy()
        changed[:-2, :-2] += changes[ridge] * across
        factor = np.linalg.cholesky(changed)
        return float(size * factor[-1, :-1] @ factor[-1, :-1] / 2 - np.log(factor.diagonal()[:-1]).sum())

    return at


def _uphill(evidence: Callable[[int], float], log_priors: Floats, ridge: int) -> int:
    """Step to a better neighbour until there is none, which spares most factorisations."""
    while True:
        near = [each for each in (ridge, ridge - 1, ridge + 1) if 0 <= each < len(log_priors)]
        best = max(near, key=lambda each: evidence(each) + log_priors[each])
        if best == ridge:
            return ridge
        ridge = best


def _length_ridge(length: float) -> float:
    """The ridge that stands in for a Cauchy prior of scale 2: classes far apart need long weights."""
    return 2 / (4 + length**2)


def fit_logistic(
    features: Floats,
    trials: Trials,
    *,
    prior: float = 0.5,
    ridge: float | Floats | Literal["auto"] = 1.0,
    toward: Floats | None = None,
    nonnegative: bool = False,
    standardize: bool = True,
) -> Linear:
    """The linear log-likelihood ratio of finite `features`, one row per trial, whatever their units.

    Parameters
    ----------
    prior
        The share of the loss that falls on the positives.
    ridge
        The precision of a normal prior on the weights: a number, one for each feature, or a matrix.
        "auto" lets the trials choose how near the weights stay to those of independent detectors.
    toward
        The mean of that prior, in the features' own units. 0 by default.
    nonnegative
        Allow no negative weight.
    standardize
        Whether `ridge` concerns the weights of standardised features, or of the features as they are.
    """
    whole = trials.with_scores(features)
    pilot = subsample(whole, _PILOT_ROWS) if len(whole) > 4 * _PILOT_ROWS else whole
    weights = balanced(pilot, prior)
    scaling = Scaling.of(pilot.scores, weights)
    spread = np.where(np.isinf(scaling.spread), 1.0, scaling.spread)
    given = np.asarray(0.0 if isinstance(ridge, str) else ridge)
    precision = given if given.ndim == 2 else np.eye(len(spread)) * given
    if not standardize:
        precision = precision / np.outer(spread, spread)
    loss = Loss(
        design=signed_design(pilot, scaling),
        weights=weights,
        penalty=with_constant(precision / effective_size(trials, prior)),
        toward=np.zeros(len(spread) + 1) if toward is None else np.append(toward * spread, 0.0),
    )
    log_odds = math.log(prior / (1 - prior))
    solution = np.append(np.zeros(len(spread)), log_odds)
    if isinstance(ridge, str):
        loss, solution = likeliest_ridge(loss, solution, effective_size(trials, prior))
    if nonnegative:  # only now, as the evidence for a ridge takes every weight to be free
        loss = loss._replace(nonnegative=np.arange(len(solution)) < len(spread))
        solution[:-1] = np.maximum(solution[:-1], 0)
    solution, _ = minimise(loss, solution)
    if pilot is not whole:
        loss = loss._replace(design=signed_design(whole, scaling), weights=balanced(whole, prior))
        solution, _ = minimise(loss, solution, tolerance=3e-3)
    solution[-1] -= log_odds
    return as_linear(solution, scaling)


def signed_design(trials: Trials, scaling: Scaling) -> Floats:
    """The design of a `Loss` on standardised scores."""
    design = np.empty((len(scaling.centre) + 1, len(trials)))
    design[-1] = 2.0 * trials.labels - 1
    np.subtract(trials.scores.T, scaling.centre[:, None], out=design[:-1])
    design[:-1] *= 1 / scaling.spread[:, None]
    design[:-1] *= design[-1]
    return design


def as_linear(solution: Floats, scaling: Scaling) -> Linear:
    """Weights and a constant on standardised features, in the features' own units."""
    slopes = solution[:-1] / scaling.spread
    return Linear(weights=slopes.tolist(), bias=float(solution[-1] - slopes @ scaling.centre))
