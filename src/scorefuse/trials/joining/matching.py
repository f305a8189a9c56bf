"""Finds the rows of two tables that share a key."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from scorefuse.base.arrays import Ints
from scorefuse.trials.cells import text

# One numbering for the ids of all files, so that they are compared as integers. It lives while in use.
_NUMBERING = "scorefuse ids"


def coded(column: pl.Series) -> pl.Series:
    """Ids as text that is stored once however often it recurs."""
    dtype = pl.Categorical(pl.Categories(_NUMBERING))
    return column if column.dtype == dtype else text(column).cast(dtype)


@dataclass(frozen=True, eq=False)
class Sorted:
    """One integer for each row's key, in rising order, and the rows that they belong to."""

    keys: Ints
    rows: Ints

    @cached_property
    def repeats(self) -> Ints:
        """The rows whose key an earlier row has too."""
        return np.sort(self.rows[1:][self.keys[1:] == self.keys[:-1]])


def _sorted(keys: Ints, span: int) -> Sorted:
    bits = len(keys).bit_length()
    if span >= 1 << (63 - bits):
        order = np.argsort(keys, kind="stable")
        return Sorted(keys[order], order)
    keys <<= bits  # with the row in the low bits, a plain sort does the job of a much slower argsort
    keys |= np.arange(len(keys))
    keys.sort()
    rows = keys & ((1 << bits) - 1)
    keys >>= bits
    return Sorted(keys, rows)


def sort_keys(frames: Sequence[pl.DataFrame], on: Sequence[str]) -> list[Sorted]:
    """Equal ids give equal integers in all the frames. An empty cell is a value like any other."""
    keys, span = [np.zeros(frame.height, np.int64) for frame in frames], 1
    for name in on:
        columns = [coded(frame[name]) for frame in frames]  # held, so that the numbering stays alive
        codes = [(column.to_physical() + 1).fill_null(0).to_numpy() for column in columns]
        levels = 1 + max(int(column.max(initial=0)) for column in codes)
        if span * levels >= 1 << 63:
            distinct = np.unique(np.concatenate(keys))
            keys, span = [np.searchsorted(distinct, column) for column in keys], len(distinct)
        for key, code in zip(keys, codes, strict=True):
            key *= levels
            key += code
        span *= levels
    return [_sorted(key, span) for key in keys]


def partners(left: Sorted, right: Sorted) -> Ints:
    """For each left row, the right row with its key, or -1. The right keys do not repeat."""
    found = np.empty(len(left.rows), np.int64)
    if np.array_equal(left.keys, right.keys):
        found[left.rows] = right.rows
    else:
        at = np.searchsorted(right.keys, left.keys).clip(max=len(right.keys) - 1)
        found[left.rows] = np.where(right.keys[at] == left.keys, right.rows[at], -1)
    return found
