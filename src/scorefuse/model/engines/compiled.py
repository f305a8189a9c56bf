"""Runs any program in one Numba kernel, which is compiled once and never per model.

The kernel interprets each instruction over a block of trials that stays in the first cache, so choosing the
instruction costs next to nothing and its loop is vectorised.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import register_jitable

from scorefuse.base.arrays import Floats
from scorefuse.base.compiled import kernel
from scorefuse.model.elementary import ROUNDER, SQRT_HALF, exp_parts, log_of_parts
from scorefuse.model.engines.lowering import Code, Kind

_BLOCK = 256
_LINE = 8  # floats in a cache line
_ONE_BITS = 1023 << 52
_SQRT_HALF_BITS = int(np.float64(SQRT_HALF).view(np.int64))

register_jitable(error_model="numpy")(exp_parts)
register_jitable(error_model="numpy")(log_of_parts)


def run(code: Code, table: Floats, outputs: int) -> Floats:
    """Return outputs x trials."""
    results = np.empty((outputs, len(table)))
    _execute(*code, table, results)
    return results


@kernel
def _exp(x: float) -> Any:
    fraction, power = exp_parts(x)
    bits = (np.float64(power + ROUNDER).view(np.int64) << 52) + _ONE_BITS
    return fraction * np.int64(bits).view(np.float64)


@kernel
def _log(x: float) -> Any:
    tiny = x < 2.0**-1000  # a subnormal number has no exponent to read
    bits = np.float64(x * (2.0**64 if tiny else 1.0)).view(np.int64)
    power = (bits - _SQRT_HALF_BITS) >> 52
    result = log_of_parts(np.int64(bits - (power << 52)).view(np.float64), power - (64.0 if tiny else 0.0))
    beyond = -math.inf if x == 0 else x if x > 0 else math.nan
    return result if (x > 0) & (x < math.inf) else beyond


@kernel
def _execute(slots: Any, constants: Any, tables: Any, registers: int, table: Any, results: Any) -> None:
    # Unsigned positions spare each access the test for a negative index, which would stop vectorising.
    u = np.uint64
    stride = u(1 if len(table) == 1 else _BLOCK + _LINE)
    r = np.empty(registers * int(stride) + _LINE)
    aligned = u(-np.int64(r.ctypes.data) // 8 % _LINE)
    for start in range(0, len(table), _BLOCK):
        first, rows = u(start), u(min(_BLOCK, len(table) - start))
        for at in range(len(slots)):
            kind, to = slots[at, 0], aligned + slots[at, 1] * stride
            a, b = aligned + slots[at, 2] * stride, aligned + slots[at, 3] * stride
            k, l, m, n = constants[at, 0], constants[at, 1], constants[at, 2], constants[at, 3]  # noqa: E741
            if kind == Kind.SUM.value:
                for i in range(rows):
                    r[to + i] = r[a + i] * k + r[b + i] * l
            elif kind == Kind.LINE.value:
                for i in range(rows):
                    r[to + i] = r[a + i] * k + l
            elif kind == Kind.MUL.value:
                for i in range(rows):
                    r[to + i] = r[a + i] * r[b + i]
            elif kind == Kind.PICK.value:
                c = aligned + slots[at, 4] * stride
                for i in range(rows):
                    yes, no = r[b + i], r[c + i]
                    r[to + i] = yes if r[a + i] * k >= l else no
            elif kind == Kind.PICK_YES.value:
                for i in range(rows):
                    no = r[b + i]
                    r[to + i] = m if r[a + i] * k >= l else no
            elif kind == Kind.PICK_NO.value:
                for i in range(rows):
                    yes = r[b + i]
                    r[to + i] = yes if r[a + i] * k >= l else m
            elif kind == Kind.PICK_BOTH.value:
                for i in range(rows):
                    r[to + i] = m if r[a + i] * k >= l else n
            elif kind == Kind.LOAD.value:
                for i in range(rows):
                    r[to + i] = table[first + i, u(k)]
            elif kind == Kind.STORE.value:
                for i in range(rows):
                    results[u(k), first + i] = r[a + i] + 0.0
            elif kind == Kind.FILL.value:
                for i in range(rows):
                    r[to + i] = k
            elif kind == Kind.DIV.value:
                for i in range(rows):
                    r[to + i] = r[a + i] / r[b + i]
            elif kind == Kind.EXP.value:
                for i in range(rows):
                    r[to + i] = _exp(r[a + i])
            elif kind == Kind.LOG.value:
                for i in range(rows):
                    r[to + i] = _log(r[a + i])
            elif kind == Kind.SQRT.value:
                for i in range(rows):
                    r[to + i] = math.sqrt(r[a + i])
            elif kind == Kind.LEAST.value:
                for i in range(rows):
                    x, y = r[a + i], r[b + i]
                    r[to + i] = x if (x * k <= y * k) | (x != x) else y
            elif kind == Kind.CLIP.value:
                for i in range(rows):
                    x = r[a + i]
                    x = k if x < k else x
                    r[to + i] = l if x > l else x
            elif kind == Kind.BLANK.value:
                for i in range(rows):
                    x = r[a + i]
                    r[to + i] = math.nan if x == k else x
            elif kind == Kind.ABOVE.value:
                for i in range(rows):
                    x, y = r[a + i], r[b + i]
                    r[to + i] = 1.0 if x > y else k if x == y else 0.0
            elif kind == Kind.TAKE.value:
                for i in range(rows):
                    x = r[a + i]
                    r[to + i] = tables[u(k + min(x if x > 0 else 0.0, l - 1))]
            else:  # LOCATE: every trial takes each halving together, so no branch is mispredicted
                for i in range(rows):
                    r[to + i] = 0.0
                half = (l + 1) / 2
                while half >= 1:
                    for i in range(rows):
                        knot = tables[u(np.int64(r[to + i] + (k + half - 1)))]
                        r[to + i] += half if knot <= r[a + i] else 0.0
                    half /= 2


def _compile_for_any_layout(function: Any) -> None:
    """One signature then serves tables in either order, views and read-only arrays, with no copy."""
    table = types.Array(types.float64, 2, "A", readonly=True)
    matrix = types.float64[:, ::1]
    function.compile((types.uint32[:, ::1], matrix, types.float64[::1], types.int64, table, matrix))
    function.disable_compile()


_compile_for_any_layout(_execute)
