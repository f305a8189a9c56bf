"""A small, weighted stand-in for a large table, made mostly of the rows that thresholds fight over."""

import numpy as np
from numpy.typing import NDArray

from scorefuse.base.arrays import Floats, Ints
from scorefuse.base.compiled import kernel

EASY = 1e-3  # the least hardness, so that every row has some chance


def hard_rows(order: NDArray[np.uint32], effects: Floats, size: int) -> tuple[Ints, Floats]:
    """Return about `size` rows, and the chance that each had. `effects` are those on FNR and on FPR."""
    needs, rows = np.full(order.shape[1], EASY * len(order)), np.empty(order.shape[1], dtype=np.int64)
    _add_hardness(order, -effects[0] - effects[1], needs)
    needs *= effects[1] - effects[0]
    if not needs.any():
        needs += 1
    rate = size / needs.sum()
    sure = needs >= 1 / rate  # a rare class is kept whole, and the places that it leaves go to the rest
    rate = max(rate, (size - np.count_nonzero(sure)) / (needs @ ~sure or 1))
    rows = rows[: _pick(order[0], needs, rate, rows)].copy()
    return rows, np.minimum(needs[rows] * rate, 1)


@kernel
def _add_hardness(order: NDArray[np.uint32], masses: Floats, hardness: Floats) -> None:
    """Add, for each row and detector, the mass of the other class that is on the row's wrong side."""
    for detector in range(len(order)):
        positive_below, negative_above = 0.0, 1.0
        for position in range(order.shape[1]):
            row = order[detector, position]
            positive_below += max(masses[row], 0.0)
            negative_above += min(masses[row], 0.0)
            hardness[row] += max(negative_above, 0.0) if masses[row] > 0 else positive_below


@kernel
def _pick(order: NDArray[np.uint32], needs: Floats, rate: float, picked: Ints) -> int:
    """Even steps along one detector's order are steadier than random draws."""
    count, passed = 0, 0.5
    for position in range(len(order)):
        passed += min(needs[order[position]] * rate, 1.0)
        picked[count] = order[position]
        count += passed >= count + 1
    return count
