"""Boosts trees on the logistic loss, with both classes weighing the same.

Nodes are numbered as a heap: node k has the children 2k + 1 (below its cut) and 2k + 2.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorefuse.base.arrays import Floats, Ints
from scorefuse.base.compiled import kernel
from scorefuse.methods.score.solvers.weighting import balanced, effective_size
from scorefuse.model.forms.trees import Tree
from scorefuse.trials.table import Trials

LEAF = -1

_BINS = 64  # of each column; finer cuts would only fit noise
_EVEN_CUTS = 0.1  # the least importance of a row in placing the cuts, so that the tails get some too
_PATIENCE = 3  # rounds in a row that find nothing, as each sees only half the columns
_RIDGE = 1.0  # on a leaf's value, so that a leaf of few trials moves little
_LEAST_GAIN = 2.0  # in mean gains of a random split, as Akaike's criterion charges for a parameter


class TreeProblem(NamedTuple):
    """What a tree is fitted to."""

    bins: NDArray[np.uint8]  # rows x columns
    residuals: Floats  # minus the gradient of each row's loss
    hessians: Floats  # its second derivative
    columns: Ints  # those that this tree may split
    ridge: float
    least_gain: float
    monotone: int  # the tree never falls along so many first columns


class Heap(NamedTuple):
    """A tree as it grows, and its scratch arrays."""

    column: Ints  # LEAF where the node does not split
    cut: Ints  # the first bin on the upper side
    value: Floats
    low: Floats  # the bounds on a node's value that keep the tree monotone
    high: Floats
    sums: Floats  # nodes x columns x bins x (residual, hessian)
    node_of: NDArray[np.uint8]  # each row's leaf

    @classmethod
    def empty(cls, depth: int, rows: int, columns: int, bins: int) -> "Heap":
        nodes = 2 ** (depth + 1) - 1
        column, cut = np.zeros((2, nodes), np.int64)
        value, low, high = np.zeros((3, nodes))
        return cls(
            column, cut, value, low, high, np.zeros((nodes // 2, columns, bins, 2)), np.zeros(rows, np.uint8)
        )

    def clear(self) -> None:
        self.column.fill(LEAF)
        self.sums.fill(0)
        self.node_of.fill(0)


@kernel
def grow(problem: TreeProblem, heap: Heap) -> None:
    """Fill a cleared `heap`."""
    bins, node_of = problem.bins, heap.node_of
    heap.low[0], heap.high[0] = -np.inf, np.inf
    first = int(np.int64(0))  # a literal would compile `_histograms` a second time
    while first < len(heap.sums):
        _histograms(problem, heap, first)
        grown = False
        for node in range(first, 2 * first + 1):
            if node == 0 or heap.column[(node - 1) // 2] != LEAF:
                grown |= _split(problem, heap, node)
        if not grown:
            return
        for row in range(len(node_of)):
            node = node_of[row]
            column = heap.column[node]
            if column != LEAF:
                node_of[row] = 2 * node + 1 + (bins[row, column] >= heap.cut[node])
        first = 2 * first + 1


@kernel
def _histograms(problem: TreeProblem, heap: Heap, first: int) -> None:
    """The histograms of the level that starts at node `first`."""
    bins, columns, sums = problem.bins, problem.columns, heap.sums
    for row in range(len(bins)):
        node = heap.node_of[row]
        if node >= first:
            residual, hessian = problem.residuals[row], problem.hessians[row]
            for at in range(len(columns)):
                bin_ = bins[row, np.uint64(columns[at])]
                sums[node, at, bin_, 0] += residual
                sums[node, at, bin_, 1] += hessian


@kernel
def _split(problem: TreeProblem, heap: Heap, node: int) -> bool:
    """Give a node its best cut and its children their values, if any cut gains enough."""
    sums, low, high = heap.sums[node], heap.low[node], heap.high[node]
    residual = hessian = 0.0
    for bin_ in range(sums.shape[1]):
        residual += sums[0, bin_, 0]
        hessian += sums[0, bin_, 1]
    heap.value[node], best = _newton_step(residual, hessian + problem.ridge, low, high)
    best += problem.least_gain
    below, above = 2 * node + 1, 2 * node + 2
    for at in range(len(problem.columns)):
        residual_below = hessian_below = 0.0
        free = problem.columns[at] >= problem.monotone
        for bin_ in range(sums.shape[1] - 1):
            if sums[at, bin_, 1] == 0:
                continue
            residual_below += sums[at, bin_, 0]
            hessian_below += sums[at, bin_, 1]
            lower, lower_gain = _newton_step(residual_below, hessian_below + problem.ridge, low, high)
            upper, upper_gain = _newton_step(
                residual - residual_below, hessian - hessian_below + problem.ridge, low, high
            )
            if lower_gain + upper_gain > best and (lower < upper or free):
                end = bin_ + 1
                while end < sums.shape[1] and sums[at, end, 1] == 0:
                    end += 1
                if end < sums.shape[1]:
                    best = lower_gain + upper_gain
                    heap.column[node], heap.cut[node] = problem.columns[at], (bin_ + 1 + end) // 2
                    heap.value[below], heap.value[above] = lower, upper
    middle = (heap.value[below] + heap.value[above]) / 2
    free = heap.column[node] >= problem.monotone
    heap.low[below], heap.high[below] = low, high if free else middle
    heap.low[above], heap.high[above] = low if free else middle, high
    return bool(heap.column[node] != LEAF)


@kernel
def _newton_step(residual: float, hessian: float, low: float, high: float) -> tuple[float, float]:
    """Newton's step within bounds, and twice the loss that it saves."""
    value = min(max(residual / hessian, low), high)
    return value, value * (2 * residual - hessian * value)


class BoostingOptions(NamedTuple):
    trees: int
    depth: int
    rate: float
    monotone: int  # the sum never falls along so many first columns
    seed: int


def boost(trials: Trials, start: Floats, options: BoostingOptions) -> list[Tree]:
    """Trees that improve on the log-likelihood ratios `start`, until no split gains more than by chance."""
    rng, weights = np.random.default_rng(options.seed), balanced(trials) * effective_size(trials)
    importance = weights * (np.exp(-np.abs(start)) + _EVEN_CUTS)  # cuts matter most where the classes meet
    cuts = [_cuts(column, importance) for column in trials.scores.T]
    bins = np.empty(trials.scores.shape, np.uint8)
    for at, column in enumerate(trials.scores.T):
        bins[:, at] = cuts[at].searchsorted(column, side="right")
    tried = min(len(cuts), max(3, (len(cuts) + 1) // 2))
    heap = Heap.empty(options.depth, len(trials), tried, 1 + max(map(len, cuts)))
    half_llr, signs, per_trial = start / 2, 2.0 * trials.labels - 1, 1 / trials.row_weights
    trees: list[Tree] = []
    idle = 0
    while len(trees) < options.trees and idle < _PATIENCE:
        expected = np.tanh(half_llr) * (1 - 1e-12)
        residuals, hessians = (
            (0.5 * weights) * (signs - expected),
            (0.25 * weights) * (1 - expected * expected),
        )
        # The mean gain of a split that means nothing.
        by_chance = float((residuals * per_trial) @ residuals / hessians.sum())
        columns = np.sort(rng.permutation(len(cuts))[:tried])
        heap.clear()
        grow(
            TreeProblem(
                bins, residuals, hessians, columns, _RIDGE, _LEAST_GAIN * by_chance, options.monotone
            ),
            heap,
        )
        idle = idle + 1 if heap.column[0] == LEAF else 0
        if not idle:
            half_llr += (options.rate / 2 * heap.value).take(heap.node_of)
            trees.append(_as_tree(heap, cuts, options.rate))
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
