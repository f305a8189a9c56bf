"""A small, weighted stand-in for a large table, made mostly of the rows that thresholds fight over."""

import numpy as np
from numpy.typing import NDArray

from scorefuse.base.arrays import Floats, Ints
from scorefuse.base.compiled import kernel

EASY = 1e-3  # the least hardness, so that every row has some chance
POWER = 1.0


def hard_rows(
    order: NDArray[np.uint32], positive: Floats, negative: Floats, size: int
) -> tuple[Ints, Floats]:
    """Return about `size` rows and the chance that each had. The masses of either class add up to 1 at most."""
    need = np.zeros(len(positive))
    _add_hardness(order, positive - negative, need)
    need = ((need / len(order)) ** POWER + EASY) * (positive + negative)
    if not need.any():
        need += 1
    chances = np.minimum(need * (size / need.sum()), 1)
    sure = chances == 1  # a rare class is kept whole, and the places that it leaves go to the rest
    chances = np.minimum(chances * ((size - sure.sum()) / (chances.sum() - sure.sum() or 1)), 1)
    chances[sure] = 1
    # Even steps along one detector's order are steadier than random draws.
    passed = (np.cumsum(chances[order[0]]) + 0.5).astype(np.int64)
    rows = order[0][np.flatnonzero(np.diff(passed, prepend=0))].astype(np.int64)
    return rows, chances[rows]


@kernel
def _add_hardness(order: NDArray[np.uint32], masses: Floats, hardness: Floats) -> None:
    """Add, for each row and detector, the mass of the other class that is on the row's wrong side."""
    for detector in range(len(order)):
        positive_below, negative_above = 0.0, 1.0
        for row in order[detector]:
            positive_below += max(masses[row], 0.0)
            negative_above += min(masses[row], 0.0)
            hardness[row] += max(negative_above, 0.0) if masses[row] > 0 else positive_below
