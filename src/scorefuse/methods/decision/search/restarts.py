"""Where to start climbing: many starts on a small sample, then fewer and fewer on more and more rows."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from scorefuse.base.arrays import Floats, Ints
from scorefuse.base.threads import thread_map
from scorefuse.methods.decision.search.problem import Problem

MAX_BATCH_WORK = 2_000_000  # rows x detectors x descents between looks at the clock and at Ctrl-C
MIN_THREADED_WORK = 500_000
SMALLEST_KICK = 0.03
KEEP = 3
K1 = 2.0
K2 = 2.0
REACH = 0.25


@dataclass(frozen=True)
class Effort:
    """How hard to search."""

    restarts: int = 32
    deadline: float = math.inf  # on the clock of `time.monotonic`

    @property
    def expired(self) -> bool:
        return time.monotonic() > self.deadline


class Kicks(NamedTuple):
    """Jumps away from the best cuts so far, each followed by a descent."""

    shifts: Ints  # starts x kicks x detectors
    reaches: Ints  # starts x kicks: how many rows a sweep may pass on the way back


# Replaces each start by the best cuts found from it, and returns how good they are.
Climb: TypeAlias = Callable[[Problem, Ints, Kicks], Floats]


def best_thresholds(problem: Problem, climb: Climb, effort: Effort, hints: Floats | None = None) -> Floats:
    """Return thresholds (candidates x detectors), best first. `hints` are further ones to start from."""
    rng = np.random.default_rng(problem.task.seed)
    stages = [problem]
    while effort.restarts and (sample := stages[-1].sample):
        stages.append(sample)
    rows, detectors = stages[-1].rows, len(problem.scores)
    spread = np.minimum(np.arange(effort.restarts), 1)[:, None] * rng.uniform(
        -0.45, 0.45, (effort.restarts, detectors)
    )
    thresholds = stages[-1].ranking.thresholds(((0.5 + spread) * rows).astype(np.int64))
    for stage in reversed(stages):
        if stage is problem and hints is not None:
            thresholds = np.vstack([hints, thresholds])
        cuts = stage.ranking.cuts(thresholds)
        first = stage is stages[-1]
        cuts = _round(stage, climb, cuts, _kicks(rng, stage, cuts, 0), effort)
        if effort.restarts > 1:
            cuts = cuts[: math.ceil(len(cuts) / 2)]
            count = round((K1 if first else K2) * detectors * min(1, effort.restarts / 16))
            cuts = _round(stage, climb, cuts, _kicks(rng, stage, cuts, count), effort)
            if stage is problem:
                cuts = cuts[: math.ceil(len(cuts) / KEEP)]
                cuts = _round(stage, climb, cuts, _kicks(rng, stage, cuts, KEEP * count), effort)
        thresholds = stage.ranking.thresholds(cuts if stage is problem else cuts[: math.ceil(len(cuts) / 2)])
    return thresholds


def _kicks(rng: np.random.Generator, problem: Problem, cuts: Ints, count: int) -> Kicks:
    """A plain descent, then `count` jumps of one or two detectors, of all sizes."""
    (starts, detectors), rows = cuts.shape, problem.rows
    shifts = np.zeros((starts, count + 1, detectors), dtype=np.int64)
    reaches = np.full((starts, count + 1), rows)
    if count:
        sizes = SMALLEST_KICK ** rng.random((starts, count, 1))
        draws = rng.random((2, starts, count, detectors))
        moved = draws[0] <= np.maximum(draws[0].min(axis=2, keepdims=True), 1 / detectors)
        room = np.minimum(cuts, rows - cuts)[:, None, :] + np.sqrt(rows) + 50  # smaller jumps in the tails
        jumps = moved * sizes * room * (2 * draws[1] - 1)
        shifts[:, 1:] = jumps + np.sign(jumps)
        reaches[:, 1:] = sizes[..., 0] * rows * REACH + 200
        reaches[:, 0] = 200
    return Kicks(shifts, reaches)


def _round(problem: Problem, climb: Climb, cuts: Ints, kicks: Kicks, effort: Effort) -> Ints:
    """Climb from every start. Return the ends, best first and without those that are only as good."""
    work = len(problem.scores) * kicks.reaches.sum()
    threads = problem.task.threads if work > MIN_THREADED_WORK else 1
    size = math.ceil(len(cuts) / max(threads, work / MAX_BATCH_WORK))

    def run(first: int) -> Floats:
        batch = slice(first, first + size)
        if first and effort.expired:
            return np.full(len(cuts[batch]), -np.inf)
        return climb(problem, cuts[batch], Kicks(kicks.shifts[batch], kicks.reaches[batch]))

    values = np.concatenate(thread_map(run, range(0, len(cuts), size), threads))
    return cuts[np.argsort(-values, kind="stable")]
