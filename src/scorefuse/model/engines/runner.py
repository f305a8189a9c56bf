"""Gives each batch to the engine that will finish it soonest. All engines give the same bits.

The compiled engine is the fastest by far, but takes time to load, and to prepare each program. That starts
once the others have spent as much, and on a thread of its own, so that no caller waits for it.
"""

import math
import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scorefuse.base.arrays import Floats, Ints
from scorefuse.base.errors import InputError
from scorefuse.base.threads import thread_map
from scorefuse.model.engines.interpreted import Single, run_batch
from scorefuse.model.program import Formula, Program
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


# Rough seconds for one step: per trial in Python, per trial and per call in NumPy, and to lower it.
_PYTHON_TRIAL, _NUMPY_TRIAL, _NUMPY_CALL, _LOWERING = 5e-8, 1e-9, 1.5e-6, 3e-6
# Rough seconds to load Numba and the kernel. With Numba there already it is less, but a first run compiles.
_LOADING = 0.5
_FEW_TRIALS = 4  # fewer than this do not repay a NumPy call per step
_FEW_STEPS = 40  # fewer than this, on one trial, do not repay a call to the kernel
_CHUNK = 1 << 16  # trials that a thread takes at a time: enough to hide the cost of handing them over
_PLAIN_TYPES = frozenset((float, int, np.float64, type(None)))
_NO_ROWS = np.empty(0, dtype=np.int64)
# Each NumPy call gives up the GIL, and would wait Python's usual 5 ms to get it back from the loading thread.
_SWITCH_SECONDS = 2e-5

# Held while the kernel loads. A fork waits for it, or the child would inherit half-imported modules.
_loading = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
    )


class Engines:
    """One program, prepared for each engine when it is first needed."""

    _spent_by_all = 0.0
    _kernel_loaded = False

    def __init__(self, program: Program) -> None:
        self.program, self.sides = program, Sides(program)
        self._spent = 0.0
        self._compiled: Callable[[Floats], Floats] | None = None

    @cached_property
    def _single(self) -> Single:
        return Single(self.program)

    def one(self, trial: list[float]) -> list[float]:
        """The outputs for one trial."""
        steps = len(self.program.steps)
        if steps > _FEW_STEPS:
            if self._compiled:
                outputs: list[float] = self._compiled(np.array([trial])).ravel().tolist()
                return outputs
            self._spend(steps * _PYTHON_TRIAL)
        return self._single.run(trial)

    def for_batch(self, trials: int) -> Callable[[Floats], Floats]:
        """A function from a table to outputs x trials, to be used on this many trials in all."""
        if trials < _FEW_TRIALS:
            return lambda table: np.array([self.one(trial) for trial in table.tolist()]).T
        if not self._compiled:
            self._spend(len(self.program.steps) * (_NUMPY_CALL + trials * _NUMPY_TRIAL))
        # Chosen for each chunk, so that a long batch moves to the kernel as soon as that is ready.
        return lambda table: self._compiled(table) if self._compiled else run_batch(self.program, table)

    def compile(self) -> None:
        """Load the kernel and prepare the program for it."""
        from scorefuse.model.engines import compiled

        Engines._kernel_loaded = True
        if not self._compiled:
            code = compiled.lower(self.program)
            self._compiled = partial(compiled.run, code, outputs=len(self.program.outputs))

    def _spend(self, seconds: float) -> None:
        """Count a call's time without the kernel, and get the kernel if that has become worth while."""
        # Threads may race on these sums, which costs at most a little time.
        self._spent += seconds
        Engines._spent_by_all += seconds
        loading = 0 if Engines._kernel_loaded else _LOADING
        lowering = len(self.program.steps) * _LOWERING
        if not loading and seconds > lowering:  # this very call gains by it
            self.compile()
        elif Engines._spent_by_all > loading and self._spent > lowering and _loading.acquire(blocking=False):
            self._spent = -math.inf  # one attempt only
            try:
                threading.Thread(target=self._compile_aside, name="scorefuse-kernel").start()
            except RuntimeError:  # no thread can start, so the other engines carry on
                _loading.release()

    def _compile_aside(self) -> None:
        usual = sys.getswitchinterval()
        sys.setswitchinterval(min(usual, _SWITCH_SECONDS))
        try:
            with suppress(Exception):  # the other engines give the same answers; `warm_up` shows the error
                self.compile()
        finally:
            sys.setswitchinterval(usual)
            _loading.release()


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

    @property
    def columns(self) -> Sequence[int]:
        """Those that the program reads. The shorter one is quicker to trace, and mostly reads them all."""
        read = self._complete.program.columns
        return read if len(read) == self._width else self.program.columns

    def compile(self) -> None:
        self._complete.compile()
        self._general.compile()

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


def one_trial(X: Any, detectors: tuple[str, ...]) -> list[float] | None:
    """The scores, if `X` is plainly one trial of numbers. Anything else is left to `trials.arrays`."""
    kind = type(X)
    if kind is np.ndarray:
        fits = X.size == len(detectors) and 0 < X.ndim <= 2 and X.shape[-1] == X.size
        values = X.ravel().tolist() if fits else []
    elif kind is dict:
        values = [X.get(name, "absent") for name in detectors]
    elif kind is list or kind is tuple:
        values = X[0] if len(X) == 1 and type(X[0]) is list else X
    elif kind.__module__.startswith("dask"):  # whose shape is not known yet
        return None
    elif getattr(X, "shape", None) == (1, len(detectors)) and list(getattr(X, "columns", ())) == [*detectors]:
        if kind.__module__.startswith("polars"):  # whose `to_numpy` would hang in a forked process
            values = list(X.row(0))
        else:
            values = X.to_numpy().ravel().tolist() if hasattr(X, "to_numpy") else []
    else:
        return None
    if len(values) != len(detectors) or not _PLAIN_TYPES.issuperset(map(type, values)):
        return None
    return [math.nan if value is None else float(value) for value in values]
