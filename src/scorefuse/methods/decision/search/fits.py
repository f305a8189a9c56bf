"""From a solution to the forms that hold it."""

import sys
from decimal import Decimal
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.methods.decision.search.placing import centred, in_gaps
from scorefuse.methods.decision.search.problem import Problem, Solution
from scorefuse.methods.decision.search.shorten import essential
from scorefuse.methods.decision.search.tables import is_monotone
from scorefuse.methods.method import Fit, Task
from scorefuse.model.forms.rule import MAX_MARGIN, BooleanRule, RuleMargin

Placing: TypeAlias = Literal["centre", "gap", "keep"]
SCALE_SHARE = 0.15  # a margin of 1 passes about this share of the contested rows


def to_fit(problem: Problem, rule: Solution, placing: Placing = "centre") -> Fit:
    """The plain rule or, under a requirement, its margin and the way back to a plain rule.

    `placing` moves each threshold to a short decimal: "centre" as far as possible from the rows that it
    decides, "gap" only between its two neighbouring scores. Neither changes a decision on these rows.
    """
    rule = placed(problem, essential(rule), placing)
    by_count = len(rule.table) != 1 << len(rule.columns)
    if problem.task.requirement is None or not rule.columns or not (by_count or is_monotone(rule.table)):
        return plain_fit(rule, problem.task)
    margin = margin_form(problem, rule)
    return Fit((margin,), threshold=0.0, harden=partial(_harden, rule, margin.scales, problem.task))


def plain_fit(rule: Solution, task: Task) -> Fit:
    """The rule with exactly these thresholds. Its score is 1 or 0."""
    return Fit((BooleanRule(**_fields(rule, task)),), threshold=0.5)


def margin_form(problem: Problem, rule: Solution) -> RuleMargin:
    """The continuous twin of a placed rule, which is 0 or more where the rule accepts."""
    rows = problem
    while rows.sample:
        rows = rows.sample
    each = zip(rule.columns, rule.thresholds, strict=True)
    scales = [_scale(rows.ranking.values[column], threshold) for column, threshold in each]
    return RuleMargin(**_fields(rule, problem.task), scales=tuple(scales))


def placed(problem: Problem, rule: Solution, placing: Placing = "centre") -> Solution:
    """The same decisions on the problem's rows, by finite thresholds that are short decimals."""
    if placing == "keep":
        return rule
    return centred(problem, rule) if placing == "centre" else in_gaps(problem, rule)


def _fields(rule: Solution, task: Task) -> dict[str, Any]:
    by_count = len(rule.table) != 1 << len(rule.columns)
    return {
        "columns": [int(column) for column in rule.columns],
        "thresholds": rule.thresholds.tolist(),
        "table": None if by_count else np.where(rule.table, b"1", b"0").tobytes().decode(),
        "at_least": int(rule.table.argmax()) if by_count else None,
        "missing_votes_yes": task.on_missing == "accept",
    }


def _scale(values: Floats, threshold: float) -> float:
    """Half the width of the scores around the threshold, to one digit so that moved thresholds stay short."""
    finite = values[np.isfinite(values)]
    cut, reach = int(finite.searchsorted(threshold)), max(1, int(SCALE_SHARE * len(finite)))
    for near in (finite[max(cut - reach, 0) : cut + reach], finite):
        if len(near) and near[-1] > near[0]:
            return float(f"{min(max(near[-1] / 2 - near[0] / 2, 1e-300), 1e290):.0e}")
    return 1.0


def _harden(rule: Solution, scales: tuple[float, ...], task: Task, margin: float) -> Fit:
    if not -MAX_MARGIN < margin <= MAX_MARGIN:
        # The columns stay, because the margin gave the model's own answer to trials that miss them all.
        fields = _fields(rule, task)
        fields.update(table=None, at_least=0 if margin < 0 else len(scales) + 1)
        return Fit((BooleanRule(**fields),), threshold=0.5)
    step = Decimal(str(float(margin)))  # decimal arithmetic keeps short numbers short
    each = zip(rule.thresholds.tolist(), scales, strict=True)
    moved = [float(Decimal(str(threshold)) + step * Decimal(str(scale))) for threshold, scale in each]
    return plain_fit(rule._replace(thresholds=np.clip(moved, -sys.float_info.max, sys.float_info.max)), task)
