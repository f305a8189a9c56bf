"""Chooses the ridge of a logistic fit by its marginal likelihood (MacKay, 1992).

The weights are drawn toward the direction that independent detectors would have, at whatever length fits.
"""

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.methods.score.solvers.newton import Loss, minimise, with_constant

_RIDGES = 10.0 ** np.arange(-2, 2.6, 0.5)
_USUAL = 4  # the position of the ridge to start from, and to stay near unless the trials say otherwise
_PULL = 0.5  # nats a step
_USUAL_LENGTH = 3.0
_ROUNDS = 4


def likeliest_ridge(loss: Loss, start: Floats, size: float) -> tuple[Loss, Floats]:
    """The loss under that ridge and a point near its minimum, for `size` effective trials."""
    correlations = (loss.design[:-1] @ loss.weights) / np.sqrt(1 - (loss.design[-1] @ loss.weights) ** 2)
    direction = np.maximum(correlations, 1e-6) / (1.02 - correlations**2)  # distance over variance within
    direction /= np.linalg.norm(direction)
    along = np.outer(direction, direction)
    across = (np.eye(len(along)) - along) * _RIDGES[:, None, None]
    merits = (len(along) - 1) * np.log(_RIDGES) / 2 - _PULL * np.abs(np.arange(len(_RIDGES)) - _USUAL)
    chosen, x, on_length = _USUAL, start, _on_length(_USUAL_LENGTH)
    for _ in range(_ROUNDS):
        penalty = with_constant((across[chosen] + on_length * along) / size)
        x, curve = minimise(loss._replace(penalty=penalty), x, tolerance=1e-2)
        # Near its minimum the loss is a quadratic, under which every ridge's evidence has a closed form.
        pull, curves = curve @ x, np.repeat(curve[None], len(_RIDGES), axis=0)
        curves[:, :-1, :-1] += (across - across[chosen]) / size
        fits = np.linalg.solve(curves, pull) @ pull
        last = chosen, on_length
        chosen = int(np.argmax(merits + (size * fits - np.linalg.slogdet(curves)[1]) / 2))
        on_length = _on_length(direction @ x[:-1])
        if chosen == last[0] and on_length > 0.7 * last[1]:
            break
    return loss._replace(penalty=with_constant((across[chosen] + on_length * along) / size)), x


def _on_length(length: float) -> float:
    """The ridge that stands in for a Cauchy prior of scale 2: classes far apart need long weights."""
    return 2 / (4 + length**2)
