"""What the proof maximises: one gain per row, with any limits turned into prices."""

from typing import NamedTuple

import numpy as np

from scorefuse.base.arrays import Bools, Ints
from scorefuse.methods.decision.search.limits import along_frontier
from scorefuse.methods.decision.search.problem import FNR, FPR, ROUNDING, Problem, Solution
from scorefuse.methods.decision.search.ranking import UNIT
from scorefuse.methods.decision.search.restarts import Effort


class Relaxation(NamedTuple):
    """A problem, and the one without limits whose gains bound it (its Lagrangian relaxation)."""

    problem: Problem
    priced: Problem
    monotone: bool
    tables: Bools

    @classmethod
    def of(
        cls, problem: Problem, start: Solution, monotone: bool, tables: Bools, effort: Effort
    ) -> "Relaxation":
        if not problem.limited:
            return cls(problem, problem, monotone, tables)
        path = along_frontier(problem, monotone, effort.lighter)
        scale = problem.weights.sum()
        goals = [cls(problem, problem.priced(weights * scale), monotone, tables) for weights, _ in path]
        rules = [start, *(rule for _, rule in path)]
        return max(goals, key=lambda goal: goal.objective_at(max(map(goal.gain, rules))))

    @property
    def rising(self) -> bool:
        return not (self.problem.limited and len(self.tables))

    def gain(self, rule: Solution) -> int:
        return int(self.priced.unit_gains @ rule.table.take(self.priced.patterns(rule)))

    def objective_at(self, gain: int) -> float:
        """The least objective of a rule that has this gain and meets the limits."""
        prices = self.priced.weights - self.problem.weights
        allowed = prices @ np.minimum(self.problem.most, 1)
        return float(self.priced.weights @ self.priced.base - allowed - gain * self._unit)

    def bar(self, rule: Solution) -> int:
        """The gain that a better rule than this one must be above."""
        if self.rising:
            return self.gain(rule)
        problem, rates = self.problem, self.problem.rates(rule)
        margin = ROUNDING * self.priced.weights.sum()
        worst = problem.weights @ np.minimum(problem.most, 1) + margin
        objective = worst if problem.excess(rates) else rates @ problem.weights - margin
        return int(np.clip((self.objective_at(0) - objective) / self._unit, -2 / UNIT, 2 / UNIT))

    def best_at(self, cuts: Ints) -> Solution:
        problem, thresholds = self.problem, self.problem.ranking.thresholds(cuts)
        if not len(self.tables):
            return self.priced.with_best_table(thresholds, self.monotone)
        rule = Solution(problem.columns, thresholds, self.tables[0])
        losses = problem.loss(problem.base + self.tables @ problem.pattern_effects(rule).T)
        return rule._replace(table=self.tables[losses.argmin()])

    @property
    def _unit(self) -> float:
        return UNIT * float(np.abs(self.priced.gains).sum() or 1)


def worth_trying(goal: Relaxation, column: int) -> Ints:
    """A monotone rule loses nothing by a cut that has a loss just below it and a gain just above."""
    problem = goal.priced
    cuts = np.flatnonzero(problem.ranking.cuttable[column])
    if not goal.monotone:
        return cuts
    wins = problem.unit_gains > 0 if goal.rising else problem.effects[FNR] < 0
    loses = ~wins if goal.rising else ~wins | (problem.effects[FPR] > 0)
    order = problem.ranking.order[column]
    wins_between, loses_between = (
        np.diff(np.append(0, np.cumsum(rows[order]))[cuts]) > 0 for rows in (wins, loses)
    )
    return np.asarray(cuts[np.append(True, loses_between) & np.append(wins_between, True)])
