"""Takes out of a rule the detectors and terms that do not earn their place."""

from collections.abc import Iterator

import numpy as np

from scorefuse.base.arrays import Bools, Floats, Ints
from scorefuse.methods.decision.search.problem import Problem, Solution
from scorefuse.methods.decision.search.tables import border, is_monotone, matters, neighbours

LEVEL = 1e-12  # losses this close, as a share of the weights, differ only by rounding


def shorten(problem: Problem, rule: Solution, price: float = 0.0) -> Solution:
    """Simplify a truth table while each step adds at most `price`, at equal costs, to the loss."""
    price = price * problem.stake + LEVEL * problem.weights.sum()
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
    if len(rule.table) != 1 << len(rule.columns):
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
    pending = list(np.flatnonzero(table & border(table)))
    while pending:
        term = int(pending.pop())
        terms = np.flatnonzero(table & border(table))
        if term not in terms:
            continue
        tables = np.array(list(_simpler(table, terms, term)))
        losses = problem.loss(problem.base + tables @ effects.T)
        best = int(losses.argmin())
        if losses[best] <= loss + price:
            pending += list(np.flatnonzero(tables[best] & ~table)[:1])  # the shortened term
            table, loss = tables[best], losses[best]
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
