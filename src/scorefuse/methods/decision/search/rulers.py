"""A scale for each detector on which a step of one size means about the same everywhere."""

from typing import NamedTuple

import numpy as np

from scorefuse.base.arrays import Bools, Floats
from scorefuse.methods.decision.search.problem import FNR, Problem

REACH = 3.0  # a ruler ends this many spans outside the bulk of the scores
PILED = 0.3  # scores are piled up when their middle half is this narrow, a normal class having 1
EDGE = 1e-3  # keeps log-odds finite


class Ruler(NamedTuple):
    """Maps scores to marks with mean 0 and spread 1, in straight lines between knots."""

    low: float
    high: float
    knots: Floats  # from 0 at `low` to 1 at `high`
    marks: Floats
    graded: bool  # false for a detector that only votes
    missing: float

    def read(self, scores: Floats) -> Floats:
        """Each score's mark, or 0 where it is missing."""
        places = (np.clip(scores, self.low, self.high) - self.low) / (self.high - self.low or 1)
        return np.where(scores == self.missing, 0.0, np.interp(places, self.knots, self.marks))

    def moved(self, scores: Floats, steps: Floats) -> Floats:
        """Move the scores that are on the ruler by so many marks, but not off it."""
        if not self.graded:
            return scores
        places = np.interp(self.read(scores) + steps, self.marks, self.knots)
        on_ruler = (self.low <= scores) & (scores <= self.high)
        return np.where(on_ruler, (1 - places) * self.low + places * self.high, scores)


def rulers(rows: Problem, masses: Floats) -> list[Ruler]:
    """One for each detector, from rows that weigh `masses`."""
    missing = np.inf if rows.task.on_missing == "accept" else -np.inf
    labels, ranking = rows.effects[FNR] < 0, rows.ranking
    found = []
    for order, values in zip(ranking.order, ranking.values[:, 1:-1], strict=True):
        usable = (np.abs(values) < 1e300) & (masses[order] > 0)
        if usable.any():
            found.append(_ruler(values[usable], masses[order[usable]], labels[order[usable]], missing))
        else:
            found.append(Ruler(0.0, 0.0, np.zeros(1), np.zeros(1), False, missing))
    return found


def _ruler(ascending: Floats, masses: Floats, labels: Bools, missing: float) -> Ruler:
    """Straight, unless a class piles up, as probabilities do near 0 and 1. Then the pile is spread out."""
    low, high = _quantiles(ascending, masses, [0.1, 0.9])
    reach = REACH * (high - low) or np.inf
    low, high = max(low - reach, ascending[0]), min(high + reach, ascending[-1])
    places = ((np.clip(ascending, low, high) - low) / (high - low or 1)).round(12)
    firsts = np.flatnonzero(np.diff(places, prepend=-1))
    knots, shares = places[firsts], np.add.reduceat(masses, firsts) / masses.sum()
    marks, kept = knots, np.array([0, -1])
    if min(_evenness(places[side], masses[side]) for side in (labels, ~labels) if side.any()) < PILED:
        ranks = np.cumsum(shares) - shares / 2
        odds = (np.log((each + EDGE) / (1 - each + EDGE)) for each in (knots, ranks))
        marks, kept = np.sum([_standard(each, shares) for each in odds], axis=0), np.arange(len(knots))
    return Ruler(low, high, knots[kept], _standard(marks, shares)[kept], len(knots) > 2, missing)


def _evenness(ascending: Floats, masses: Floats) -> float:
    """The width of the middle half, against that of a normal distribution with the same spread."""
    low, high = _quantiles(_standard(ascending, masses / masses.sum()), masses, [0.25, 0.75])
    return float(high - low) / 1.35


def _quantiles(ascending: Floats, masses: Floats, shares: list[float]) -> Floats:
    running = np.cumsum(masses)
    return np.asarray(ascending[running.searchsorted(running[-1] * np.array(shares))])


def _standard(values: Floats, shares: Floats) -> Floats:
    centred = values - shares @ values
    return np.asarray(centred / (np.sqrt(shares @ centred**2) or 1))
