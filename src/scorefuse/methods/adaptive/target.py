"""How much worse than parallel fusion a cascade may be."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.methods.method import Task
from scorefuse.metrics.calibration import posterior
from scorefuse.metrics.costs import Costs
from scorefuse.operating.requirement import Requirement
from scorefuse.operating.threshold import Cuts
from scorefuse.trials.table import Trials

_FARTHEST = 30.0  # thresholds beyond this log-likelihood ratio are all alike
_CAUTION = 2.0  # standard errors to keep clear of two limits
_TRUSTED_ERRORS = 100  # with this many errors to count, labels get three quarters of the weight


@dataclass(frozen=True, eq=False)
class Target:
    """The error target on some trials, given parallel fusion's log-likelihood ratio of each.

    A few counted errors say little about new trials, so each label is blended with parallel fusion's
    probability, to which every trial contributes. A limit on one rate acts as the costs that it implies.
    """

    trials: Trials
    parallel: Floats
    task: Task
    tolerance: float

    @cached_property
    def threshold(self) -> float:
        """Where parallel fusion decides."""
        if self.task.requirement is None:
            return self.task.costs.bayes_threshold
        cuts = Cuts(self.parallel, self.trials)
        gap, _ = _best_gap(cuts, self.task.requirement, self.task.costs)
        return min(max(cuts.gaps.threshold(gap), -_FARTHEST), _FARTHEST)

    @cached_property
    def _error_costs(self) -> tuple[float, float]:
        """The cost of accepting one negative, and of rejecting one positive."""
        costs = Costs(prior=1 / (1 + math.exp(min(max(self.threshold, -_FARTHEST), _FARTHEST))))
        return costs.fpr_weight / self.trials.negatives, costs.fnr_weight / self.trials.positives

    @property
    def one_error(self) -> tuple[float, float]:
        """What one more label on the wrong side would add: a negative accepted, and a positive rejected."""
        return self._trust * self._error_costs[0], self._trust * self._error_costs[1]

    @cached_property
    def gains(self) -> Floats:
        """What accepting each trial saves."""
        # A search will find some way to put a few of parallel fusion's errors right, and that is mostly luck.
        wrong = (self.parallel >= self.threshold) != self.trials.labels
        trust = np.where(wrong, 2 * self._trust - 1, self._trust)
        chance = self._chance + trust * (self.trials.labels - self._chance)
        return self.trials.counts * (chance * self._error_costs[1] - (1 - chance) * self._error_costs[0])

    def is_met(self, margins: Floats, unseen: float) -> bool:
        """Whether to accept these margins from 0 up, at a further cost of `unseen`, is good enough."""
        extra = self._parallel_gain - self.gains @ (margins >= 0) + unseen
        return bool(extra <= self._allowance) or self._has_room(margins)

    @cached_property
    def _chance(self) -> Floats:
        return posterior(self.parallel, self.trials)

    @cached_property
    def _parallel_gain(self) -> float:
        return float(self.gains @ (self.parallel >= self.threshold))

    def _errors(self, positive: Floats) -> Floats:
        """Parallel fusion's false positives and misses, given each trial's chance of being positive."""
        accepted, counts = self.parallel >= self.threshold, self.trials.counts
        return np.array([counts @ (accepted * (1 - positive)), counts @ (~accepted * positive)])

    @cached_property
    def _counted(self) -> Floats:
        return self._errors(self.trials.labels.astype(np.float64))

    @cached_property
    def _trust(self) -> float:
        return float(1 - 0.5 * _TRUSTED_ERRORS / (self._counted.min() + _TRUSTED_ERRORS))

    @cached_property
    def _allowance(self) -> float:
        """The tolerated share of parallel fusion's cost; under one limit, of that of the rate left free."""
        free = self.task.requirement and self.task.requirement.free_rate
        prices = np.multiply(self._error_costs, [free != "fnr", free != "fpr"])
        counted, expected = prices @ self._counted, prices @ self._errors(self._chance)
        # Training errors run low, the more so the fewer they are.
        optimism = prices.sum() + 2 * (1 - self._trust) * max(expected - counted, 0)
        return float(self.tolerance * (counted + optimism))

    def _has_room(self, margins: Floats) -> bool:
        """Whether limits on both rates are met with enough to spare that new trials should meet them too."""
        requirement, trials = self.task.requirement, self.trials
        if requirement is None or requirement.free_rate:
            return False
        allowed = min(trials.positives * requirement.most("fnr"), trials.negatives * requirement.most("fpr"))
        _, load = _best_gap(Cuts(margins, trials), requirement, self.task.costs)
        return load <= 1 - _CAUTION / math.sqrt(max(allowed, 1))


def _best_gap(cuts: Cuts, requirement: Requirement, costs: Costs) -> tuple[int, float]:
    """The gap that suits the requirement best, and the largest share of a limit that it uses."""
    loads = np.max([cuts.rates(limit) / max(limit.most, 1e-15) for limit in requirement.limits], axis=0)
    allowed = max(float(loads.min()), 1.0 if requirement.free_rate else 0.0)
    gap = cuts.best(loads <= allowed, requirement, costs)
    return gap, float(loads[gap])
