"""Columns sorted once, so that a threshold becomes a position and moving it costs only the rows passed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorefuse.base.arrays import Bools, Floats, Ints
from scorefuse.base.threads import thread_map

# Kernels add gains as whole numbers of this unit: moves undo exactly and ties are ties.
UNIT = 2.0**-58
THREADED_ROWS = 20_000  # below this, starting threads costs more than they save


class Ranking(NamedTuple):
    """A cut is a position in a detector's order: the rows from there on vote yes."""

    order: NDArray[np.uint32]  # detectors x rows, lowest score first
    values: Floats  # detectors x (rows + 2): the sorted scores, between -inf and inf
    cuttable: Bools  # detectors x (rows + 1): whether a cut lies between unequal scores

    def cuts(self, thresholds: Floats) -> Ints:
        """The cuts of thresholds, which hold one detector per entry of their last axis."""
        finite = np.maximum(thresholds, np.finfo(np.float64).min)  # so that -inf never votes yes
        cuts = np.empty(thresholds.shape, dtype=np.int64)
        for detector, values in enumerate(self.values):
            cuts[..., detector] = values.searchsorted(finite[..., detector]) - 1
        return cuts

    def thresholds(self, cuts: Ints) -> Floats:
        """The lowest score that votes yes at each cut, or inf."""
        return self.values[np.arange(len(self.values)), cuts + 1]

    def select(self, columns: list[int]) -> "Ranking":
        return Ranking(self.order[columns], self.values[columns], self.cuttable[columns])


def rank(scores: Floats, threads: int = 1) -> Ranking:
    """Sort each row of `scores`, which is detectors x rows and holds no NaN."""
    detectors, rows = scores.shape
    order = np.empty((detectors, rows), dtype=np.uint32)
    values = np.empty((detectors, rows + 2))
    values[:, 0], values[:, -1] = -np.inf, np.inf

    numbers, mask = np.arange(rows), (1 << rows.bit_length()) - 1

    def sort(detector: int) -> None:
        # Sorting whole numbers that carry their row in the lowest bits is three times faster than argsort.
        bits, found = scores[detector].view(np.int64), values[detector, 1:-1]
        keys = bits >> 63
        keys &= (1 << 63) - 1
        keys ^= bits
        keys &= ~mask
        keys |= numbers
        keys.sort()
        keys &= mask
        scores[detector].take(keys, out=found, mode="clip")
        if (found[1:] < found[:-1]).any():  # some scores differ only in those bits
            mended = found.argsort(kind="stable")
            keys, found[:] = keys[mended], found[mended]
        order[detector] = keys

    thread_map(sort, range(detectors), threads if rows >= THREADED_ROWS else 1)
    return Ranking(order, values, values[:, :-1] < values[:, 1:])


def in_units(gains: Floats) -> Ints:
    """Whole numbers in proportion to `gains`, whose sizes add up to at most 1 / UNIT."""
    size = np.abs(gains).sum()
    return (gains / (size or 1) / UNIT).astype(np.int64)
