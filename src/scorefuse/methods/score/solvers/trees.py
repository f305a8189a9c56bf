"""Boosts trees on the logistic loss, with both classes weighing the same."""

from typing import NamedTuple

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.methods.score.solvers.tree_kernel import LEAF, Heap, Round, grow
from scorefuse.methods.score.solvers.weighting import balanced, effective_size
from scorefuse.model.forms.trees import Tree
from scorefuse.trials.table import Trials

_BINS = 64
_EVERYWHERE = 0.1
_PATIENCE = 3  # rounds in a row that find nothing
_RIDGE = 1.0
_LEAST_GAIN = 2.0  # in gains of a split that means nothing


class Growth(NamedTuple):
    trees: int
    depth: int
    rate: float
    monotone: int  # the sum never falls along so many first columns
    seed: int


def boost(trials: Trials, start: Floats, growth: Growth) -> list[Tree]:
    """Trees that improve on the log-likelihood ratios `start`, until no split gains more than by chance."""
    rng, weights = np.random.default_rng(growth.seed), balanced(trials) * effective_size(trials)
    merits = weights * (np.exp(-np.abs(start)) + _EVERYWHERE)  # cuts matter most where the classes meet
    cuts = [_cuts(column, merits) for column in trials.scores.T]
    bins = np.empty(trials.scores.shape, np.uint8)
    for at, column in enumerate(trials.scores.T):
        bins[:, at] = cuts[at].searchsorted(column, side="right")
    tried = min(len(cuts), max(3, (len(cuts) + 1) // 2))
    heap = Heap.empty(growth.depth, len(trials), tried, 1 + max(map(len, cuts)))
    half_llr, signs, per_trial = start / 2, 2.0 * trials.labels - 1, 1 / trials.counts
    trees: list[Tree] = []
    idle = 0
    while len(trees) < growth.trees and idle < _PATIENCE:
        lean = np.tanh(half_llr) * (1 - 1e-12)
        pulls, curves = (0.5 * weights) * (signs - lean), (0.25 * weights) * (1 - lean * lean)
        # The mean gain of a split that means nothing.
        by_chance = float((pulls * per_trial) @ pulls / curves.sum())
        columns = np.sort(rng.permutation(len(cuts))[:tried])
        heap.clear()
        grow(Round(bins, pulls, curves, columns, _RIDGE, _LEAST_GAIN * by_chance, growth.monotone), heap)
        idle = idle + 1 if heap.column[0] == LEAF else 0
        if not idle:
            half_llr += (growth.rate / 2 * heap.value).take(heap.node_of)
            trees.append(_as_tree(heap, cuts, growth.rate))
    return trees


def _cuts(scores: Floats, weights: Floats) -> Floats:
    """Thresholds in the middle of gaps between scores, with about equal weight between neighbours."""
    order = np.argsort(scores)
    ascending = scores[order]
    gaps = np.flatnonzero(np.diff(ascending) > 1e-9 * np.abs(ascending[1:]))
    if len(gaps) >= _BINS:
        below = np.cumsum(weights[order])[gaps] / weights.sum()
        gaps = gaps[np.unique(below[:-1].searchsorted(np.arange(1, _BINS) * (1 / _BINS)))]
    return (ascending[gaps] + ascending[gaps + 1]) / 2


def _as_tree(heap: Heap, cuts: list[Floats], rate: float) -> Tree:
    columns: list[int | None] = []
    values, pending = [], [0]
    while pending:
        node = pending.pop()
        column = heap.column.item(node)
        columns.append(column if column >= 0 else None)
        values.append(cuts[column].item(heap.cut[node] - 1) if column >= 0 else rate * heap.value.item(node))
        if column >= 0:
            pending += [2 * node + 2, 2 * node + 1]
    return Tree(columns=tuple(columns), values=tuple(values))
