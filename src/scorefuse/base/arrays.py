"""Array types, and the one layout that kernels take."""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
Rows: TypeAlias = NDArray[Any] | slice  # row numbers, a mask or a range

Scalar = TypeVar("Scalar", bound=np.generic)


def dense(values: ArrayLike, dtype: type[Scalar]) -> NDArray[Scalar]:
    """Return a writable C-ordered array: any other layout would compile a kernel a second time."""
    return np.require(np.asarray(values), dtype=dtype, requirements=["C", "W"])
