"""Chooses the ridge of a logistic fit by its marginal likelihood (MacKay, 1992).

The weights are drawn toward the direction that independent detectors would have, at whatever length fits.
"""

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.methods.score.solvers.newton import Loss, minimise, with_constant

_RIDGES = 10.0 ** np.arange(-1.5, 2.6, 0.5)
_USUAL = 4  # the position of the ridge to start from, and to stay near unless the trials say otherwise
_PULL = 0.5  # nats a step
_ALONG = 0.05  # the ridge on the length
_ROUNDS = 3


def likeliest_ridge(loss: Loss, start: Floats, size: float) -> tuple[Loss, Floats]:
    """The loss under that ridge and a point near its minimum, for `size` effective trials."""
    correlations = (loss.design[:-1] @ loss.weights) / np.sqrt(1 - (loss.design[-1] @ loss.weights) ** 2)
    direction = np.maximum(correlations, 1e-6) / (1.02 - correlations**2)  # distance over variance within
    along = np.outer(direction, direction) / (direction @ direction)
    across = np.eye(len(along)) - along
    penalties = np.array([with_constant((ridge * across + _ALONG * along) / size) for ridge in _RIDGES])
    merits = (len(along) - 1) * np.log(_RIDGES) / 2 - _PULL * np.abs(np.arange(len(_RIDGES)) - _USUAL)
    chosen, x = _USUAL, start
    for _ in range(_ROUNDS):
        x, curve = minimise(loss._replace(penalty=penalties[chosen]), x, tolerance=1e-2)
        # Near its minimum the loss is a quadratic, under which every ridge's evidence has a closed form.
        pull, curves = curve @ x, curve - penalties[chosen] + penalties
        fits = np.linalg.solve(curves, pull) @ pull
        last, chosen = chosen, int(np.argmax(merits + (size * fits - np.linalg.slogdet(curves)[1]) / 2))
        if chosen == last:
            break
    return loss._replace(penalty=penalties[chosen]), x
