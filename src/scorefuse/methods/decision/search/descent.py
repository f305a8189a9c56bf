"""Thresholds and rule together, for a cost."""

from functools import partial

import numpy as np

from scorefuse.base.arrays import Bools, Floats, Ints
from scorefuse.methods.decision.search import climb
from scorefuse.methods.decision.search.closure import lattice
from scorefuse.methods.decision.search.problem import Problem, Solution
from scorefuse.methods.decision.search.ranking import UNIT
from scorefuse.methods.decision.search.restarts import Effort, Kicks, best_thresholds

PATIENCE = 1.0  # in standard deviations of a sum of all gains with random signs


def descend(problem: Problem, monotone: bool, effort: Effort, hints: Floats | None = None) -> Solution:
    """Find a rule on all of the problem's detectors with a low objective. Limits are not looked at."""
    blank = np.zeros(1 << len(problem.scores), dtype=np.bool_)
    rules = climb.MONOTONE if monotone else climb.ANY
    thresholds = best_thresholds(problem, partial(_climb, rules, blank), effort, hints)
    return problem.with_best_table(thresholds, monotone)


def descend_with(problem: Problem, table: Bools, effort: Effort, hints: Floats | None = None) -> Solution:
    """The same search for the thresholds of a given truth table."""
    thresholds = best_thresholds(problem, partial(_climb, climb.GIVEN, table), effort, hints)
    return Solution(problem.columns, thresholds, table)


def _climb(rules: int, table: Bools, problem: Problem, starts: Ints, kicks: Kicks) -> Floats:
    detectors, gains = len(problem.scores), problem.unit_gains
    sums = np.zeros(len(table), dtype=np.int64)
    sums[0] = gains.sum()
    board = climb.Board(
        order=problem.ranking.order,
        cuttable=problem.ranking.cuttable,
        gains=gains,
        rules=rules,
        patience=int(PATIENCE * problem.noise / UNIT),
        cuts=np.full(detectors, problem.rows),
        patterns=np.zeros(problem.rows, dtype=np.uint16),
        sums=sums,
        trial_sums=sums.copy(),
        table=table.copy(),
    )
    reached = np.empty(len(starts), dtype=np.int64)
    climb.climb(board, lattice(detectors), starts, kicks, reached)
    return reached.astype(np.float64) * UNIT
