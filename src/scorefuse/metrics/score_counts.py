"""Exact counts of scores between bounds, which stand in for the sorted scores of a large table.

Cell `i` holds the scores from `bounds[i]` up to, but without, `bounds[i + 1]`. So every rate is exact at each
bound. A cell with room for one float only is a point, and hides nothing.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from scorefuse.base.arrays import Bools, Floats, Ints
from scorefuse.metrics.costs import Costs
from scorefuse.metrics.curve import Curve
from scorefuse.metrics.evaluation import Evaluation
from scorefuse.trials.table import Codes, Trials

Counts: TypeAlias = NDArray[Any]  # whole numbers, unless the trials have weights

_MAGNITUDE = np.int64(2**63 - 1)
_HUGE = 1e300


def around(points: Floats) -> Floats:
    """Bounds that cover every score, and give each of these a cell of its own."""
    points = np.concatenate([points[~np.isnan(points)], [-np.inf, np.inf]])
    with np.errstate(over="ignore"):
        return np.unique(np.concatenate([points, np.nextafter(points, np.inf)]) + 0.0)


def _ordinals(values: Ints) -> Ints:
    """From the bits of floats to integers in the same order, and back."""
    return values ^ (values >> 63 & _MAGNITUDE)


@dataclass(frozen=True, eq=False)
class Cells:
    bounds: Floats
    weights: Floats  # classes x cells. The positives come first, then the negatives
    rows: Ints  # how many rows of the table each cell holds

    @cached_property
    def hiding(self) -> Bools:
        """The cells that hold scores whose values are not known."""
        with np.errstate(over="ignore"):
            roomy = np.nextafter(self.bounds[:-1], np.inf) < self.bounds[1:]
        return np.where(self.rows > 0, np.append(roomy, False), False)

    def curve(self, negatives: int = 1) -> Curve:
        """The curve on which the scores of a cell are tied, against this row of `weights`."""
        scores = self.bounds.copy()
        lowest = np.flatnonzero(self.hiding & (scores < -_HUGE))  # plots would start at their lower bound
        scores[lowest] = np.nextafter(self.bounds[lowest + 1], -np.inf)
        return Curve.from_counts(scores, self.weights[0], self.weights[negatives])

    def best_case(self) -> Curve:
        """The curve, on ranks, on which each cell hides its positives above its negatives."""
        positives, negatives = np.zeros((2, 2 * len(self.bounds)))
        ranks = 2 * np.arange(len(self.bounds))
        positives[ranks + self.hiding], negatives[ranks] = self.weights[:2]
        return Curve.from_counts(np.arange(len(positives), dtype=np.float64), positives, negatives)

    def ranges(self, chosen: Bools) -> Floats:
        """The starts and the ends of the chosen cells, in turn."""
        at = np.flatnonzero(chosen)
        return np.column_stack([self.bounds[at], self.bounds[at + 1]]).ravel()

    def finer_bounds(self, chosen: Bools, more: int) -> Floats:
        """The bounds, and about so many `more` spread over the floats of the chosen cells."""
        starts, ends = _ordinals(self.ranges(chosen).view(np.int64)).reshape(-1, 2, 1).transpose(1, 0, 2)
        count = max(4, more // len(starts))
        widths = ends.view(np.uint64) - starts.view(np.uint64)
        offsets = (widths * (np.arange(1, count) / count)).astype(np.uint64)
        inner = _ordinals((starts.view(np.uint64) + offsets).view(np.int64)).view(np.float64)
        return np.unique(np.concatenate([self.bounds, inner.ravel()]) + 0.0)

    def opened(self, chosen: Bools, scores: Floats, weights: Floats) -> Self:
        """With the chosen cells' own `scores` as points. `weights` is classes x scores."""
        order = np.argsort(scores)  # looking them up in order stays in the cache
        scores, weights = scores[order], weights[:, order]
        bounds = np.union1d(self.bounds, around(scores))
        kept, found = bounds.searchsorted(self.bounds[~chosen]), bounds.searchsorted(scores)
        totals = np.array([np.bincount(found, each, len(bounds)) for each in weights], dtype=np.float64)
        rows = np.bincount(found, minlength=len(bounds))
        totals[:, kept], rows[kept] = self.weights[:, ~chosen], self.rows[~chosen]
        return type(self)(bounds, totals, rows)


def count(bounds: Floats, scores: Floats, weights: Floats | None) -> tuple[Counts, Ints]:
    """The weight and the rows in each cell, of scores that are present. It may reorder `scores`."""
    if weights is None:  # sorting, and then looking the bounds up, is faster than looking each score up
        scores.sort()
        rows = np.diff(scores.searchsorted(bounds), append=len(scores))
        return rows, rows
    order = np.argsort(scores)
    rows = np.diff(scores[order].searchsorted(bounds), append=len(scores))
    return np.bincount(np.repeat(np.arange(len(bounds)), rows), weights[order], len(bounds)), rows


def compact(counts: Counts) -> Counts:
    """One part's counts in fewer bytes, as they may cross a network."""
    return counts if counts.dtype.kind == "f" else counts.astype(np.uint32)


def within(ranges: Floats, scores: Floats) -> Ints:
    """The positions of the scores in any of the `ranges`."""
    near = np.flatnonzero((scores >= ranges[0]) & (scores < ranges[-1]))
    return near.compress(ranges.searchsorted(scores[near], side="right") % 2 == 1)


_NEIGHBOURS = 3  # the crossing's threshold lies in the gap between real scores
_ROUNDING = 1e-15


def cells_to_refine(cells: Cells, costs: Costs, margin: bool) -> Bools:
    """The cells whose hidden scores could change an EER or a least cost.

    With `margin`, also those that are likely to be needed once the others are opened.
    """
    _, fpr, fnr = cells.curve().hull
    after = max(int(np.searchsorted(fnr - fpr, 0.0)), 1)
    # The hull's EER stands unless a point lies beyond the side that crosses the diagonal.
    side = fnr[after] - fnr[after - 1], fpr[after - 1] - fpr[after]
    lines = [(1, *side), (1, 1.0, 1.0), (len(cells.weights) - 1, costs.fpr_weight, costs.fnr_weight)]
    doubts = [_could_beat(cells, *line, margin=margin and not at) for at, line in enumerate(lines)]
    return np.logical_and(np.any([*doubts, _near_crossing(cells, margin)], axis=0), cells.hiding)


def _could_beat(cells: Cells, negatives: int, fpr_weight: float, fnr_weight: float, margin: bool) -> Bools:
    """Where a threshold inside a cell could give a lower weighted error than any bound does."""
    misses = fnr_weight * cells.weights[0] / cells.weights[0].sum()
    savings = fpr_weight * cells.weights[negatives] / cells.weights[negatives].sum()
    at_bounds = np.concatenate([[0.0], np.cumsum(misses - savings)])
    mixed = (misses > 0) & (savings > 0) & cells.hiding
    slack = 4 * np.minimum(misses, savings)[mixed].max(initial=0) if margin else 0.0
    return np.asarray(mixed & (at_bounds[:-1] - savings < at_bounds.min() + slack - _ROUNDING))


def _near_crossing(cells: Cells, margin: bool) -> Bools:
    filled = np.flatnonzero(cells.rows)
    positives, negatives = (each[filled] / each.sum() for each in cells.weights[:2])
    crossing = int(np.searchsorted(np.cumsum(positives + negatives), 1.0))
    reach = _NEIGHBOURS * (1 + margin)
    near = np.zeros(len(cells.bounds), dtype=np.bool_)
    near[filled[max(crossing - reach, 0) : crossing + reach + 1]] = True
    return near


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StreamedEvaluation(Evaluation):
    """Both EERs, the least costs and Cllr are exact. AUC and minCllr are within `tolerances`."""

    exact_cllr: float
    best_case: Evaluation

    @classmethod
    def of_cells(
        cls, cells: Cells, losses: Floats, costs: Costs, lower: bool, missing: float, sample: Trials | None
    ) -> Self:
        cllr = float((losses / cells.weights[:2].sum(axis=1)).sum() / math.log(4))
        priced = cells.curve(2) if len(cells.weights) > 2 else None
        return cls(
            cells.curve(),
            costs,
            lower,
            missing,
            priced,
            sample,
            exact_cllr=cllr,
            best_case=Evaluation(cells.best_case()),
        )

    @cached_property
    def cllr(self) -> float:
        return self.exact_cllr

    @property
    def tolerances(self) -> dict[str, float]:
        """How far each figure could be off, whatever the order of the scores within each cell."""
        return {
            name: abs(getattr(self.best_case, name) - getattr(self, name)) for name in ("auc", "min_cllr")
        }

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"tolerances": self.tolerances}


def count_by_stratum(score: Callable[[Trials], Floats], bounds: Floats, trials: Trials) -> Counts:
    """The weight of each stratum in each cell of a score that is never missing."""
    scores, strata, counts = score(trials), trials.strata, []
    for stratum in range(trials.strata_count):
        rows = np.flatnonzero(strata == stratum)
        counts.append(
            count(bounds, scores[rows], None if trials.weights is None else trials.weights[rows])[0]
        )
    return compact(np.array(counts))


def merged_trials(totals: Floats, scores: Floats, like: Trials, independent: bool) -> Trials:
    """A row for each filled entry of `totals`, which is strata x `scores`.

    With `independent`, the totals count independent trials. Otherwise they are only weights.
    """
    strata, cells = np.nonzero(totals > 0)
    weights = totals[strata, cells].astype(np.float64)
    return Trials(
        scores=scores[cells, None],
        detectors=("fused",),
        labels=strata == 0,
        weights=weights,
        counts=weights if independent else None,
        kinds=None if like.kinds is None else Codes(strata - 1, like.kinds.levels),
    )
