"""The default method: a stack of small monotone models.

The stack is a weighted sum of its members' log-likelihood ratios, weighed on out-of-fold trials.
Each ratio is damped first, as a strong one rests on the few trials in a tail. The weights are drawn toward
shares in inverse proportion to each member's log loss, and the members that keep a weight are refitted.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from scorefuse.base import progress
from scorefuse.base.arrays import Floats
from scorefuse.base.errors import InputError
from scorefuse.base.threads import thread_map
from scorefuse.methods.adaptive.wrapping import CLEAR, clear_winner, exception_note
from scorefuse.methods.method import Fit, Method, Task, check_number, learn_lower
from scorefuse.methods.normalize.bounds import damping
from scorefuse.methods.normalize.calibrators import fit_ratio
from scorefuse.methods.normalize.catalog import normalized
from scorefuse.methods.score import members
from scorefuse.methods.score.best_single import BestSingle
from scorefuse.methods.score.linear import Logistic
from scorefuse.methods.score.members import Additive, Features, Member
from scorefuse.methods.score.solvers.densities import negative_kinds
from scorefuse.methods.score.solvers.stacking import stack_weights
from scorefuse.methods.score.solvers.weighting import effective_size
from scorefuse.metrics.calibration import log_losses
from scorefuse.metrics.rates import count_rates
from scorefuse.model.chain import transform
from scorefuse.model.forms import Chain
from scorefuse.model.forms.columns import Branches, Scale, Select
from scorefuse.model.forms.linear import Linear
from scorefuse.trials.splits import CrossFit, Splits, cross_fit, k_fold, subsample
from scorefuse.trials.table import Trials

_ADDITIVE, _FREE = "additive", "additive with falling curves"
_MEMBERS: dict[str, Member] = {  # the most useful come first, for a time budget
    _ADDITIVE: members.additive,
    "soft and": partial(members.gate, sign=-1.0),
    "soft or on ranks": partial(members.on_ranks, partial(members.gate, sign=1.0)),
    "logistic on isotonic ratios": members.isotonic,
    "additive on ranks": partial(members.on_ranks, members.additive),
}
_SEVERAL = 8  # detectors, beyond which a plain line often beats every curve
_WIDE = 100  # detectors, beyond which stacking takes too long
_PER_CLASS = 10_000  # rows that are ample for a handful of weights
_MANY = 3000  # rows from which fewer folds are as good
# Larger tables are cut down to their hard rows: so many in a fold, and in the end, plus one in every 30.
_FOLD_ROWS, _FINAL_ROWS = 3000, 6000
_MOST_CELLS = 1_000_000  # of those rows x detectors, which bounds the memory of a fit
_THREADED = 30_000  # scores; with fewer, threads mostly wait for each other in Python
_WORTH_A_TEST = 2.0  # nats that a falling curve must save in training before it is tried on held-out trials
_LEAST_GAIN = 0.01  # of the log loss; less is not worth an exception
_MOST_FREE = 6  # exceptions, each of which takes a cross-validation


@dataclass(frozen=True)
class Auto(Method):
    """Stacks small monotone models, each weighed by how it does on held-out trials.

    Parameters
    ----------
    time_budget
        Seconds, roughly. The later members are left out once it would be spent.
    monotone
        With True, a better score never loses an accept. "auto" makes an exception for a detector on which
        held-out trials clearly show a gain, and names it. False lets every detector go either way.
    """

    time_budget: float | None = None
    monotone: bool | Literal["auto"] = "auto"
    cross_validates = True

    def __post_init__(self) -> None:
        if self.time_budget is not None:
            check_number("time_budget", self.time_budget, 0.0)
        if not isinstance(self.monotone, bool | np.bool_) and str(self.monotone) != "auto":
            raise InputError(f"monotone must be true, false or 'auto', not {self.monotone!r}")

    def fit(self, trials: Trials, task: Task) -> Fit:
        start, line = time.perf_counter(), Logistic(nonnegative=bool(self.monotone))
        if len(trials.detectors) == 1:
            return _alone(BestSingle(), trials, task, "auto only set a threshold, as there is one detector.")
        if len(trials.detectors) > _WIDE:
            return _alone(line, trials, task, "auto chose logistic, as there are so many detectors.")
        sample = subsample(trials, _PER_CLASS)
        splits = k_fold(sample, _fold_count(sample), task.seed)
        if not splits.folds:
            return _alone(line, trials, task, "auto chose logistic, as too few trials can be held out.")

        if sample.scores.size < _THREADED:
            task = replace(task, threads=1)
        folds, tested = _Folds.of(splits, task), splits.tested
        rows = min(_FINAL_ROWS + len(trials) // 30, _MOST_CELLS // len(trials.detectors))
        whole = Features.of(trials, rows, task.threads)
        tried, notes = self._tried(_roster(trials), folds, start)
        if not self.monotone:
            tried[_FREE] = folds.tried(partial(members.additive, free=range(whole.width)))
        elif self.monotone == "auto" and not notes:
            tried, notes = _with_exceptions(tried, whole, folds, trials.detectors)

        table = _ratios(tried)
        stack = stack_weights(table, tested)
        weights = dict(zip(tried, stack.weights, strict=True))
        used = [name for name in weights if weights[name]]
        refits = thread_map(lambda name: _damped(tried[name].member, whole), used, task.threads)
        single = folds.tried(partial(_best_single, task=replace(task, requirement=None, threads=1))).ratios
        costs = {name: _cost(each.ratios, tested, task) for name, each in tried.items()}
        return Fit(
            (*whole.forms, *_stacked(refits, [weights[name] for name in used], stack.bias)),
            calibrated=True,
            notes=(*_choice(weights), *notes),
            verdict=_verdict(_cost(_sum(table, stack), tested, task), _cost(single, tested, task), task),
            details={"weights": weights, "costs": costs},
            fold_fits=partial(_fold_stacks, folds, tried),
        )

    def _tried(
        self, roster: Mapping[str, Member], folds: "_Folds", start: float
    ) -> tuple[dict[str, "_Tried"], list[str]]:
        """The first member and those that the budget allows, with a note of any others."""
        tried: dict[str, _Tried] = {}
        with progress.step("Trying methods", len(roster)) as advance:
            for name, member in roster.items():
                # The next member and the refits take about as long again.
                if (
                    tried
                    and self.time_budget is not None
                    and 2 * (time.perf_counter() - start) > self.time_budget
                ):
                    return tried, [f"The time budget left out: {', '.join(list(roster)[len(tried) :])}."]
                tried[name] = folds.tried(member)
                advance(1)
        return tried, []


class _Tried(NamedTuple):
    """A member, its forms in each fold, and its ratios for the tested trials."""

    member: Member
    chains: Sequence[Chain]
    ratios: Floats


class _Folds(NamedTuple):
    """Each fold's features, which all the members share: of its training part, and of its test part."""

    splits: Splits
    train: Sequence[Features]
    test: Sequence[Trials]
    threads: int

    @classmethod
    def of(cls, splits: Splits, task: Task) -> "_Folds":
        def features(train: Trials) -> Features:
            # Directions that were learned from all the trials would tell a fold about its test part.
            turned = learn_lower(train) if task.learns_directions else ()
            made = Features.of(train.oriented(turned), _FOLD_ROWS)
            signs = tuple(-1.0 if name in turned else 1.0 for name in train.detectors)
            return replace(made, forms=(Scale(centre=(0.0,) * len(signs), factor=signs), *made.forms))

        train = cross_fit(splits, features, task.threads).fits
        test = [normalized(each.forms, fold.test) for each, fold in zip(train, splits.folds, strict=True)]
        return cls(splits, train, test, task.threads)

    def tried(self, member: Member) -> _Tried:
        chains = thread_map(partial(_damped, member), self.train, self.threads)
        return _Tried(member, chains, np.concatenate(list(map(transform, chains, self.test)))[:, 0])

    def gain(self, before: Floats, after: Floats) -> float:
        """The share of the log loss that the second ratios save, if that is clear; else 0."""
        tested = self.splits.tested
        sizes = np.where(tested.labels, tested.positives, tested.negatives)
        losses = np.array([log_losses(each, tested.labels) / sizes for each in (before, after)])
        units = np.arange(len(tested)) if tested.groups is None else tested.groups[:, 0]
        return clear_winner(losses, tested, units, CLEAR)[1]


def _with_exceptions(
    tried: dict[str, _Tried], whole: Features, folds: _Folds, detectors: Sequence[str]
) -> tuple[dict[str, _Tried], list[str]]:
    """Add a member in which some curves may fall, and a note. Each must clearly gain on held-out trials."""
    free: list[int] = []
    best, tested = tried[_ADDITIVE], folds.splits.tested
    while len(free) < _MOST_FREE:
        promise = Additive.of(whole, free).gains_if_free() * effective_size(whole.table)
        if promise.max() < _WORTH_A_TEST:
            break
        more = [*free, int(promise.argmax())]
        freed = folds.tried(partial(members.additive, free=more))
        if not folds.gain(best.ratios, freed.ratios):
            break
        free, best = more, freed
    if not free:
        return tried, []
    # The monotone members may reach together what one of them could not.
    tables = _ratios(tried), _ratios(extended := tried | {_FREE: best})
    if (gain := folds.gain(*(_sum(table, stack_weights(table, tested)) for table in tables))) < _LEAST_GAIN:
        return tried, []
    return extended, [exception_note([detectors[at] for at in sorted(free)], gain)]


def _fold_count(trials: Trials) -> int:
    if len(trials) < _MANY:
        return 5
    return 3 if min(trials.positives, trials.negatives) < _MANY else 2


def _alone(method: Method, trials: Trials, task: Task, *notes: str) -> Fit:
    fit = method.fit(trials, task)
    return replace(fit, notes=(*notes, *fit.notes))


def _damped(member: Member, features: Features) -> Chain:
    return (*member(features), damping(features.table))


def _roster(trials: Trials) -> dict[str, Member]:
    if len(negative_kinds(trials)) > 1:
        return _MEMBERS | {"logistic per kind": _logistic}
    return _MEMBERS | ({"logistic": _logistic} if len(trials.detectors) > _SEVERAL else {})


def _logistic(features: Features) -> Chain:
    forms = Logistic(nonnegative=True).fit(features.scores, Task()).forms
    return Select(columns=tuple(range(features.width))), *forms


def _best_single(features: Features, task: Task) -> Chain:
    forms = BestSingle().fit(features.scores, task).forms
    return (*forms, *fit_ratio(normalized(forms, features.scores)))


def _ratios(tried: Mapping[str, _Tried]) -> Floats:
    return np.column_stack([each.ratios for each in tried.values()])


def _sum(ratios: Floats, line: Linear) -> Floats:
    return ratios @ line.weights + line.bias


def _stacked(chains: Sequence[Chain], weights: Sequence[float], bias: float) -> Chain:
    """The weighted sum of the chains that have a weight."""
    used = [(chain, weight) for chain, weight in zip(chains, weights, strict=True) if weight]
    line = Linear(weights=tuple(weight for _, weight in used), bias=bias)
    return Branches(chains=tuple(chain for chain, _ in used)), line


def _fold_stacks(folds: _Folds, tried: Mapping[str, _Tried]) -> CrossFit[Fit]:
    """Each fold's members as a stack, weighed on the other folds, so that its test part stays unseen."""
    splits, ratios = folds.splits, _ratios(tried)
    sizes = [np.count_nonzero(fold.test_counts) for fold in splits.folds]
    fold_of, stacks = np.arange(len(sizes)).repeat(sizes), []
    for fold in range(len(sizes)):
        others = splits.tested.take(fold_of != fold)
        enough = others.positives and others.negatives
        line = (
            stack_weights(ratios[fold_of != fold], others) if enough else stack_weights(ratios, splits.tested)
        )
        chains = [each.chains[fold] for each in tried.values()]
        forms = (*folds.train[fold].forms, *_stacked(chains, line.weights, line.bias))
        stacks.append(Fit(forms, calibrated=True))
    return CrossFit(splits, stacks)


def _cost(ratios: Floats, tested: Trials, task: Task) -> float:
    return task.costs.of_rates(count_rates(tested, ratios >= task.costs.bayes_threshold))


def _choice(weights: Mapping[str, float]) -> list[str]:
    total = sum(weights.values())
    if not total:
        return ["auto found no method that tells the classes apart on held-out trials."]
    used = sorted((name for name in weights if weights[name]), key=lambda name: -weights[name])
    lines = ["auto stacked these methods, weighed by their likelihood on held-out trials:"]
    lines += [f"  {weights[name] / total:4.0%} {name}" for name in used]
    if idle := [name for name in weights if not weights[name]]:
        lines.append(f"These added too little: {', '.join(idle)}.")
    return lines


def _verdict(together: float, single: float, task: Task) -> str | None:
    if together >= task.costs.constant:
        return "On held-out trials fusion does not beat always giving the same answer."
    return "On held-out trials fusion does not beat the best single detector." if together >= single else None
