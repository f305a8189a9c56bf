"""Array views of a truth table that the searches share."""

from functools import cache

import numpy as np

from scorefuse.base.arrays import Bools, Ints


@cache
def neighbours(size: int) -> tuple[Ints, Ints]:
    """Detectors x patterns: each pattern with that detector's vote set to no, and set to yes."""
    bits = size >> np.arange(1, size.bit_length())[:, None]
    return np.arange(size) & ~bits, np.arange(size) | bits


def is_monotone(table: Bools) -> bool:
    """Whether a further yes vote never turns acceptance into rejection."""
    return bool((table <= table[neighbours(len(table))[1]]).all())


def matters(table: Bools) -> Bools:
    """For each detector, whether its vote ever changes the answer."""
    return np.asarray((table != table[neighbours(len(table))[1]]).any(axis=1))


def border(table: Bools) -> Bools:
    """The patterns whose answer can change alone and leave a monotone rule monotone."""
    below, above = neighbours(len(table))
    own = np.arange(len(table))
    lowest = ~(table[below] & (below != own)).any(axis=0)
    highest = (table[above] | (above == own)).all(axis=0)
    return np.asarray(np.where(table, lowest, highest))


@cache
def monotone_tables(detectors: int) -> Bools:
    """Every monotone truth table, one per row: 3, 6, 20, 168 and 7,581 of them for 1 to 5 detectors."""
    if not detectors:
        return np.array([[False], [True]])
    halves = monotone_tables(detectors - 1)
    on_no, on_yes = np.nonzero((halves[:, None] <= halves).all(axis=2))
    return np.hstack([halves[on_no], halves[on_yes]])
