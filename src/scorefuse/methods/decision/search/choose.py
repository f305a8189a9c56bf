"""Picks the detectors of one rule from a wide table, adding the most useful one at a time."""

import numpy as np

from scorefuse.methods.decision.search.descent import descend
from scorefuse.methods.decision.search.problem import FNR, FPR, ROUNDING, Problem
from scorefuse.methods.decision.search.restarts import Effort
from scorefuse.model.forms.rule import MAX_DETECTORS

FEWEST_TRIED = 12  # each step halves the candidates, down to this many
MAX_SHORTLISTED = 32
FRUITLESS = 2  # steps in a row; one is too few, since a majority of three can beat any rule on two


def useful_detectors(
    problem: Problem, monotone: bool, most: int, effort: Effort, price: float = 0.0
) -> list[int]:
    """Up to `most` of the problem's detectors, in the table's order.

    Given a `price`, as in `shorten`, it stops early once further detectors save less than that.
    """
    if len(problem.columns) <= most and not price:
        return list(problem.columns)
    if problem.limited:
        problem = problem.priced(np.where(problem.weights > 0, problem.weights, 1.0))
    rows = problem.sample or problem
    middles = rows.ranking.values[:, rows.rows // 2 + 1]
    chosen: list[int] = []
    candidates, thresholds, losses = list(problem.columns), np.empty(0), [np.inf] * FRUITLESS
    while candidates and len(chosen) < most:
        tried = []
        for column in candidates:
            narrow = rows.select([*chosen, column])
            rule = descend(narrow, monotone, Effort(0), np.append(thresholds, middles[column])[None])
            tried.append((round(narrow.loss_of(rule) / ROUNDING) * ROUNDING, column, rule.thresholds))
        tried.sort(key=lambda each: each[0])
        loss, column, thresholds = tried[0]
        chosen.append(column)
        losses.append(loss)
        perfect = rows is problem and loss <= 0
        if (
            perfect
            or effort.expired
            or (price and losses[-1 - FRUITLESS] - loss < FRUITLESS * price * problem.stake)
        ):
            break
        candidates = [column for _, column, _ in tried[1 : 1 + max(len(tried) // 2, FEWEST_TRIED)]]
    return sorted(chosen)


def shortlist(problem: Problem, monotone: bool, effort: Effort) -> list[int]:
    """Cut a very wide table down to the detectors that do best together, and those that do best alone."""
    if len(problem.columns) <= MAX_SHORTLISTED:
        return list(problem.columns)
    together = useful_detectors(problem, monotone, MAX_DETECTORS, effort)
    surplus = (-problem.effects[FNR] - problem.effects[FPR])[problem.ranking.order]
    alone = (
        np.where(problem.ranking.cuttable[:, 1:], surplus.cumsum(axis=1), 0)
        .min(axis=1)
        .argsort(kind="stable")
    )
    return sorted(list(dict.fromkeys([*together, *alone.tolist()]))[:MAX_SHORTLISTED])
