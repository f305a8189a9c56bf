"""Runs a program with NumPy: the engine for batches that would not repay loading Numba."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.model import elementary
from scorefuse.model.program import Program

_BLOCK = 16384  # trials at a time, so that the steps stay in the cache


def _exp(x: Floats) -> Any:
    fraction, power = elementary.exp_parts(x)
    return np.ldexp(fraction, power.astype(np.int32))


def _log(x: Floats) -> Any:
    fraction, power = np.frexp(x)
    small = fraction < elementary.SQRT_HALF
    result = elementary.log_of_parts(fraction + fraction * small, power - small)
    return np.log(x, out=result, where=(x <= 0) | (x == np.inf))


def _locate(knots: Floats, x: Floats) -> Any:
    return np.where(np.isnan(x), 0.0, np.searchsorted(knots, x, side="right"))


def _take(table: Floats, position: Floats) -> Any:
    return table[np.fmin(np.fmax(position, 0), len(table) - 1).astype(np.int64)]


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "exp": _exp,
    "log": _log,
    "sqrt": np.sqrt,
    "min": np.minimum,
    "max": np.maximum,
    "clip": lambda x, low, high: x.clip(low, high),
    "blank": lambda x, code: np.where(x == code, np.nan, x),
    "ge": np.greater_equal,
    "gt": np.greater,
    "and": np.logical_and,
    "or": np.logical_or,
    "missing": np.isnan,
    "present": lambda x: x == x,
    "where": np.where,
    "locate": _locate,
    "take": _take,
}


def run(program: Program, table: Floats) -> Floats:
    """Return outputs x trials."""
    functions = {
        at: partial(_OPERATIONS[op], np.array(data, dtype=np.float64)) if data else _OPERATIONS[op]
        for at, (op, operands, data) in enumerate(program.steps)
        if operands
    }
    results = np.empty((len(program.outputs), len(table)))
    with np.errstate(all="ignore"):
        for start in range(0, len(table), _BLOCK):
            rows = slice(start, start + _BLOCK)
            values = _values(program, functions, table[rows])
            for result, output in zip(results, program.outputs, strict=True):
                np.add(values[output] if isinstance(output, int) else output, 0.0, out=result[rows])
    return results


def _values(program: Program, functions: dict[int, Callable[..., Any]], table: Floats) -> list[Any]:
    values: list[Any] = []
    readers = program.readers
    for at, (_, operands, _) in enumerate(program.steps):
        if not operands:
            values.append(np.ascontiguousarray(table[:, program.sources[at]]))
            continue
        values.append(functions[at](*[values[each] if type(each) is int else each for each in operands]))
        for each in operands:
            if type(each) is int and readers[each][-1] == at:
                values[each] = None
    return values
