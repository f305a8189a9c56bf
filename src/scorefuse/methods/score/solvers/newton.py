"""Newton's method for a penalised logistic loss on a few features."""

from typing import NamedTuple

import numpy as np

from scorefuse.base.arrays import Floats

_CHUNK = 8192  # rows that stay in the cache
_MOST_STEPS = 100
_MOST_RETREATS = 40
_LEAST_UNEXPLAINED = 0.1
_LEAST_PENALTY = 1e-11  # keeps duplicate and separating columns solvable


class Loss(NamedTuple):
    """`weights @ softplus(margin - x @ design) + (x - toward) @ penalty @ (x - toward) / 2`."""

    design: Floats  # (features, then the constant) x trials, negated for negative trials
    weights: Floats
    penalty: Floats
    toward: Floats
    margin: float = 0.0
    nonnegative: bool = False  # holds for all of x but the constant's entry

    def at(self, x: Floats) -> tuple[float, Floats, Floats]:
        """The loss, its gradient and its Hessian."""
        slope = self.penalty @ (x - self.toward)
        value, curve = slope @ (x - self.toward) / 2, self.penalty.copy()
        for start in range(0, len(self.weights), _CHUNK):
            design, weights = self.design[:, start : start + _CHUNK], self.weights[start : start + _CHUNK]
            short = self.margin - x @ design
            odds = np.exp(-np.minimum(np.abs(short), 200))  # the cap keeps clear of slow subnormal numbers
            likelier = 1 / (1 + odds)
            value += weights @ (np.maximum(short, 0) - np.log(likelier))
            slope -= design @ (weights * (0.5 + np.copysign(likelier - 0.5, short)))
            curve += (design * (weights * odds * likelier * likelier)) @ design.T
        return float(value), slope, curve


def with_constant(penalty: Floats) -> Floats:
    """The penalty of a `Loss`, given that on its weights."""
    whole = _LEAST_PENALTY * np.eye(len(penalty) + 1)
    whole[:-1, :-1] += penalty
    return whole


def minimise(loss: Loss, start: Floats, tolerance: float = 1e-6) -> tuple[Floats, Floats]:
    """The minimum and the Hessian near it. It ends on a step that promises under `tolerance` of the loss."""
    x = start
    value, slope, curve = loss.at(x)
    for _ in range(_MOST_STEPS):
        step = _bounded_step(x, slope, curve) if loss.nonnegative else -np.linalg.solve(curve, slope)
        promise = -slope @ step
        if promise <= tolerance * value:
            return x + step, curve
        if not loss.margin and not x[:-1].any():
            # From no weights, the step is least squares and `promise` is its R squared. Stretched so, it is
            # the linear discriminant, which saves two or three steps.
            step /= max(1 - float(promise), _LEAST_UNEXPLAINED)
        for _ in range(_MOST_RETREATS):
            reached = loss.at(x + step)
            if reached[0] <= value + 1e-4 * (slope @ step):
                break
            step *= 0.3
        else:
            break
        x = x + step
        value, slope, curve = reached
    return x, curve


def _bounded_step(x: Floats, slope: Floats, curve: Floats) -> Floats:
    """The step to the minimum of the quadratic model among non-negative weights, with the constant free."""
    from scipy.optimize import nnls

    pull = curve @ x - slope
    coupling = curve[-1, :-1] / curve[-1, -1]
    root = np.linalg.cholesky(curve[:-1, :-1] - np.outer(coupling, curve[-1, :-1]))
    weights = nnls(root.T, np.linalg.solve(root, pull[:-1] - coupling * pull[-1]), maxiter=30 * len(x))[0]
    target: Floats = np.append(weights, pull[-1] / curve[-1, -1] - coupling @ weights)
    return target - x
