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

    def cheapest(self, good_enough: Callable[[Floats], bool]) -> Exits:
        """The exits of lowest mean price whose margins are good enough, or none at all."""
        never = np.full(len(self.prices) - 1, np.inf)
        best, (low, high) = Exits(never, never), _LOG_RATES
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            exits = self._balanced(np.exp(middle) * (self.prices.sum() or 1.0))
            if good_enough(self.margins(exits)):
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
    def _bins(self) -> Ints:
        """The farthest exit that each trial passes: those above, then those below. The last bin passes none."""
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
                chosen = size - 1 - saved[:-1].reshape(2, size)[:, ::-1].cumsum(axis=1).argmax(axis=1)
                exits.above[at], exits.below[at] = _DISTANCES[chosen]
                stops = np.append(np.arange(size) >= chosen[:, None], False)
                ahead = np.where(stops[self._bins[at]], answering[at], going_on)
        return exits
