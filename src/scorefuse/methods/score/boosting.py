"""Gradient-boosted trees (Friedman, 2001)."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from scorefuse.base.arrays import Floats, dense
from scorefuse.methods.method import Fit, Method, Task
from scorefuse.methods.normalize.catalog import normalized
from scorefuse.methods.normalize.gaps import fit_completion
from scorefuse.methods.score.options import check_number
from scorefuse.methods.score.solvers.regression import fit_logistic
from scorefuse.methods.score.solvers.weighting import balanced, effective_size, informative
from scorefuse.model.forms.columns import Branches
from scorefuse.model.forms.linear import Linear
from scorefuse.model.forms.trees import Tree, Trees
from scorefuse.trials.splits import thinned
from scorefuse.trials.table import Trials

if TYPE_CHECKING:
    from scorefuse.methods.score.solvers.tree_kernel import Heap

_BINS = 64
_ROWS = 8000
_PATIENCE = 3
P = dict(base=0.5, extra=True, gain=3.0, ridge=2.0, share=0.5)


@dataclass(frozen=True)
class Boosting(Method):
    """Gradient-boosted trees whose score never falls when a detector's rises."""

    trees: int = 200
    depth: int = 3
    learning_rate: float = 0.15
    monotone: bool = True

    def __post_init__(self) -> None:
        check_number("trees", self.trees, 1, 5000)
        check_number("depth", self.depth, 1, 6)
        check_number("learning_rate", self.learning_rate, 1e-6, 1.0)

    def fit(self, trials: Trials, task: Task) -> Fit:
        forms = fit_completion("none", trials)
        complete = normalized(forms, trials, task.threads)
        pilot = thinned(complete, _ROWS)
        line = fit_logistic(pilot.scores, pilot, nonnegative=self.monotone, ridge=4.0)
        llr = complete.scores @ line.weights + line.bias
        widened = complete.with_scores(np.vstack((complete.scores.T, llr)).T)
        if len(trials) > _ROWS:
            widened = informative(widened, llr, _ROWS + len(trials) // 20)
        trees = self._boosted(widened, effective_size(trials), task.seed)
        last = Linear(weights=(0.0,) * len(line.weights) + (P["base"],))
        return Fit(
            (
                *forms,
                Branches(chains=((), (line,))),
                Branches(chains=((trees,), (last,))),
                Linear(weights=(1.0, 1.0)),
            ),
            calibrated=True,
        )

    def _boosted(self, trials: Trials, size: float, seed: int) -> Trees:
        from scorefuse.methods.score.solvers.tree_kernel import LEAF, Heap, Round, grow

        rng, weights = np.random.default_rng(seed), balanced(trials) * size
        cuts = [_cuts(column, weights) for column in trials.scores.T]
        bins = dense(
            np.transpose(
                [each.searchsorted(x, "right") for each, x in zip(cuts, trials.scores.T, strict=True)]
            ),
            np.uint8,
        )
        width = len(cuts) - (not P["extra"])
        tried = min(width, max(3, math.ceil(width * P["share"])))
        heap = Heap.empty(self.depth, len(trials), tried, 1 + max(map(len, cuts)))
        llr, trees, idle = P["base"] * trials.scores[:, -1], [], 0
        for _ in range(self.trees):
            chance = 0.5 + 0.5 * np.tanh(np.clip(llr, -30, 30) / 2)
            pulls, curves = weights * (trials.labels - chance), weights * chance * (1 - chance)
            columns = np.sort(rng.permutation(width)[:tried])
            heap.sums.fill(0), heap.node_of.fill(0), heap.column.fill(LEAF)
            noise = (pulls @ (pulls / trials.counts)) / curves.sum() if P.get("local") else 1.0
            grow(
                Round(bins, pulls, curves, columns, P["ridge"], P["gain"] * noise, bool(self.monotone)), heap
            )
            idle = idle + 1 if heap.column[0] == LEAF else 0
            if idle == _PATIENCE:
                break
            if not idle:
                llr += (self.learning_rate * heap.value).take(heap.node_of)
                trees.append(_as_tree(heap, cuts, self.learning_rate))
        return Trees(trees=tuple(trees))


def _cuts(scores: Floats, weights: Floats) -> Floats:
    """Thresholds in the middle of gaps between scores, with about equal weight between neighbours."""
    order = np.argsort(scores)
    ascending = scores[order]
    gaps = np.flatnonzero(np.diff(ascending) > 1e-9 * np.abs(ascending[1:]))
    if len(gaps) >= _BINS:
        below = np.cumsum(weights[order] / weights.sum() + 1 / len(scores))[gaps]
        gaps = gaps[np.unique(below[:-1].searchsorted(np.arange(1, _BINS) * (2 / _BINS)))]
    return (ascending[gaps] + ascending[gaps + 1]) / 2


def _as_tree(heap: "Heap", cuts: list[Floats], rate: float) -> Tree:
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
