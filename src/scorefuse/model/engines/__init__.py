"""Runs a formula on trials in this process."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scorefuse.base.arrays import Floats, Ints
from scorefuse.base.threads import thread_map
from scorefuse.model.engines.choice import Engines
from scorefuse.model.program import Formula, Program
from scorefuse.trials.table import Inputs

_CHUNK = 1 << 16  # trials that a thread takes at a time
_NO_ROWS = np.empty(0, dtype=np.int64)


class Runner:
    """Traces a formula once and runs it on any number of batches.

    A trial that misses no score takes a shorter program. That choice is made for each trial, so its result
    never depends on the rest of its batch.
    """

    def __init__(self, formula: Formula, width: int) -> None:
        self._formula, self._width = formula, width

    @cached_property
    def _general(self) -> Engines:
        return Engines(Program.trace(self._formula, self._width))

    @cached_property
    def _complete(self) -> Engines:
        return Engines(Program.trace(self._formula, self._width, gaps=False))

    @property
    def program(self) -> Program:
        return self._general.program

    def run(self, inputs: Inputs, threads: int = 1, dtype: type = np.float64) -> NDArray[Any]:
        """Return trials x outputs, with conditions as 1 or 0."""
        results, with_gaps = _run(self._complete, inputs, threads, dtype, find_gaps=True)
        if len(with_gaps):
            rest = inputs if len(with_gaps) == len(inputs) else inputs.take(with_gaps)
            results[:, with_gaps] = _run(self._general, rest, threads, dtype, find_gaps=False)[0]
        return results.T

    def run_one(self, scores: list[float]) -> list[float]:
        """The outputs for one trial, of a formula that reads no side column."""
        return (self._general if any(map(math.isnan, scores)) else self._complete).one(scores)


def _run(
    engines: Engines, inputs: Inputs, threads: int, dtype: type, find_gaps: bool
) -> tuple[NDArray[Any], Ints]:
    """Return outputs x trials and, if asked, the rows with gaps, whose outputs are then not to be used."""
    engine, sides = engines.for_batch(len(inputs)), engines.sides.read(inputs)
    results: NDArray[Any] = np.empty((len(engines.program.outputs), len(inputs)), dtype)

    def run_chunk(start: int) -> Ints:
        rows = slice(start, start + _CHUNK)
        scores = inputs.scores[rows].astype(np.float64, copy=False)
        with_gaps = _rows_with_gaps(scores) if find_gaps else _NO_ROWS
        if len(with_gaps) < len(scores):
            table = np.vstack([scores.T, *(side[rows] for side in sides)]).T if sides else scores
            results[:, rows] = engine(table)
        return start + with_gaps

    return results, np.concatenate([_NO_ROWS, *thread_map(run_chunk, range(0, len(inputs), _CHUNK), threads)])


def _rows_with_gaps(scores: Floats) -> Ints:
    if not math.isnan(scores.min(initial=0.0)):  # one fast pass settles the usual case
        return _NO_ROWS
    return np.flatnonzero(np.isnan(scores).any(axis=1))
