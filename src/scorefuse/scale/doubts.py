"""Finds the cells whose hidden scores could still change an EER or a least cost."""

import numpy as np

from scorefuse.base.arrays import Bools
from scorefuse.metrics.costs import Costs
from scorefuse.scale.cells import Cells

_NEIGHBOURS = 3  # the crossing's threshold lies in the gap between real scores
_ROUNDING = 1e-15


def doubtful(cells: Cells, costs: Costs, margin: bool) -> Bools:
    """With `margin`, also those that opening the others is likely to bring into doubt."""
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
