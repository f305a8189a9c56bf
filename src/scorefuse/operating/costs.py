"""What each error costs."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Literal

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.base.errors import InputError
from scorefuse.trials.table import Trials


@dataclass(frozen=True)
class Costs:
    """The cost `2 * ((1 - prior) * cost_fp * FPR + prior * cost_fn * FNR)`."""

    cost_fp: float = 1.0
    cost_fn: float = 1.0
    prior: float = 0.5

    def __post_init__(self) -> None:
        for name, cost in (("cost_fp", self.cost_fp), ("cost_fn", self.cost_fn)):
            if not isinstance(cost, Real) or not 0 <= cost < math.inf:
                raise InputError(f"{name} must be a finite number, 0 or more, not {cost!r}")
        if not self.cost_fp + self.cost_fn:
            raise InputError("cost_fp and cost_fn cannot both be 0")
        if not isinstance(self.prior, Real) or not 0 < self.prior < 1:
            raise InputError(f"prior must lie between 0 and 1, or be 'data', not {self.prior!r}")

    @classmethod
    def stated(
        cls, trials: Trials, cost_fp: float, cost_fn: float, prior: float | Literal["data"] | None
    ) -> "Costs":
        """Settle a user's options. Unequal costs need a prior: a guess would be wrong for rare positives."""
        share = trials.positives / (trials.positives + trials.negatives)
        costs = cls(cost_fp, cost_fn, 0.5 if prior is None else share if prior == "data" else prior)
        if prior is None and cost_fp != cost_fn:
            raise InputError(
                "unequal costs need a prior: give 0.5 (--prior 0.5) to weigh the two error rates by their "
                f"costs alone, or 'data' (--prior data) for this table's share of positives, {share:.3g}"
            )
        return costs

    @property
    def fpr_weight(self) -> float:
        return 2 * (1 - self.prior) * self.cost_fp

    @property
    def fnr_weight(self) -> float:
        return 2 * self.prior * self.cost_fn

    @property
    def constant(self) -> float:
        """The cost of always giving the cheaper answer."""
        return min(self.fpr_weight, self.fnr_weight)

    @property
    def effective_prior(self) -> float:
        """The prior that gives the same decisions at equal costs, kept off 0 and 1."""
        return min(max(self.fnr_weight / (self.fnr_weight + self.fpr_weight), 1e-15), 1 - 1e-15)

    @property
    def bayes_threshold(self) -> float:
        """The log-likelihood ratio from which accepting is the cheaper answer."""
        return math.log((1 - self.effective_prior) / self.effective_prior)

    def of(self, fpr: float, fnr: float) -> float:
        return self.fpr_weight * fpr + self.fnr_weight * fnr

    def gains(self, trials: Trials) -> Floats:
        """What accepting each trial saves. The cost is `fnr_weight` minus the accepted trials' gains."""
        each = np.where(trials.labels, self.fnr_weight / trials.positives, -self.fpr_weight / trials.negatives)
        return each if trials.weights is None else each * trials.weights
