"""Grows one regression tree on binned scores. Importing it loads Numba.

Nodes are numbered as a heap: node k has the children 2k + 1 (below its cut) and 2k + 2.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorefuse.base.arrays import Floats, Ints
from scorefuse.base.compiled import kernel

LEAF = -1


class Round(NamedTuple):
    """What a tree is fitted to."""

    bins: NDArray[np.uint8]  # rows x columns
    pulls: Floats  # minus the gradient of each row's loss
    curves: Floats  # its second derivative
    columns: Ints  # those that this tree may split
    ridge: float
    least_gain: float
    monotone: int  # the tree never falls along so many first columns


class Heap(NamedTuple):
    """A tree as it grows, and room for the work."""

    column: Ints  # LEAF where the node does not split
    cut: Ints  # the first bin on the upper side
    value: Floats
    low: Floats  # the bounds on a node's value that keep the tree monotone
    high: Floats
    sums: Floats  # nodes x columns x bins x (pull, curve)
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
def grow(task: Round, heap: Heap) -> None:
    """Fill a cleared `heap`."""
    bins, node_of = task.bins, heap.node_of
    heap.low[0], heap.high[0] = -np.inf, np.inf
    first = 0
    while first < len(heap.sums):
        _add_up(task, heap, first)
        grown = False
        for node in range(first, 2 * first + 1):
            if node == 0 or heap.column[(node - 1) // 2] != LEAF:
                grown |= _split(task, heap, node)
        if not grown:
            return
        for row in range(len(node_of)):
            node = node_of[row]
            column = heap.column[node]
            if column != LEAF:
                node_of[row] = 2 * node + 1 + (bins[row, column] >= heap.cut[node])
        first = 2 * first + 1


@kernel
def _add_up(task: Round, heap: Heap, first: int) -> None:
    """The histograms of the level that starts at node `first`."""
    bins, columns, sums = task.bins, task.columns, heap.sums
    for row in range(len(bins)):
        node = heap.node_of[row]
        if node >= first:
            pull, curve = task.pulls[row], task.curves[row]
            for at in range(len(columns)):
                place = bins[row, np.uint64(columns[at])]
                sums[node, at, place, 0] += pull
                sums[node, at, place, 1] += curve


@kernel
def _split(task: Round, heap: Heap, node: int) -> bool:
    """Give a node its best cut and its children their values, if any cut gains enough."""
    sums, low, high = heap.sums[node], heap.low[node], heap.high[node]
    pull = curve = 0.0
    for place in range(sums.shape[1]):
        pull += sums[0, place, 0]
        curve += sums[0, place, 1]
    heap.value[node], best = _step(pull, curve + task.ridge, low, high)
    best += task.least_gain
    below, above = 2 * node + 1, 2 * node + 2
    for at in range(len(task.columns)):
        pull_below = curve_below = 0.0
        free = task.columns[at] >= task.monotone
        for place in range(sums.shape[1] - 1):
            if sums[at, place, 1] == 0:
                continue
            pull_below += sums[at, place, 0]
            curve_below += sums[at, place, 1]
            lower, lower_gain = _step(pull_below, curve_below + task.ridge, low, high)
            upper, upper_gain = _step(pull - pull_below, curve - curve_below + task.ridge, low, high)
            if lower_gain + upper_gain > best and (lower < upper or free):
                end = place + 1
                while end < sums.shape[1] and sums[at, end, 1] == 0:
                    end += 1
                if end < sums.shape[1]:
                    best = lower_gain + upper_gain
                    heap.column[node], heap.cut[node] = task.columns[at], (place + 1 + end) // 2
                    heap.value[below], heap.value[above] = lower, upper
    middle = (heap.value[below] + heap.value[above]) / 2
    free = heap.column[node] >= task.monotone
    heap.low[below], heap.high[below] = low, high if free else middle
    heap.low[above], heap.high[above] = low if free else middle, high
    return bool(heap.column[node] != LEAF)


@kernel
def _step(pull: float, curve: float, low: float, high: float) -> tuple[float, float]:
    """Newton's step within bounds, and twice the loss that it saves."""
    value = min(max(pull / curve, low), high)
    return value, value * (2 * pull - curve * value)
