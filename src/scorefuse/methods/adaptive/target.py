"""How much worse than parallel fusion a cascade may be."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.methods.method import Task
from scorefuse.metrics.costs import Costs
from scorefuse.operating.requirement import Limit
from scorefuse.operating.threshold import Cuts
from scorefuse.trials.table import Trials

_FARTHEST = 30.0  # thresholds beyond this log-likelihood ratio are all alike
_CAUTION = 2.0  # standard errors to keep clear of two limits


@dataclass(frozen=True, eq=False)
class Target:
    """The error target on some trials, given parallel fusion's log-likelihood ratio of each.

    A few counted errors say little about new trials. So a cascade is also held to the errors that parallel
    fusion's own probabilities expect, to which every trial contributes.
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
        return min(max(cuts.gaps.threshold(self._best_gap(cuts)[0]), -_FARTHEST), _FARTHEST)

    @cached_property
    def gains(self) -> Floats:
        """What accepting each trial saves, half by its label and half by its probability."""
        return (self._counted[0] - self._counted[1] + self._expected[0] - self._expected[1]) / 2

    def is_met(self, margins: Floats) -> bool:
        """Whether accepting the margins of 0 or more, or of some other value under limits, is good enough."""
        if self._has_room(margins):
            return True
        extra = self._loss(self._expected, margins) - self._loss(self._expected, self._leads)
        return (
            extra <= self.tolerance * self._expected_base
            and self._counted_loss(margins) <= self._counted_allowance
        )

    @cached_property
    def _leads(self) -> Floats:
        return self.parallel - self.threshold

    @cached_property
    def _costs(self) -> Costs:
        """Costs whose cheapest threshold is `threshold`."""
        return Costs(prior=1 / (1 + math.exp(self.threshold)))

    def _stakes(self, positive: Floats) -> tuple[Floats, Floats]:
        """What rejecting and what accepting each trial costs, given its chance of being positive."""
        trials, costs = self.trials, self._costs
        return (
            trials.counts * positive * (costs.fnr_weight / trials.positives),
            trials.counts * (1 - positive) * (costs.fpr_weight / trials.negatives),
        )

    @cached_property
    def _counted(self) -> tuple[Floats, Floats]:
        return self._stakes(self.trials.labels.astype(np.float64))

    @cached_property
    def _expected(self) -> tuple[Floats, Floats]:
        log_odds = self.parallel + math.log(self.trials.positives / self.trials.negatives)
        return self._stakes(np.exp(-np.logaddexp(0, -log_odds)))

    @staticmethod
    def _loss(stakes: tuple[Floats, Floats], margins: Floats) -> float:
        return float(np.where(margins >= 0, stakes[1], stakes[0]).sum())

    @cached_property
    def _free_rate(self) -> str | None:
        return self.task.requirement and self.task.requirement.free_rate

    @cached_property
    def _expected_base(self) -> float:
        """Parallel fusion's expected cost; under one limit, only that of the rate left free."""
        misses, false = self._expected
        kept = misses * (self._free_rate != "fpr"), false * (self._free_rate != "fnr")
        return self._loss(kept, self._leads)

    @cached_property
    def _counted_allowance(self) -> float:
        loss = self._counted_loss(self._leads)
        return loss + self.tolerance * max(loss, self._expected_base)

    def _counted_loss(self, margins: Floats) -> float:
        if self._free_rate is None:
            return self._loss(self._counted, margins)
        cuts = Cuts(margins, self.trials)
        gap = self._best_gap(cuts)[0]
        if self._free_rate == "fpr":
            return self._costs.of(float(cuts.rates(Limit("fpr", 1.0))[gap]), 0.0)
        return self._costs.of(0.0, float(cuts.rates(Limit("fnr", 1.0))[gap]))

    def _has_room(self, margins: Floats) -> bool:
        """Whether limits on both rates are met with enough to spare that new trials should meet them too."""
        requirement = self.task.requirement
        if requirement is None or self._free_rate:
            return False
        sizes = (
            self.trials.positives * requirement.most("fnr"),
            self.trials.negatives * requirement.most("fpr"),
        )
        return self._best_gap(Cuts(margins, self.trials))[1] <= 1 - _CAUTION / math.sqrt(max(min(sizes), 1))

    def _best_gap(self, cuts: Cuts) -> tuple[int, float]:
        """The gap that suits the requirement best, and the largest share of a limit that it uses."""
        requirement = self.task.requirement
        assert requirement is not None
        loads = np.max([cuts.rates(limit) / max(limit.most, 1e-15) for limit in requirement.limits], axis=0)
        allowed = loads <= max(loads.min(), 1.0 if self._free_rate else 0.0)
        gap = cuts.best(allowed, requirement, self.task.costs)
        return gap, float(loads[gap])
