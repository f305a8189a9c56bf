"""Runs a formula on trials in this process."""

from functools import cached_property

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.model.engines import arrays
from scorefuse.model.program import Formula, Program
from scorefuse.trials.table import Inputs


class Runner:
    """Traces a formula once and runs it on any number of batches."""

    def __init__(self, formula: Formula, width: int) -> None:
        self._formula, self._width = formula, width

    @cached_property
    def program(self) -> Program:
        return Program.trace(self._formula, self._width)

    @cached_property
    def complete_program(self) -> Program:
        return Program.trace(self._formula, self._width, gaps=False)

    def run(self, inputs: Inputs, threads: int = 1) -> Floats:
        """Return trials x outputs, with conditions as 1 or 0."""
        gaps = np.isnan(inputs.scores).any()
        return arrays.run(self.program if gaps else self.complete_program, inputs)
