"""Finds the rows of two tables that share a key."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from scorefuse.base.arrays import Ints
from scorefuse.trials.cells import categories, text
from scorefuse.trials.sourced import Table

# One numbering for the ids of all files, so that they are compared as integers. It lives while in use.
_NUMBERING = "scorefuse ids"
_STRETCH = 1 << 16

RowNumbers: TypeAlias = NDArray[np.int32]


def _compact(column: pl.Series) -> pl.Series:
    """Ids as text that is stored once however often it recurs."""
    dtype = pl.Categorical(pl.Categories(_NUMBERING))
    return (column if column.dtype in (pl.String, dtype) else text(column)).cast(dtype)


def compacted(batch: Table) -> Table:
    """Ids and labels that are kept for a join take far less memory as codes."""
    names = [*batch.keys, *(["label"] if batch.keys and "label" in batch.frame else [])]
    return batch.with_columns(*(_compact(batch.frame[name]) for name in names))


def coded(column: pl.Series) -> pl.Series:
    """Compact ids without padding. Looking for it among the distinct ids is far quicker than in every row."""
    ids = _compact(column)
    distinct = categories(ids)
    return ids if text(distinct).equals(distinct) else _compact(text(ids))


def stretches(count: int) -> Iterator[slice]:
    """Working on a stretch at a time keeps temporary arrays small and in the cache."""
    return (slice(start, min(start + _STRETCH, count)) for start in range(0, count, _STRETCH))


@dataclass(frozen=True, eq=False)
class Sorted:
    """An integer for each row, in rising order: its key in the high bits and its number in the low ones.

    A plain sort of these does the job of an argsort, in a fraction of the time and half the memory.
    """

    packed: Ints
    bits: int

    def keys(self, at: slice | Ints) -> Ints:
        return self.packed[at] >> self.bits

    def rows(self, at: slice | Ints) -> Ints:
        return self.packed[at] & ((1 << self.bits) - 1)

    @cached_property
    def repeats(self) -> Ints:
        """The rows whose key an earlier row has too."""
        found = [np.empty(0, np.int64)]
        for at in stretches(len(self.packed) - 1):
            following = slice(at.start + 1, at.stop + 1)
            found.append(self.rows(following)[self.keys(following) == self.keys(at)])
        return np.sort(np.concatenate(found))


def sort_keys(frames: Sequence[pl.DataFrame], on: Sequence[str]) -> list[Sorted]:
    """Equal ids give equal keys in all the frames. An empty cell is a value like any other."""
    bits = max(frame.height for frame in frames).bit_length()
    keys, span = [np.zeros(frame.height, np.int64) for frame in frames], 1
    for name in on:
        columns = [coded(frame[name]) for frame in frames]  # held, so that the numbering stays alive
        empty = 1 + max(cast(int, column.to_physical().max() or 0) for column in columns)
        for key, column in zip(keys, columns, strict=True):
            for at in stretches(len(key)):
                key[at] = key[at] * (empty + 1) + column[at].to_physical().fill_null(empty).to_numpy()
        span *= empty + 1
        if span >> (63 - bits if name == on[-1] else 31):  # renumber, to leave room for what follows
            distinct = np.unique(np.concatenate(keys))
            keys, span = [np.searchsorted(distinct, key) for key in keys], len(distinct)
    for key in keys:
        for at in stretches(len(key)):
            key[at] = key[at] << bits | np.arange(at.start, at.stop)
        key.sort()
    return [Sorted(key, bits) for key in keys]


def partners(left: Sorted, right: Sorted) -> RowNumbers:
    """For each left row, the right row with its key, or -1. The right keys do not repeat."""
    found = np.empty(len(left.packed), np.int32)
    for at in stretches(len(found)):
        keys = left.keys(at)
        if np.array_equal(keys, right.keys(at)):  # the usual case: both files hold the same trials
            found[left.rows(at)] = right.rows(at)
        else:
            nearest = np.searchsorted(right.packed, keys << right.bits).clip(max=len(right.packed) - 1)
            found[left.rows(at)] = np.where(right.keys(nearest) == keys, right.rows(nearest), -1)
    return found
