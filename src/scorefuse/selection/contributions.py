"""What each detector adds to the fusion, measured on held-out trials."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from scorefuse.base.arrays import Floats
from scorefuse.base.errors import InputError
from scorefuse.base.signatures import forwards_to
from scorefuse.base.words import listed
from scorefuse.io.dataset import Dataset
from scorefuse.methods.method import Task
from scorefuse.methods.registry import name_of
from scorefuse.metrics.costs import Costs
from scorefuse.metrics.intervals import PairedCosts, paired_costs
from scorefuse.model.model import Model
from scorefuse.selection.compare import Benchmark, Measured
from scorefuse.training.config import FitConfig, stated
from scorefuse.training.outcomes import Outcome
from scorefuse.training.pipeline import TrainingData
from scorefuse.trials.splits import subsample
from scorefuse.trials.table import Trials

MAX_DETECTORS = 64  # each takes a refit
_FOLDS = 3  # few, as each detector takes a cross-validation of its own
_PER_CLASS = 20_000  # rows, beyond which a loss too small to see is too small to matter
_WITHHELD_PER_CLASS = 5000  # rows for the report, which must not keep its reader waiting
_AS_WELL = 0.05  # of the cost: a loss that nobody would keep a detector for
_REDUNDANT = 0.9  # rank correlation within the classes


@dataclass(frozen=True, eq=False)
class Contributions:
    """What each detector adds.

    Attributes
    ----------
    table
        A row per detector, most useful first: the `cost_without` it, and the `loss` that this is over the
        cost with all, with a 95% interval (`loss_low`, `loss_high`).
    cost
        The cost with all detectors.
    redundant
        Pairs that rank the trials of each class almost alike, with their correlation.
    smallest
        The fewest detectors that the trials show to do as well as all, to within 5% of the cost. It is all of
        them if no smaller set is shown to, and None for a frozen model.
    method
        How a detector was left out, in words.
    """

    table: pl.DataFrame
    cost: float
    redundant: tuple[tuple[str, str, float], ...]
    smallest: tuple[str, ...] | None
    method: str

    def summary(self) -> dict[str, Any]:
        return vars(self) | {"table": self.table.to_dicts()}

    def findings(self) -> list[str]:
        """The redundant pairs and the smallest set, as sentences."""
        lines = [
            f"{a!r} and {b!r} are redundant (rank correlation {r:.2f})." for a, b, r in self.redundant[:10]
        ]
        if self.smallest is not None and len(self.smallest) < len(self.table):
            lines.append(
                f"{len(self.smallest)} of {len(self.table)} would do as well, to within {_AS_WELL:.0%} "
                f"of the cost: {listed(self.smallest, most=MAX_DETECTORS)}."
            )
        elif self.smallest is not None:
            lines.append("These trials do not show that a smaller set of detectors would do as well.")
        return lines

    def __str__(self) -> str:
        return "\n".join([str(self.table), *self.findings()])


@forwards_to(stated)
def contributions(
    X: Any, y: Any, groups: Any = None, *, confidence: float | None = None, **options: Any
) -> Contributions:
    """Refit without each detector, and find redundant pairs and the smallest set that does as well.

    It takes the data of `FusionClassifier.fit` and the parameters of `FusionClassifier`. By default the fits
    aim at a requirement without certifying it.

    Examples
    --------
    >>> sf.contributions(X, y, method="logistic").table["detector"][0]
    'face'
    """
    trials, config = stated(X, y, groups, confidence=confidence, **options)
    check_width(trials)
    return by_refitting(TrainingData.of(Dataset(trials), config), config)


def check_width(trials: Trials) -> None:
    if not 2 <= len(trials.detectors) <= MAX_DETECTORS:
        raise InputError(f"contributions take 2 to {MAX_DETECTORS} detectors, not {len(trials.detectors)}")


def by_refitting(
    data: TrainingData, config: FitConfig, fused: Measured | None = None, single: Measured | None = None
) -> Contributions:
    """`fused` and `single` are the model at hand and the best single detector, if they have been measured."""
    config.check_plain()
    sample = Dataset(subsample(data.fitting.trials, _PER_CLASS, reweight=False))
    benchmark = Benchmark.of(data._replace(fitting=sample), folds=_FOLDS, repeats=1)
    trials, costs, limits = benchmark.trials, config.task.costs, config.task.requirement
    constant = np.full(len(trials), float(limits is not None and limits.free_rate == "fpr"))
    failures: list[str] = []

    def decisions(sets: Sequence[Sequence[int]]) -> list[Floats]:
        names = (tuple(trials.detectors[column] for column in sorted(columns)) for columns in sets)
        records = benchmark.records(replace(config, detectors=each) for each in names)
        failures.extend(each for each in records if isinstance(each, str))
        return [constant if isinstance(each, str) else each.accepted.astype(np.float64) for each in records]

    everything = range(len(trials.detectors))
    [full] = decisions([everything])
    if failures:
        raise InputError(f"contributions need a fit on all the detectors, which failed: {failures[0]}")
    without = decisions(list(combinations(everything, len(everything) - 1)))
    paired, ranks = paired_costs(trials, [full, *reversed(without)], costs), _ranks(trials)
    order = _forward_order(ranks, trials, paired.costs[1:] - paired.costs[0])
    known = _known_to_do(fused, single) if fused else trials.detectors
    order = [column for column in order if trials.detectors[column] in known]
    # Whether one detector will do is for the verdict's own figures to say, where there are any.
    fewest, enough = int(single is not None), len(order)
    while enough - fewest > 1:
        size = (fewest + enough) // 2
        as_well = _as_well(trials, [full, *decisions([order[:size]])], config.task)
        fewest, enough = (fewest, size) if as_well else (size, enough)
    smallest = tuple(trials.detectors[column] for column in sorted(order[:enough]))
    how = f"{name_of(config.method)} refitted without it"
    if failures:
        answer = "accepting" if constant.all() else "rejecting"
        how += f"; a set that could not be fitted counts as {answer} every trial ({failures[0]})"
    return _result(trials, paired, fused.outcome.cost if fused else paired.costs[0], ranks, smallest, how)


def _known_to_do(fused: Measured, single: Measured | None) -> tuple[str, ...]:
    """The detectors that the model reads, or the single one if that does as well."""
    model, outcome = fused.trained.model, fused.outcome
    if single is not None and outcome.basis != "training":
        pair = [outcome.accepted, single.outcome.accepted]
        if _as_well(outcome.trials, pair, fused.trained.config.task):
            return single.trained.model.needed_detectors
    return model.needed_detectors


def _as_well(trials: Trials, decisions: Sequence[Floats], task: Task) -> bool:
    """Whether the second decisions are shown to lose next to nothing. To show no loss is not enough."""
    free = task.requirement and task.requirement.free_rate  # both meet the limit, so the other rate decides
    costs = Costs(cost_fp=float(free == "fpr"), cost_fn=float(free == "fnr")) if free else task.costs
    pair = paired_costs(trials, decisions, costs)
    low, high = pair.differences(0)[1]
    same = (decisions[0] == decisions[1]).all() and np.ptp(decisions[0])  # a constant answer shows nothing
    return bool(same or (low <= 0 and high <= _AS_WELL * pair.costs[0]))


def by_withholding(model: Model, outcome: Outcome) -> Contributions:
    """What a frozen model loses on the trials of its `outcome` when one detector's scores are missing."""
    read = [name for name in outcome.trials.detectors if name in model.used_detectors]
    trials = subsample(outcome.trials, _WITHHELD_PER_CLASS, reweight=False)
    check_width(shown := trials.named(read))
    if model.roles.access is not None:
        raise InputError("an outcome keeps one sample of each access, so the model cannot decide it anew")
    # A certified model answers no trial with a new gap, which would make every detector look vital.
    model = replace(model, policy=replace(model.policy, required=()))
    decisions = [model.decide(trials)]
    for name in read:
        scores = trials.scores.copy()
        scores[:, trials.position(name)] = np.nan
        decisions.append(model.decide(replace(trials, scores=scores)))
    paired = paired_costs(trials, decisions, outcome.costs)
    seen = outcome.basis in ("cross-validated", "training")
    how = "the same model, deciding on the other scores" + ", on the training trials" * seen
    return _result(shown, paired, outcome.cost, _ranks(shown), None, how)


def _ranks(trials: Trials) -> Floats:
    """Each score's rank among its detector's, from -0.5 to 0.5, and 0 where it is missing."""
    ranks = pl.DataFrame(trials.scores, orient="row").fill_nan(None)
    return ranks.select((pl.all().rank() / pl.all().count() - 0.5).fill_null(0)).to_numpy()


def _forward_order(ranks: Floats, trials: Trials, losses: Floats) -> list[int]:
    """Detectors that are sorely missed come first, then each that explains most of what is left."""
    weights = np.sqrt(trials.row_weights / np.where(trials.labels, trials.positives, trials.negatives))
    table = np.column_stack([ranks, trials.labels])
    table = (table - np.average(table, axis=0, weights=weights**2)) * weights[:, None]
    products = table.T @ table
    order: list[int] = []
    for _ in range(len(losses)):
        explained = products[-1, :-1] ** 2 / np.maximum(products.diagonal()[:-1], 1e-12)
        merit = explained + np.maximum(losses, 0)
        merit[order] = -np.inf
        order.append(best := int(merit.argmax()))
        products -= np.outer(products[best], products[best]) / max(products[best, best], 1e-12)
    return order


def _result(
    trials: Trials,
    paired: PairedCosts,
    cost: float,
    ranks: Floats,
    smallest: tuple[str, ...] | None,
    method: str,
) -> Contributions:
    low, high = zip(*paired.differences(0)[1:], strict=True)
    losses = {"loss": paired.costs[1:] - paired.costs[0], "loss_low": low, "loss_high": high}
    table = pl.DataFrame(
        {
            "detector": trials.detectors,
            "cost_without": np.maximum(cost + paired.costs[1:] - paired.costs[0], 0),
            **losses,
        }
    )
    table = table.sort("loss", descending=True, maintain_order=True)
    return Contributions(table, float(cost), _redundant(trials, ranks), smallest, method)


def _redundant(trials: Trials, ranks: Floats) -> tuple[tuple[str, str, float], ...]:
    within = np.concatenate(
        [ranks[side] - ranks[side].mean(axis=0) for side in (trials.labels, ~trials.labels)]
    )
    within /= np.maximum(np.linalg.norm(within, axis=0), 1e-12)
    alike, names = np.abs(within.T @ within), trials.detectors
    pairs = [(names[a], names[b], float(alike[a, b])) for a, b in combinations(range(len(names)), 2)]
    return tuple(sorted((pair for pair in pairs if pair[2] >= _REDUNDANT), key=lambda pair: -pair[2]))
