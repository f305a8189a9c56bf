"""Moves thresholds to short decimals in the middle of the room that they have."""

import sys

import numpy as np
from numpy.typing import NDArray

from scorefuse.base.arrays import Floats
from scorefuse.methods.decision.search.problem import Problem, Solution
from scorefuse.metrics.gaps import inside_gap


def centred(problem: Problem, rule: Solution, tolerance: float = 0.0) -> Solution:
    """Put each threshold as far as it can be from the rows that it decides.

    No decision on these rows changes, unless a `tolerance` lets the objective rise that much per detector.
    """
    thresholds = np.maximum(rule.thresholds, -sys.float_info.max)
    places = problem.patterns(rule)
    for position, (column, step) in enumerate(zip(rule.columns, rule.steps.tolist(), strict=True)):
        scores = problem.scores[column]
        places -= (scores >= thresholds[position]) * np.uint16(step)
        swings = rule.table[step:].view(np.int8) - rule.table[:-step]  # what a yes vote does to the answer
        order, values = problem.ranking.order[column], problem.ranking.values[column]
        cut = int(values.searchsorted(thresholds[position])) - 1
        ends = []
        for rows, sign in ((order[:cut][::-1], -1), (order[cut:], 1)):
            passed = _room(rows, places, swings * sign, problem.gains if tolerance else None, tolerance)
            ends.append(values[cut + max(sign, 0) + sign * passed])
        if np.isinf(ends).any():  # nothing to keep away from on one side
            ends = [values[cut], values[cut + 1]]
        thresholds[position] = _clear_of(values, inside_gap(*ends))
        places += (scores >= thresholds[position]) * np.uint16(step)
    return rule._replace(thresholds=thresholds)


def _room(
    rows: NDArray[np.uint32],
    places: NDArray[np.uint16],
    swings: NDArray[np.int8],
    gains: Floats | None,
    most: float,
) -> int:
    """How many of the rows a threshold can pass, in order, before it loses more than `most`."""
    count = 64
    while True:
        swung = swings.take(places.take(rows[:count]))
        stops = swung != 0 if gains is None else np.cumsum(swung * gains.take(rows[:count])) > most
        if stops.any() or count >= len(rows):
            return int(stops.argmax()) if stops.any() else len(rows)
        count *= 16


def in_gaps(problem: Problem, rule: Solution) -> Solution:
    """Put each threshold between its two neighbouring scores."""
    each = zip(rule.columns, np.maximum(rule.thresholds, -sys.float_info.max), strict=True)
    thresholds = [_in_gap(problem.ranking.values[column], threshold) for column, threshold in each]
    return rule._replace(thresholds=np.array(thresholds))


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


def _in_gap(values: Floats, threshold: float) -> float:
    above = values.searchsorted(threshold)
    return inside_gap(values[above - 1], values[above])


def _clear_of(values: Floats, threshold: float) -> float:
    return _in_gap(values, threshold) if values[values.searchsorted(threshold)] == threshold else threshold
