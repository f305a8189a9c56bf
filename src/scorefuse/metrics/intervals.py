"""Confidence intervals for the rates and the costs of decisions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from scorefuse.base.arrays import Bools, Floats
from scorefuse.metrics.costs import Costs
from scorefuse.metrics.rates import RATES, check_prevalence, json_number, kind_rows
from scorefuse.metrics.shares import (
    Interval,
    Sample,
    Subjects,
    check_confidence,
    combined_margin,
    ratio_interval,
    weighted_sum,
)
from scorefuse.trials.table import Trials

# Half an unseen disagreement each way (Agresti and Min 2005), so that a few lucky trials are no clear win.
_UNSEEN_DISAGREEMENTS = 1


@dataclass(frozen=True)
class RateIntervals:
    """Two-sided intervals for the figures of `Rates`, under the same names."""

    fpr: Interval
    fnr: Interval
    fpr_by_kind: Mapping[str, Interval]
    precision: Interval
    npv: Interval
    accept: Interval
    lr_positive: Interval
    lr_negative: Interval
    confidence: float
    positive_subjects: int | None = None
    negative_subjects: int | None = None
    review: Interval | None = None

    @property
    def tpr(self) -> Interval:
        return self.fnr.complement

    def summary(self) -> dict[str, Any]:
        """The intervals, ready for strict JSON: an infinite end is None."""
        summary: dict[str, Any] = {name: [json_number(end) for end in getattr(self, name)] for name in RATES}
        if self.review is not None:
            summary["review"] = list(self.review)
        if self.fpr_by_kind:
            summary["fpr_by_kind"] = {kind: list(interval) for kind, interval in self.fpr_by_kind.items()}
        if self.positive_subjects is not None:
            summary["subjects"] = {"positives": self.positive_subjects, "negatives": self.negative_subjects}
        return summary | {"confidence": self.confidence}


def rate_intervals(
    trials: Trials,
    accepted: Bools | Floats,
    confidence: float = 0.95,
    *,
    prevalence: float | None = None,
    reviewed: Floats | None = None,
) -> RateIntervals:
    """Return intervals for the rates that `count_rates` gives, by subject if the trials have subjects."""
    check_confidence(confidence)
    check_prevalence(prevalence)
    if reviewed is not None:
        high, low, between = (
            rate_intervals(trials, each, confidence, prevalence=prevalence)
            for each in (accepted, accepted + reviewed, reviewed)
        )
        return replace(high, fnr=low.fnr, npv=low.npv, lr_negative=low.lr_negative, review=between.accept)
    subjects = None if trials.groups is None else Subjects.of(trials.groups)

    def share(values: Bools | Floats, among: Bools | Floats) -> Interval:
        return Sample.of(trials, among, subjects).share(values, confidence).interval

    classes = [Sample.of(trials, side, subjects) for side in (trials.labels, ~trials.labels)]
    tpr, fpr = (sample.share(accepted, confidence) for sample in classes)
    lr_positive, lr_negative = ratio_interval(tpr, fpr), ratio_interval(tpr.complement, fpr.complement)
    if prevalence is None:
        precision, npv = share(trials.labels, accepted), share(~trials.labels, np.subtract(1.0, accepted))
        accept = share(accepted, np.ones(len(trials), dtype=np.bool_))
    else:
        precision, npv = _posterior(lr_positive, prevalence), _posterior(lr_negative, prevalence).complement
        known = not math.isnan(tpr.value + fpr.value)
        accept = weighted_sum([tpr, fpr], [prevalence, 1 - prevalence]).interval if known else Interval(0, 1)
    return RateIntervals(
        fpr.interval,
        tpr.interval.complement,
        {kind: share(accepted, rows) for kind, rows in kind_rows(trials).items()},
        precision,
        npv,
        accept,
        lr_positive,
        lr_negative,
        confidence,
        classes[0].subject_count,
        classes[1].subject_count,
    )


def _posterior(ratios: Interval, prevalence: float) -> Interval:
    """The chance of being positive after evidence with these likelihood ratios."""
    return Interval(*(1 - 1 / (1 + ratio * prevalence / (1 - prevalence)) for ratio in ratios))


def cost_strata(trials: Trials, costs: Costs) -> list[tuple[Bools, float]]:
    """The rows behind each error rate of a cost, and that rate's factor. Positives come first."""
    weights = costs.remixed(trials).row_weights
    parts = list(kind_rows(trials).values()) if costs.kinds and trials.kinds is not None else [~trials.labels]
    totals = [float(weights @ rows) for rows in parts]
    shares = zip(parts, totals, strict=True)
    negatives = [(rows, costs.fpr_weight * total / sum(totals)) for rows, total in shares if total]
    return [(trials.labels, costs.fnr_weight), *(negatives or [(~trials.labels, costs.fpr_weight)])]


@dataclass(frozen=True, eq=False)
class PairedCosts:
    """The costs of several systems on the same trials, with their intervals."""

    costs: Floats
    intervals: tuple[Interval, ...]
    confidence: float
    _errors: Sequence[Floats] = field(repr=False)  # of each system on each trial
    _strata: Sequence[tuple[Sample, float]] = field(repr=False)

    def differences(self, reference: int) -> list[Interval]:
        """Intervals for each system's cost less that of system number `reference`."""
        return [self._difference(system, reference) for system in range(len(self.costs))]

    def _difference(self, system: int, reference: int) -> Interval:
        from scipy.special import ndtri

        if system == reference % len(self.costs):
            return Interval(0.0, 0.0)
        changes, parts, spreads = self._errors[system] - self._errors[reference], [], []
        for sample, factor in self._strata:
            if not len(sample.rows):
                return Interval(math.nan, math.nan)
            own = changes[sample.rows]
            variance, residuals = sample.variance(own)
            size = sample.effective_sizes(np.abs(own), self.confidence)[0][0]
            variance = variance * sample.widening(self.confidence) + _UNSEEN_DISAGREEMENTS / size**2
            parts.append(residuals)
            spreads.append(factor * math.sqrt(variance))
        margin = float(ndtri((1 + self.confidence) / 2)) * combined_margin(np.array(spreads), parts)
        centre = float(self.costs[system] - self.costs[reference])
        own_cost, other_cost = self.intervals[system], self.intervals[reference]
        return Interval(  # never beyond what the two costs' own intervals allow
            max(centre - margin, own_cost.low - other_cost.high),
            min(centre + margin, own_cost.high - other_cost.low),
        )


def paired_costs(
    trials: Trials,
    decisions: Sequence[Bools | Floats],
    costs: Costs,
    confidence: float = 0.95,
) -> PairedCosts:
    """Price each system's decisions. A cost's interval combines the intervals of its error rates.

    A decision may be real-valued, as in `count_rates`.
    """
    check_confidence(confidence)
    subjects = None if trials.groups is None else Subjects.of(trials.groups)
    strata = [(Sample.of(trials, rows, subjects), factor) for rows, factor in cost_strata(trials, costs)]
    errors = [np.where(trials.labels, 1.0 - accepted, accepted) for accepted in decisions]
    factors = [factor for _, factor in strata]
    priced = [
        weighted_sum([sample.share(wrong, confidence) for sample, _ in strata], factors) for wrong in errors
    ]
    # Rounding lets equal costs compare equal, whatever the order of their sums.
    values = np.round([each.value for each in priced], 13)
    return PairedCosts(values, tuple(each.interval for each in priced), confidence, errors, strata)
