"""Turns the side columns that a program reads into numbers."""

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.base.errors import InputError
from scorefuse.model.program import Program
from scorefuse.trials.columns import as_codes
from scorefuse.trials.table import Codes, Inputs


class Sides:
    """Indexes each category's levels once, so a call costs no more with a million users than with ten."""

    def __init__(self, program: Program) -> None:
        self._steps = [program.steps[at] for at in program.sides]
        self._positions = [
            {level: at for at, level in enumerate(step.data[1])} if step.op == "category" else {}
            for step in self._steps
        ]

    def read(self, inputs: Inputs) -> list[Floats]:
        columns = []
        for step, positions in zip(self._steps, self._positions, strict=True):
            if step.op == "measure":
                columns.append(measures(inputs, step.data))
            else:
                name, levels = step.data
                column = categories(inputs, name)
                known = [positions.get(level, len(levels)) for level in column.levels]
                columns.append(np.array([*known, len(levels)], dtype=np.float64)[column.codes])
        return columns


def measures(inputs: Inputs, name: str) -> Floats:
    column = inputs.side[name]
    if isinstance(column, Codes):
        raise InputError(f"column {name!r} held numbers when the model was fitted, but now holds text")
    return column


def categories(inputs: Inputs, name: str) -> Codes:
    column = inputs.side[name]
    return column if isinstance(column, Codes) else as_codes(column, name)  # they may look like numbers
