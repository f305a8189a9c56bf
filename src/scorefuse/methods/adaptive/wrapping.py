"""For methods that wrap another: side-column roles, out-of-fold columns and cross-validated choices."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from scorefuse.base.arrays import Floats, Ints
from scorefuse.base.errors import InputError
from scorefuse.base.threads import thread_map
from scorefuse.base.words import listed, percent
from scorefuse.methods.method import Fit, Method, Task
from scorefuse.methods.normalize.bounds import fit_bounds
from scorefuse.methods.normalize.scaling import bounded
from scorefuse.methods.registry import create, name_of
from scorefuse.methods.score.linear import Logistic
from scorefuse.methods.score.solvers.weighting import Scaling, balanced
from scorefuse.metrics.calibration import log_losses
from scorefuse.model.chain import transform
from scorefuse.model.forms import Chain
from scorefuse.model.forms.columns import Clip, Scale
from scorefuse.trials.splits import CrossFit, Splits, cross_fit, k_fold, subsample
from scorefuse.trials.table import Trials

Role: TypeAlias = Literal["user", "quality", "access", "query"]
# Fits the same list of candidates on any trials. The first is the one to keep unless another is better.
Candidates: TypeAlias = Callable[[Trials], Sequence[Chain]]

FOLDS = 5  # so each refit sees most of a user's few trials
CLEAR = 2.0  # standard errors, by which a gain on held-out trials is clear
_TESTED = 4000  # rows of each class in each fold: enough to show the least gain
_LEAST_GAIN = 0.005  # of the loss; less is not worth a model that needs a side column


class Standardizer(NamedTuple):
    """Bounds, then each detector's mean and deviation with the classes weighted equally."""

    bounds: Clip
    centres: Floats
    spreads: Floats

    @classmethod
    def of(cls, trials: Trials) -> "Standardizer":
        bounds = fit_bounds(trials)
        sample = bounded(trials, bounds)
        centres, spreads = Scaling.of(sample.scores, balanced(sample))
        return cls(bounds, centres, np.where(np.isinf(spreads), np.maximum(np.abs(centres), 1.0), spreads))

    @property
    def forms(self) -> Chain:
        return self.bounds, Scale(centre=self.centres.tolist(), factor=(1 / self.spreads).tolist())


@dataclass(frozen=True)
class Wrapper(Method):
    """A method that hands the fusing itself to `method`, which is logistic fusion by default."""

    method: str | Method | None = None

    def __post_init__(self) -> None:
        if again := self.reads & roles_read(self.inner):
            raise InputError(f"{name_of(self)} cannot wrap {name_of(self.inner)}: both read the {min(again)}")

    @property
    def inner(self) -> Method:
        return create(self.method or "logistic")


class FittedColumns(NamedTuple):
    """Fitted forms, and what they give on the training trials out of fold."""

    forms: Chain
    scores: Floats
    notes: tuple[str, ...] = ()
    overfits: bool = False  # `forms` themselves do better on the training trials than on new ones


def roles_read(method: Method) -> frozenset[Role]:
    """The side columns that a method uses, itself or through those inside it."""
    return method.reads | roles_read(method.inner) if isinstance(method, Wrapper) else method.reads


def is_cascade(method: Method) -> bool:
    """Whether a method is a cascade, or only prepares the columns for one."""
    return name_of(method) == "cascade" or (isinstance(method, Wrapper) and is_cascade(method.inner))


def check_role(method: Method, trials: Trials, role: Role) -> None:
    if not getattr(trials.roles, role):
        raise InputError(f"{name_of(method)} needs the {role} column: name it with {role}= (--{role})")


def without_role(trials: Trials, role: Role | Literal["segment", "amount"]) -> Trials:
    """The trials with one role used up."""
    empty: dict[str, Any] = {role: () if role == "quality" else None}
    empty |= {"candidate": None, "classes": ()} if role == "query" else {}
    return replace(trials, roles=replace(trials.roles, **empty))


def per_sample(trials: Trials) -> Trials:
    """Share each access's weight among its samples, instead of holding it on the first."""
    if trials.roles.access is None:
        return trials
    codes = trials.ids(trials.roles.access).codes
    return replace(trials, weights=np.bincount(codes, trials.row_weights)[codes] / np.bincount(codes)[codes])


def prepended(front: Chain, fit: Fit, notes: Sequence[str] = ()) -> Fit:
    """A fit on the output of `front`, as a fit on its input."""
    harden = fit.harden
    return replace(
        fit,
        forms=(*front, *fit.forms),
        harden=harden and (lambda threshold: prepended(front, harden(threshold), notes)),
        notes=(*notes, *fit.notes),
    )


def out_of_fold_columns(forms: Chain, refits: CrossFit[Chain], trials: Trials) -> FittedColumns:
    """Score each trial by the refit that did not see it, or by `forms` if there is none."""
    scores = transform(forms, trials)
    if refits.fits:
        scores[refits.splits.rows] = refits.out_of_fold(transform)
    return FittedColumns(forms, scores)


def likelihood_ratio(method: Method, trials: Trials, task: Task) -> FittedColumns:
    """Fit `method` to give a log-likelihood ratio, calibrating its score if it is not one already."""
    plain = replace(task, requirement=None)
    fit = method.fit(trials, plain)
    splits = k_fold(trials, FOLDS, task.seed) if fit.overfits else Splits([])
    refits = cross_fit(splits, lambda part: method.fit(part, plain).forms)
    fused = out_of_fold_columns(fit.forms, refits, trials)
    fused = fused if fit.calibrated else calibrated(fused, trials, task)
    return fused._replace(notes=fit.notes, overfits=fit.overfits)


def calibrated(fused: FittedColumns, trials: Trials, task: Task) -> FittedColumns:
    scored = trials.with_scores(fused.scores)
    forms = Logistic().fit(scored, task).forms
    return FittedColumns((*fused.forms, *forms), transform(forms, scored))


@dataclass(frozen=True)
class Choice:
    index: int
    columns: FittedColumns
    gain: float | None  # the share by which it lowers the loss; None if nothing could be compared

    def verdict(self, used: str, unused: str) -> str:
        """One of two clauses as a sentence, with the reason."""
        if self.index and self.gain is not None:
            return f"{used}: this lowered the cross-validated log loss by {percent(self.gain)}."
        if self.gain is None:
            return f"{unused}: there are too few trials to test for a gain."
        return f"{unused}: cross-validation showed no clear gain."


def cross_validated_choice(
    fit_candidates: Candidates, trials: Trials, task: Task, std_errors: float = CLEAR
) -> Choice:
    """Pick the candidate whose columns fuse best, if it beats the first by `std_errors` standard errors.

    Logistic fusion stands in for whichever method is to follow, as it is quick and its loss is smooth.
    """
    fitted, splits = fit_candidates(trials), k_fold(trials, FOLDS, task.seed)
    refits = cross_fit(splits, fit_candidates, task.threads)
    candidates = [CrossFit(splits, [fits[at] for fits in refits.fits]) for at in range(len(fitted))]
    best, gain = 0, None
    if splits.folds and len(fitted) > 1:
        tests = [subsample(fold.test, _TESTED) for fold in splits.folds]
        tested = Trials(
            scores=np.concatenate([test.scores for test in tests]),
            detectors=trials.detectors,
            labels=np.concatenate([test.labels for test in tests]),
            weights=np.concatenate([test.row_weights for test in tests]),
        )
        # The samples of an access are one observation, and so is a row that stands for several.
        access = trials.roles.access
        units = (
            np.concatenate([test.ids(access).codes for test in tests]) if access else np.arange(len(tested))
        )

        def losses(candidate: CrossFit[Chain]) -> Floats:
            scores = candidate.out_of_fold(lambda forms, test: transform(forms, subsample(test, _TESTED)))
            return _losses(tested.with_scores(scores), replace(task, threads=1))

        table = np.array(thread_map(losses, candidates, task.threads))
        best, gain = clear_winner(table, tested, units, std_errors)
    return Choice(best, out_of_fold_columns(fitted[best], candidates[best], trials), gain)


def clear_replacements(plain: Floats, richer: Floats, trials: Trials, task: Task) -> tuple[list[int], float]:
    """The out-of-fold columns of `richer` that each clearly beat their plain one, and their joint gain."""
    both, width = subsample(trials.with_scores(np.hstack([plain, richer])), FOLDS * _TESTED), plain.shape[1]
    units = np.arange(len(both)) if both.groups is None else both.groups[:, 0]

    @cache
    def losses(replaced: frozenset[int]) -> Floats:
        return _losses(both.select([at + width * (at in replaced) for at in range(width)]), task)

    def gain(before: frozenset[int], after: frozenset[int]) -> float:
        return clear_winner(np.array([losses(before), losses(after)]), both, units, CLEAR)[1]

    kept = frozenset(range(width))
    for at in range(width):
        if not gain(kept - {at}, kept):
            kept -= {at}
    total = gain(frozenset(), kept)
    return sorted(kept) if total else [], total


def _losses(trials: Trials, task: Task) -> Floats:
    """Each trial's log loss, per count, with the classes weighted equally."""
    llr = transform(Logistic().fit(trials, task).forms, trials)[:, 0]
    return log_losses(llr, trials.labels) / np.where(trials.labels, trials.positives, trials.negatives)


def clear_winner(losses: Floats, trials: Trials, units: Ints, std_errors: float) -> tuple[int, float]:
    """The row of `losses` that clearly beats the first, or else 0, and the share of the loss saved."""
    totals = losses @ trials.row_weights
    best = int(totals.argmin())
    saved = losses[0] - losses[best]
    for side in (trials.labels, ~trials.labels):
        saved[side] -= np.average(saved[side], weights=trials.row_weights[side])
    error = np.linalg.norm(np.bincount(units, saved * trials.row_weights))
    gain = float(totals[0] - totals[best])
    return (best, gain / totals[0]) if gain > max(std_errors * error, _LEAST_GAIN * totals[0]) else (0, 0.0)


def exception_note(names: Sequence[str], gain: float) -> str:
    """Names every detector in which `auto` gave up being monotone."""
    return (
        f"A better score of {listed(names, most=len(names))} can lose an accept: allowing that lowered the "
        f"held-out log loss by {percent(gain)}. The option monotone=true forbids it."
    )
