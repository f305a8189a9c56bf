"""A synthetic stand-in for the paper's ultrasonic pipeline features, which are not public."""

import numpy as np

NEGATIVES, POSITIVES, FEATURES = 3000, 2600, 370
FACTORS, DEFECT_TYPES = 16, 3
STRENGTH = 3.4  # sets one network's error near the paper's 15%


def synthetic_features(seed=0, times=1):
    """Return (features, labels) of `times` x 5,600 synthetic examples. Each seed draws new ones.

    A few hidden factors describe an image. A defect, faint or clear and of one of three types, shifts some
    of them. A third of the features are noisy, saturating views of those factors, and the rest are noise.
    """
    world, rng = np.random.default_rng(2007), np.random.default_rng(seed)
    shifts = _unit(_unit(world.normal(size=(DEFECT_TYPES, FACTORS))) + _unit(world.normal(size=(1, FACTORS))))
    views = _unit(world.normal(size=(FEATURES, FACTORS))) * (world.random((FEATURES, 1)) < 1 / 3)

    labels = rng.permutation(np.repeat([False, True], [NEGATIVES * times, POSITIVES * times]))
    sizes = STRENGTH * labels * rng.gamma(12, 1 / 12, len(labels))
    factors = rng.normal(size=(len(labels), FACTORS))
    factors += sizes[:, None] * shifts[rng.integers(DEFECT_TYPES, size=len(labels))]
    return np.tanh(factors @ views.T / 2) + rng.normal(scale=0.3, size=(len(labels), FEATURES)), labels


def _unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
