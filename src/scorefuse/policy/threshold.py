"""Where to put a threshold. A score of -inf is always rejected, and one of +inf always accepted."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from scorefuse.base.arrays import Bools, Floats, Ints
from scorefuse.base.errors import InputError, RequirementError
from scorefuse.metrics.costs import Costs
from scorefuse.metrics.curve import ALWAYS, NEVER, Tally, inside_gap
from scorefuse.policy.decision import ACCEPT, REJECT
from scorefuse.policy.requirement import Limit, Requirement
from scorefuse.trials.table import Trials

_ROUNDING = 2.0**-46  # a narrower gap, relative to its scores, may come from the order of a sum


@dataclass(frozen=True, eq=False)
class Gaps:
    """The real gaps between scores in ascending order, from below them all to above them all."""

    lows: Floats
    highs: Floats
    below: Ints  # how many of the scores each has under it

    @classmethod
    def between(cls, ascending: Floats) -> Self:
        start, stop = ascending.searchsorted(ALWAYS, side="right"), ascending.searchsorted(NEVER)
        if not len(scores := ascending[start:stop]):
            return cls(np.array([ALWAYS]), np.array([NEVER]), np.array([stop]))
        sizes = np.abs(scores)
        rounding = _ROUNDING * np.maximum(sizes[1:], sizes[:-1])
        if scores[0] < 0 < scores[-1]:  # terms of typical size may have cancelled to almost nothing
            typical = max(sizes[len(sizes) // 4], sizes[3 * len(sizes) // 4])
            np.maximum(rounding, _ROUNDING / 16 * min(typical, -scores[0], scores[-1]), out=rounding)
        real = np.flatnonzero(np.diff(scores) > rounding)
        lows = np.concatenate(([ALWAYS], scores[real], scores[-1:]))
        below = np.concatenate(([start], real + (start + 1), [stop]))
        return cls(lows, np.append(ascending[below[:-1]], NEVER), below)

    def threshold(self, gap: int, start: float = 0.0, stop: float = 1.0) -> float:
        """A threshold in one gap, or in the part of it from share `start` to share `stop`."""
        low, high = float(self.lows[gap]), float(self.highs[gap])
        if high == NEVER or low == ALWAYS:
            return NEVER if high == NEVER else ALWAYS
        width = high - low
        threshold = inside_gap(low + start * width, high - (1 - stop) * width)
        return max(threshold, math.nextafter(low, math.inf))

    def best(self, merits: Floats, tolerance: float = 0.0) -> int:
        """The gap of most merit. Of equals, the middle one, and a constant answer only as a last resort."""
        tied = np.flatnonzero(merits >= merits.max() - tolerance)
        inner = tied[(tied > 0) & (tied < len(merits) - 1)]
        tied = inner if len(inner) else tied
        return int(tied[len(tied) // 2])


def cheapest_threshold(scores: Floats, gains: Floats) -> float:
    """Return the threshold that maximises the summed gain of the accepted trials."""
    tally = Tally.of(scores, gains, ~np.isnan(scores))
    gaps = Gaps.between(tally.scores)
    return gaps.threshold(gaps.best(-tally.first(gaps.below), 1e-13 * float(np.abs(gains).sum())))


def limited_rows(trials: Trials, limit: Limit) -> Bools:
    """The trials that a limit's base is made of if none errs: for precision, the positives."""
    rows = limit.rows(trials)
    return rows & (trials.labels != limit.ratio.label) if limit.ratio.among == "outcome" else rows


def measured(limit: Limit, trials: Trials, outcomes: Ints) -> float:
    """The ratio that `limit` concerns, in these trials."""
    weights = limit.weighted(trials).row_weights
    base, wrong = limit.events(trials, outcomes)
    return float(weights @ wrong / (weights @ base or 1))


class Cuts:
    """Every threshold that one score per trial offers."""

    def __init__(self, scores: Floats, trials: Trials) -> None:
        self.scores = np.where(np.isnan(scores), -np.inf, scores)
        self.trials = trials
        self.gaps = Gaps.between(np.sort(self.scores[trials.row_weights > 0]))

    def outcomes(self, gap: int) -> Ints:
        return np.where(self.scores >= self.gaps.highs[gap], ACCEPT, REJECT)

    def totals(self, limit: Limit, rows: Bools, weights: Floats | None) -> tuple[Floats, float]:
        """The weight of the `rows` that have the limit's outcome at each gap, and of them all."""
        tally = Tally.of(self.scores, weights, rows)
        rejected = tally.below(self.gaps.highs)
        return rejected if limit.ratio.like == "fnr" else tally.total - rejected, tally.total

    def rates(self, limit: Limit) -> Floats:
        """The ratio that `limit` concerns, at each gap. Over no trials it is 0."""
        ratio, rows, weights = limit.ratio, limit.rows(self.trials), limit.weighted(self.trials).weights
        if ratio.like is None:
            raise InputError(f"no threshold can set {limit}")
        events, total = self.totals(limit, rows, weights)
        if ratio.among != "outcome":
            return events / (total or 1)
        errors, _ = self.totals(limit, rows & (self.trials.labels == ratio.label), weights)
        return np.asarray(errors / np.where(events > 0, events, np.inf))

    def best(self, allowed: Bools, requirement: Requirement, costs: Costs) -> int:
        """The allowed gap with the least free rate, or with the least cost if both rates are limited."""
        if requirement.free_rate:
            free = self.rates(Limit(requirement.free_rate, 1.0))
            tied = np.flatnonzero(allowed & (free == free[allowed].min()))
            return int(tied[0 if requirement.free_rate == "fpr" else -1])
        gains = costs.gains(self.trials)
        lost = Tally.of(self.scores, gains, np.ones(len(gains), np.bool_)).below(self.gaps.highs)
        return self.gaps.best(np.where(allowed, -lost, -np.inf), 1e-13 * float(np.abs(gains).sum()))


def threshold_meeting(scores: Floats, trials: Trials, requirement: Requirement, costs: Costs) -> float:
    """Return the best threshold that meets every limit on these very trials.

    Raises
    ------
    RequirementError
        If none does. The message gives the best rates that can be reached.
    """
    cuts = Cuts(scores, trials)
    rates = {limit: cuts.rates(limit) for limit in requirement.limits}
    met = {limit: rates[limit] <= limit.most * (1 + 1e-14) for limit in rates}
    allowed = np.logical_and.reduce(list(met.values()))
    if allowed.any():
        return cuts.gaps.threshold(cuts.best(allowed, requirement, costs))
    offers = []
    for limit in rates:
        others = np.logical_and.reduce([np.ones_like(allowed), *(met[each] for each in met if each != limit)])
        if others.any():
            offers.append(requirement.loosened(limit, float(rates[limit][others].min())))
    nearest = f"; the best within reach is {', or '.join(map(str, offers))}" if offers else ""
    raise RequirementError(f"no threshold gives {requirement} on these trials{nearest}")
