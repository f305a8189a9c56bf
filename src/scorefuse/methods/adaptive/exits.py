"""Where each stage of a cascade stops, for a given order of detectors.

A trial pays for each detector that it runs, and `rate` times the cost of a wrong answer. Working back from
the last stage, the best place for each exit is then one running sum.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scorefuse.base.arrays import Bools, Floats, Ints

# How far from the threshold an exit may be, in units of log-likelihood ratio. Infinity never stops.
_DISTANCES = np.concatenate(([0.0], np.geomspace(0.05, 60, 126), [np.inf]))
_TAIL = 12  # the most extreme trials, whose spacing says how fast their class thins out
_LEAST_DECAY = 0.25
_PASSES = 2
_LOG_RATES = (-4.0, 24.0)
_BISECTIONS = 10


class Exits(NamedTuple):
    """For each stage before the last, the distances from the threshold at which it stops."""

    above: Floats
    below: Floats


@dataclass(frozen=True, eq=False)
class Course:
    """Some trials' way through one order of detectors."""

    leads: Floats  # stages x trials: the score minus the threshold
    present: Bools  # stages x trials: whether the stage's own detector gave a score
    prices: Floats  # of each stage
    shares: Floats  # each trial's share of the traffic
    gains: Floats  # what accepting each trial saves
    labels: Bools
    one_error: tuple[
        float, float
    ]  # what is counted for accepting one negative, and for rejecting one positive

    def cheapest(self, good_enough: Callable[[Floats, float], bool]) -> Exits:
        """The exits of lowest mean price whose margins and unseen cost are good enough, or none at all."""
        never = np.full(len(self.prices) - 1, np.inf)
        best, (low, high) = Exits(never, never), _LOG_RATES
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            exits = self._balanced(np.exp(middle) * (self.prices.sum() or 1.0))
            if good_enough(self.margins(exits), self._unseen_cost(exits)):
                best, high = min(exits, best, key=self.price), middle
            else:
                low = middle
        return best

    def margins(self, exits: Exits) -> Floats:
        """How far the threshold could rise with each trial still accepted."""
        margins: Floats = self.leads[-1]
        for at in reversed(range(len(exits.above))):
            held = np.clip(margins, self.leads[at] - exits.above[at], self.leads[at] + exits.below[at])
            margins = np.where(self.present[at], held, margins)
        return margins

    def reached(self, exits: Exits) -> Bools:
        """Stages x trials: whether the trial runs the stage."""
        early = self.leads[:-1]
        stops = self.present[:-1] & ((early >= exits.above[:, None]) | (early < -exits.below[:, None]))
        reached = np.ones(self.leads.shape, dtype=np.bool_)
        for at, stopped in enumerate(stops):
            reached[at + 1] = reached[at] & ~stopped
        return reached

    def price(self, exits: Exits) -> float:
        return float(self.prices @ (self.reached(exits) @ self.shares))

    @cached_property
    def _unseen(self) -> Floats:
        """Stages x (above, below) x distances: the cost of errors that are too rare for these trials to show.

        One more trial is as likely as any of these to be its class's most extreme. So each exit is charged
        one error, and less only as far as it lies beyond the trials that all the detectors together get
        right. Among those trials it is charged more, as it was placed to suit them.
        """
        costs = np.zeros((len(self.prices) - 1, 2, len(_DISTANCES)))
        right = (self.leads[-1] >= 0) == self.labels
        for cost, leads, present in zip(costs, self.leads, self.present, strict=False):
            for side, wrongness in enumerate((leads, -leads)):
                tail = np.sort(wrongness[right & present & (self.labels == side)])[-_TAIL:]
                extreme, decay = (tail[-1], tail.mean() - tail[0]) if len(tail) else (0.0, 1.0)
                beyond = np.maximum(_DISTANCES - extreme, 0) / max(decay, _LEAST_DECAY)
                passed = len(tail) - tail.searchsorted(_DISTANCES)
                cost[side] = self.one_error[side] * np.exp(-beyond) * np.sqrt(1 + passed)
        return costs

    def _unseen_cost(self, exits: Exits) -> float:
        chosen = _DISTANCES.searchsorted(np.column_stack(exits))
        costs = np.take_along_axis(self._unseen, chosen[:, :, None], axis=2).sum(axis=(1, 2))
        return float(costs @ self.reached(exits)[:-1].any(axis=1))

    @cached_property
    def _bins(self) -> Ints:
        """The farthest exit that each trial passes: those above, those below, and last none."""
        early, size = self.leads[:-1], len(_DISTANCES)
        bins = _DISTANCES.searchsorted(np.abs(early), side="right") - 1 + size * (early < 0)
        return np.where(self.present[:-1], bins, 2 * size)

    def _balanced(self, rate: float) -> Exits:
        """The exits that minimise price plus `rate` times cost."""
        size = len(_DISTANCES)
        answering = (self.leads >= 0) * (-rate * self.gains)
        exits = Exits(*np.full((2, len(self.prices) - 1), np.inf))
        for _ in range(_PASSES):
            reached, ahead = self.reached(exits), answering[-1]
            for at in reversed(range(len(exits.above))):
                going_on = ahead + self.prices[at + 1] * self.shares
                saved = np.bincount(self._bins[at], (going_on - answering[at]) * reached[at], 2 * size + 1)
                # Summed from the far end, so that of equally good exits the most careful comes first.
                merits = (
                    saved[:-1].reshape(2, size)[:, ::-1].cumsum(axis=1) - rate * self._unseen[at, :, ::-1]
                )
                chosen = size - 1 - merits.argmax(axis=1)
                exits.above[at], exits.below[at] = _DISTANCES[chosen]
                stops = np.append(np.arange(size) >= chosen[:, None], False)
                ahead = np.where(stops[self._bins[at]], answering[at], going_on)
        return exits
