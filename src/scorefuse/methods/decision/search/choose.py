"""Picks the detectors of one rule from a wide table, adding the most useful one at a time."""

import numpy as np

from scorefuse.methods.decision.search.descent import descend
from scorefuse.methods.decision.search.problem import ROUNDING, Problem
from scorefuse.methods.decision.search.restarts import Effort

SHORTLIST = 12  # each step halves the candidates, down to this many


def useful_detectors(problem: Problem, monotone: bool, most: int, effort: Effort) -> list[int]:
    """Up to `most` of the problem's detectors, in the table's order."""
    if len(problem.columns) <= most:
        return list(problem.columns)
    if problem.limited:
        problem = problem.priced(np.where(problem.weights > 0, problem.weights, 1.0))
    rows = problem.sample or problem
    middles = rows.ranking.values[:, rows.rows // 2 + 1]
    chosen: list[int] = []
    candidates, thresholds = list(problem.columns), np.empty(0)
    while len(chosen) < most and not (chosen and effort.expired):
        tried = []
        for column in candidates:
            narrow = rows.select([*chosen, column])
            rule = descend(narrow, monotone, Effort(0), np.append(thresholds, middles[column])[None])
            tried.append((round(narrow.loss_of(rule) / ROUNDING), column, rule))
        tried.sort(key=lambda each: each[0])
        chosen.append(tried[0][1])
        thresholds = tried[0][2].thresholds
        candidates = [column for _, column, _ in tried[1 : 1 + max(len(tried) // 2, SHORTLIST)]]
    return sorted(chosen)
