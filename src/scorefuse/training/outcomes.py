"""What a model does on labelled trials, counted."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from scorefuse.base.arrays import Bools, Floats, Ints
from scorefuse.io.dataset import Dataset
from scorefuse.metrics.costs import Costs
from scorefuse.metrics.identification import Identification
from scorefuse.metrics.rates import Rates, count_rates
from scorefuse.metrics.score_counts import merged_trials
from scorefuse.model.model import Model
from scorefuse.policy.decision import ACCEPT, REJECT, REVIEW
from scorefuse.policy.requirement import Limit
from scorefuse.training.calls import calls_of
from scorefuse.trials.table import Trials, one_weight_per_access, without_zero_weights

if TYPE_CHECKING:
    from scorefuse.metrics.intervals import RateIntervals

# Where figures come from: trials given for a frozen model, trials held back for its certificate, its own
# trials less their optimism, or its own trials as they are.
Basis = Literal["given", "held-back", "cross-validated", "training"]


@dataclass(frozen=True, eq=False)
class Outcome:
    """One decision for each of `trials`, with the model's own scores of them."""

    trials: Trials
    accepted: Floats  # 1 or 0; where cross-validated, corrected, so that only sums have a meaning
    score: Floats
    llr: Floats
    usable: Bools
    costs: Costs
    source: str  # completes "measured on ..."
    basis: Basis = "given"
    totals: "Outcome | None" = None  # of a stream: all its trials, merged into rows, where these are a sample
    out_of_fold: "Callable[[], Outcome] | None" = None  # what each fold's model does on its test part
    of_queries: Callable[[], Identification] | None = None  # where cross-validated: the corrected figures
    reviewed: Floats | None = None  # like `accepted`, if there are three outcomes
    prevalence: float | None = None  # at which precision and volumes hold, if not that of the trials
    calls: Mapping[str, Bools] | None = None  # the trials that run each detector, if there is a budget

    @property
    def outcomes(self) -> Floats:
        """The codes of `policy.decision`, if no correction has been made."""
        return ACCEPT * self.accepted + (0 if self.reviewed is None else REVIEW * self.reviewed)

    @property
    def is_plain(self) -> bool:
        """Whether FPR and FNR alone give the cost."""
        return self.reviewed is None and self.costs.mean_amount is None

    def with_outcomes(self, outcomes: Floats | Ints) -> "Outcome":
        accepted, reviewed = ((outcomes == code).astype(np.float64) for code in (ACCEPT, REVIEW))
        return replace(self, accepted=accepted, reviewed=None if self.reviewed is None else reviewed)

    @cached_property
    def identification(self) -> Identification | None:
        """Rank-k rates, FPIR and FNIR, if the trials are candidates of queries."""
        if self.trials.roles.query is None:
            return None
        if self.of_queries:
            return self.of_queries()
        return Identification.of(self.trials, np.where(self.usable, self.score, -np.inf), self.accepted > 0)

    @cached_property
    def by_query(self) -> "Outcome":
        """One trial for each query, so that its FPR and FNR are the FPIR and FNIR."""
        found = self.identification
        assert found is not None
        queries, answered = found.queries, found.successes[-1]
        if self.basis != "cross-validated":  # a tie for first place is no right answer
            answered = np.floor(answered)
        leaders = queries.scores[:, 0]
        return Outcome(
            queries, answered, leaders, leaders, np.isfinite(leaders), self.costs, self.source, self.basis
        )

    @cached_property
    def rates(self) -> Rates:
        of = self.totals or self
        return count_rates(of.trials, of.accepted, prevalence=self.prevalence, reviewed=of.reviewed)

    def counted(self, limit: Limit) -> tuple[float, float]:
        """The ratio that `limit` concerns, and the trials that it is over: none, if they lack its kind."""
        if limit.rate == "calls" and self.calls:
            share = np.average(self.calls[str(limit.kind)], weights=limit.weighted(self.trials).row_weights)
            return float(share), float(self.trials.row_weights.sum())
        of = self.totals if self.totals and self.trials.told_by_strata else self
        of = self.by_query if limit.of_queries else of
        reviewed = np.zeros(len(of.trials)) if of.reviewed is None else of.reviewed
        shares = {ACCEPT: of.accepted, REVIEW: reviewed, REJECT: 1 - of.accepted - reviewed}
        if not limit.concerns(of.trials):
            return 0.0, 0.0
        events = (
            np.array(limit.events(of.trials, np.full(len(reviewed), code))) * shares[code] for code in shares
        )
        base, wrong = np.sum(list(events), axis=0)
        weights = limit.weighted(of.trials).row_weights
        return min(max(float(weights @ wrong / (weights @ base or 1)), 0.0), 1.0), float(
            of.trials.row_weights @ base
        )

    @property
    def cost(self) -> float:
        of = self.totals if self.totals and self.costs.mean_amount is None else self
        trials, decisions, costs = self.costs.as_two_outcomes(of.trials, of.accepted, of.reviewed)
        return costs.of_rates(self.rates if self.is_plain else count_rates(trials, decisions))

    @property
    def unusable(self) -> int:
        """The trials with no usable score."""
        return self.totals.unusable if self.totals else round(self.trials.row_weights[~self.usable].sum())

    @property
    def evidence(self) -> "Outcome":
        """The rows to test and to take intervals on. Subjects and weights need real rows, not counts."""
        return self.totals if self.totals and self.totals.trials.counts is not None else self

    @property
    def unseen(self) -> "Outcome":
        """The outcome to draw curves from: one whose scores do not flatter the model, if there is one."""
        return self.out_of_fold() if self.out_of_fold else self

    @cached_property
    def intervals(self) -> "RateIntervals":
        from scorefuse.metrics.intervals import rate_intervals

        of = self.evidence
        return rate_intervals(of.trials, of.accepted, prevalence=self.prevalence, reviewed=of.reviewed)

    @cached_property
    def cost_interval(self) -> tuple[float, float]:
        from scorefuse.metrics.intervals import paired_costs

        of = self.evidence
        trials, decisions, costs = self.costs.as_two_outcomes(of.trials, of.accepted, of.reviewed)
        return paired_costs(trials, [decisions], costs).intervals[0]

    def summary(self) -> dict[str, Any]:
        """The figures and their 95% intervals, ready for strict JSON."""
        intervals = self.intervals.summary() | {"cost": list(self.cost_interval)}
        figures = {"cost": self.cost, "unusable": self.unusable, "source": self.source}
        figures |= {"identification": self.identification.summary()} if self.identification else {}
        return self.rates.summary() | figures | {"prior": self.costs.prior, "intervals": intervals}


def outcome_of(
    model: Model, trials: Trials, source: str = "these trials", n_jobs: int | None = None
) -> Outcome:
    """Decide `trials` with a frozen model. An access counts once."""
    trials = one_weight_per_access(trials)
    outputs = model.run(trials, ("outcome", "score", "llr", "usable"), n_jobs)
    if trials.weights is not None:
        outputs = outputs[trials.weights > 0]
    outcomes, score, llr, usable = outputs.T
    own = Outcome(without_zero_weights(trials), outcomes, score, llr, usable > 0, model.costs, source)
    reviewed, prevalence = (
        None if model.policy.review is None else outcomes,
        model.requirement.prevalence if model.requirement else None,
    )
    calls = calls_of(model, trials) if model.requirement and model.requirement.budgets else None
    return replace(own, reviewed=reviewed, prevalence=prevalence, calls=calls).with_outcomes(outcomes)


def counted_outcome(
    model: Model, dataset: Dataset, source: str, n_jobs: int | None = None, totals: Floats | None = None
) -> Outcome:
    """Decide every trial of a dataset. For a stream, `totals` may bring `tally_decisions` ready made."""
    outcome = outcome_of(model, dataset.trials, source, n_jobs)
    if not dataset.streamed:
        return outcome
    totals = dataset.count(partial(_decide_part, model), model.needed_detectors) if totals is None else totals
    return replace(outcome, totals=merged_outcome(outcome, totals, dataset.independent))


def tally_decisions(trials: Trials, outcomes: Floats | Ints, usable: Bools) -> Floats:
    """Strata x the six pairs of (outcome, usable)."""
    cells = 6 * trials.strata + 2 * outcomes.astype(np.int64) + usable
    return np.bincount(cells, trials.weights, 6 * trials.strata_count).reshape(-1, 6).astype(np.float64)


def _decide_part(model: Model, trials: Trials) -> Floats:
    outcomes, usable = model.run(trials, ("outcome", "usable"), n_jobs=1).T
    return tally_decisions(trials, outcomes, usable > 0)


def merged_outcome(like: Outcome, totals: Floats, independent: bool) -> Outcome:
    """The outcome of a whole stream, from its `tally_decisions`."""
    trials = merged_trials(totals, np.arange(6.0), like.trials, independent)
    outcomes, usable = np.divmod(trials.scores[:, 0], 2)
    merged = replace(like, trials=trials, score=outcomes, llr=outcomes, usable=usable > 0, totals=None)
    return merged.with_outcomes(outcomes)
