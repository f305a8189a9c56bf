"""Runs a program with NumPy, a chunk of trials at a time so that its steps stay in the cache."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.base.errors import InputError
from scorefuse.model.program import Program, Step
from scorefuse.trials.table import Codes, Inputs

_CHUNK = 16384

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "min": np.minimum,
    "max": np.maximum,
    "clip": lambda x, low, high: np.minimum(np.maximum(x, low), high),
    "blank": lambda x, code: np.where(x == code, np.nan, x),
    "ge": np.greater_equal,
    "gt": np.greater,
    "and": np.logical_and,
    "or": np.logical_or,
    "missing": np.isnan,
    "present": lambda x: x == x,
    "where": np.where,
}


def source(step: Step, inputs: Inputs) -> Floats:
    """The column that an input step reads."""
    if step.op == "score":
        return inputs.scores[:, step.data]
    if step.op == "category":
        name, levels = step.data
        column = inputs.side[name]
        if not isinstance(column, Codes):  # categories that look like numbers
            from scorefuse.trials.columns import as_codes

            column = as_codes(column, name)
        return column.among(levels).astype(np.float64)
    measured = inputs.side[step.data]
    if isinstance(measured, Codes):
        raise InputError(f"column {step.data!r} held numbers when the model was fitted, but now holds text")
    return measured


def run(program: Program, inputs: Inputs) -> Floats:
    sources = {at: source(step, inputs) for at, step in enumerate(program.steps) if not step.args}
    tables = {at: np.array(step.data) for at, step in enumerate(program.steps) if step.args and step.data}
    results = np.empty((len(program.outputs), len(inputs)))
    for start in range(0, len(inputs), _CHUNK):
        rows = slice(start, start + _CHUNK)
        values: dict[int, Any] = {}
        for at, (op, operands, _) in enumerate(program.steps):
            args = [values[operand] if isinstance(operand, int) else operand for operand in operands]
            if at in sources:
                values[at] = np.ascontiguousarray(sources[at][rows])
            elif op == "locate":
                found = np.searchsorted(tables[at], args[0], side="right")
                values[at] = np.where(np.isnan(args[0]), 0.0, found)
            elif op == "take":
                values[at] = tables[at].take(args[0].astype(np.int64), mode="clip")
            else:
                values[at] = _OPERATIONS[op](*args)
            for operand in operands:
                if isinstance(operand, int) and program.last_use[operand] == at:
                    values.pop(operand, None)
        for result, output in zip(results, program.outputs, strict=True):
            result[rows] = values[output] if isinstance(output, int) else output
    return results.T
