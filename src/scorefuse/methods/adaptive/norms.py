"""Z-norm, EER-norm, F-norm and their likelihood-ratio kin, for one detector. Each is linear in the score."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.methods.adaptive.moments import Gaussians, Moments

Norm: TypeAlias = Literal["z", "eer", "f", "llr"]

_LEAST_APART = 0.05  # of a user's class means, as a share of everyone's
_LEAST_DEVIATION = 1e-3


class _Class(NamedTuple):
    """One class under several models. The last is that of all users together."""

    means: Floats
    deviations: Floats


def norm_map(norm: Norm, classes: tuple[Gaussians, Gaussians], moments: tuple[Moments, Moments]) -> Floats:
    """Each user's gain and shift, as two rows, from the negatives' and the positives' statistics."""
    own = [_Class(each.means[:, 0], np.sqrt(each.covariances[:, 0, 0])) for each in classes]
    gains, shifts = _onto_last(norm, *own)
    # A norm fixes the users' scores only up to a common gain and shift. Choose those so that a normalised
    # score says as much as the same raw one, and the fusion that follows then suits unknown users too.
    [gain, _], [shift, _] = _onto_last("llr", *(_pooled(each, gains, shifts) for each in moments))
    known = moments[0].counts[:, 0] + moments[1].counts[:, 0] > 0
    return np.where(known, [gain * gains, gain * shifts + shift], [[1.0], [0.0]])


def _onto_last(norm: Norm, negatives: _Class, positives: _Class) -> tuple[Floats, Floats]:
    """The gains and shifts that carry each model's scale onto the last one's."""
    (low, low_sd), (high, high_sd) = negatives, positives
    anchors = low if norm in ("z", "f") else (low * high_sd + high * low_sd) / (low_sd + high_sd)
    same, usual = np.ones(len(low)), high[-1] - low[-1]
    apart = np.maximum(high - low, _LEAST_APART * usual) if usual > _LEAST_DEVIATION else same
    gains = {"z": 1 / low_sd, "eer": same, "f": 1 / apart, "llr": apart / (low_sd + high_sd) ** 2}[norm]
    gains = gains / gains[-1]
    return gains, anchors[-1] - gains * anchors


def _pooled(moments: Moments, gains: Floats, shifts: Floats) -> _Class:
    """One class over all users: after their gains and shifts, and before."""
    counts, before = moments.counts[:, 0], moments.overall
    total, means = counts.sum() or 1.0, moments.means[:, 0] * gains + shifts
    mean = counts @ means / total
    variance = (counts @ (means - mean) ** 2 + gains**2 @ moments.scatters[:, 0, 0]) / total
    deviations = np.sqrt([variance, before.covariances[0, 0]])
    return _Class(np.array([mean, before.means[0]]), np.maximum(deviations, _LEAST_DEVIATION))
