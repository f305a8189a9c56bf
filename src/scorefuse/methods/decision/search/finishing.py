"""From a solution to a fit: drops idle terms, rounds the thresholds, and builds the forms."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scorefuse.base.arrays import Bools, Floats, Ints
from scorefuse.methods.decision.search.problem import LOWEST, Problem, Solution
from scorefuse.methods.decision.truth_tables import border, is_monotone, matters, neighbours
from scorefuse.methods.method import Fit, Task
from scorefuse.metrics.curve import inside_gap
from scorefuse.model.forms.rule import MAX_MARGIN, BooleanRule, RuleMargin

TIE = 1e-12  # losses this close, as a share of the weights, differ only by rounding
SCALE_SHARE = 0.15  # a margin of 1 passes about this share of the contested rows, for each detector alike


@dataclass(frozen=True)
class FoundRule:
    """A rule on the problem's detectors, with its final thresholds."""

    problem: Problem
    rule: Solution
    notes: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)

    @property
    def fit(self) -> Fit:
        return replace(to_fit(self.problem, self.rule, centre=False), notes=self.notes, details=self.details)


def centred(problem: Problem, rule: Solution, tolerance: float = 0.0) -> Solution:
    """Put each threshold as far as it can be from the rows that it decides.

    No decision on these rows changes, unless a `tolerance` lets the objective rise that much per detector.
    """
    thresholds = np.maximum(rule.thresholds, LOWEST)
    patterns = problem.patterns(rule)
    for position, (column, step) in enumerate(zip(rule.columns, rule.steps.tolist(), strict=True)):
        scores = problem.scores[column]
        patterns -= (scores >= thresholds[position]) * np.uint16(step)
        swings = rule.table[step:].view(np.int8) - rule.table[:-step]  # what a yes vote does to the answer
        order, values = problem.ranking.order[column], problem.ranking.values[column]
        cut = int(values.searchsorted(thresholds[position])) - 1
        ends = []
        for rows, sign in ((order[:cut][::-1], -1), (order[cut:], 1)):
            passed = _passable(rows, patterns, swings * sign, problem.gains if tolerance else None, tolerance)
            ends.append(values[cut + max(sign, 0) + sign * passed])
        if np.isinf(ends).any():  # nothing to keep away from on one side
            ends = [values[cut], values[cut + 1]]
        thresholds[position] = _clear_of(values, inside_gap(*ends))
        patterns += (scores >= thresholds[position]) * np.uint16(step)
    return rule._replace(thresholds=thresholds)


def _passable(
    rows: NDArray[np.uint32],
    patterns: NDArray[np.uint16],
    swings: NDArray[np.int8],
    gains: Floats | None,
    most: float,
) -> int:
    """How many of the rows a threshold can pass, in order, before it loses more than `most`."""
    count = 64
    while True:
        swung = swings.take(patterns.take(rows[:count]))
        stops = swung != 0 if gains is None else np.cumsum(swung * gains.take(rows[:count])) > most
        if stops.any() or count >= len(rows):
            return int(stops.argmax()) if stops.any() else len(rows)
        count *= 16


def off_scores(problem: Problem, rule: Solution) -> Solution:
    """Move only the thresholds that lie on a score, where rounding could flip a vote."""
    thresholds = rule.thresholds.copy()
    for position, column in enumerate(rule.columns):
        scores, threshold = problem.scores[column], thresholds[position]
        if (scores == threshold).any():  # a pass or two is cheaper than sorting a table that was only sampled
            thresholds[position] = inside_gap(
                scores.max(initial=-np.inf, where=scores < threshold), threshold
            )
    return rule._replace(thresholds=thresholds)


def _clear_of(values: Floats, threshold: float) -> float:
    """The threshold, or the gap below it if it is one of the sorted scores."""
    above = values.searchsorted(threshold)
    return inside_gap(values[above - 1], values[above]) if values[above] == threshold else threshold


def shorten(problem: Problem, rule: Solution, price: float = 0.0) -> Solution:
    """Simplify a truth table while each step adds at most `price`, at equal costs, to the loss."""
    price = price * problem.loss_scale + TIE * problem.weights.sum()
    effects = problem.pattern_effects(rule)
    if not problem.limited and (problem.weights @ effects * np.where(rule.table, -1, 1) > price).all():
        return essential(rule)  # any change would cost more
    while rule.columns:
        tables = rule.table[np.vstack(neighbours(len(rule.table)))]  # with one vote fixed, either way
        losses = problem.loss(problem.base + np.vstack([rule.table, tables]) @ effects.T)
        best = int(losses[1:].argmin())
        if losses[best + 1] > losses[0] + price:
            break
        position = best % len(rule.columns)
        rule = _without(rule._replace(table=tables[best]), position)
        effects = effects.reshape(len(effects), 1 << position, 2, -1).sum(axis=2).reshape(len(effects), -1)
    if len(rule.columns) > 2 and is_monotone(rule.table):
        rule = rule._replace(table=_fewer_terms(problem, rule.table, effects, price))
    return essential(rule)


def essential(rule: Solution) -> Solution:
    """The same rule without the detectors whose vote never changes its answer."""
    if rule.by_count:
        return Solution.constant(rule.table[0]) if (rule.table == rule.table[0]).all() else rule
    for position in np.flatnonzero(~matters(rule.table))[::-1]:
        rule = _without(rule, int(position))
    return rule


def _without(rule: Solution, position: int) -> Solution:
    columns = rule.columns[:position] + rule.columns[position + 1 :]
    table = rule.table.reshape(1 << position, 2, -1)[:, 0].ravel()
    return Solution(columns, rule.thresholds[np.arange(len(rule.columns)) != position], table)


def _fewer_terms(problem: Problem, table: Bools, effects: Floats, price: float) -> Bools:
    """Drop each term of a monotone rule, or else a vote from it, where that is cheap enough."""
    loss = problem.loss(problem.base + effects @ table)
    terms = np.flatnonzero(table & border(table))
    pending = list(terms)
    while pending:
        term = int(pending.pop())
        if term not in terms:
            continue
        tables = np.array(list(_simpler(table, terms, term)))
        losses = problem.loss(problem.base + tables @ effects.T)
        best = int(losses.argmin())
        if losses[best] <= loss + price:
            pending += list(np.flatnonzero(tables[best] & ~table)[:1])  # the shortened term
            table, loss = tables[best], losses[best]
            terms = np.flatnonzero(table & border(table))
    return table


def _simpler(table: Bools, terms: Ints, term: int) -> Iterator[Bools]:
    patterns = np.arange(len(table))
    others = np.zeros(len(table), dtype=np.bool_)
    others[terms[terms != term]] = True
    for below in neighbours(len(table))[0]:
        others |= others[below]
    yield others
    for shorter in neighbours(len(table))[0][:, term]:
        if shorter != term:
            yield table | (patterns & shorter == shorter)


def to_fit(problem: Problem, rule: Solution, *, centre: bool = True) -> Fit:
    """The plain rule or, where a threshold is to be set, its margin and the way back to a plain rule.

    With `centre`, each threshold first moves to a short decimal as far as possible from the rows that it
    decides. That changes no decision on these rows.
    """
    rule = centred(problem, essential(rule)) if centre else essential(rule)
    graded = problem.task.graded or problem.task.requirement is not None
    if not graded or not rule.columns or not (rule.by_count or is_monotone(rule.table)):
        return plain_fit(rule, problem.task)
    margin = margin_form(problem, rule)
    return Fit((margin,), threshold=0.0, harden=partial(_harden, rule, margin.scales, problem.task))


def plain_fit(rule: Solution, task: Task) -> Fit:
    """The rule with exactly these thresholds. Its score is 1 or 0."""
    return Fit((BooleanRule(**_fields(rule, task)),), threshold=0.5)


def margin_form(problem: Problem, rule: Solution) -> RuleMargin:
    """The continuous form of a rule, which is 0 or more where the rule accepts."""
    rows = problem
    while rows.sample:
        rows = rows.sample
    each = zip(rule.columns, rule.thresholds, strict=True)
    scales = [_scale(rows.ranking.values[column], threshold) for column, threshold in each]
    return RuleMargin(**_fields(rule, problem.task), scales=tuple(scales))


def _fields(rule: Solution, task: Task) -> dict[str, Any]:
    return {
        "columns": [int(column) for column in rule.columns],
        "thresholds": rule.thresholds.tolist(),
        "table": None if rule.by_count else np.where(rule.table, b"1", b"0").tobytes().decode(),
        "at_least": int(rule.table.argmax()) if rule.by_count else None,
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
    return plain_fit(rule._replace(thresholds=np.clip(moved, LOWEST, -LOWEST)), task)
