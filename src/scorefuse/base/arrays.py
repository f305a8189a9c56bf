"""Array types, and the layouts that kernels and passes over columns take."""

from collections.abc import Iterator
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
Rows: TypeAlias = NDArray[Any] | slice  # row numbers, a mask or a range

Scalar = TypeVar("Scalar", bound=np.generic)

_BLOCK = 8192  # rows that stay in the cache


def dense(values: ArrayLike, dtype: type[Scalar]) -> NDArray[Scalar]:
    """Return a writable C-ordered array: any other layout would compile a kernel a second time."""
    return np.require(np.asarray(values), dtype=dtype, requirements=["C", "W"])


def take_rows(table: Floats, rows: Rows) -> Floats:
    """`table[rows]`, several times faster, as it reads the table in its own memory order."""
    if not (isinstance(rows, np.ndarray) and table.flags.forc):
        return table[rows]
    numbers = np.flatnonzero(rows) if rows.dtype == bool else rows
    return table.take(numbers, axis=0) if table.flags.c_contiguous else table.T.take(numbers, axis=1).T


def row_blocks(rows: int) -> Iterator[slice]:
    """At least one range of so many rows. Temporary arrays of a block's size need no fresh memory."""
    return (slice(start, start + _BLOCK) for start in range(0, max(rows, 1), _BLOCK))


def column_blocks(table: Floats) -> Iterator[tuple[slice, Floats]]:
    """Blocks of rows, each as columns x rows. Whole columns would each read all of the table's memory."""
    for rows in row_blocks(len(table)):
        yield rows, np.ascontiguousarray(table[rows].T)
