"""What the methods that are built around another method share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.base.errors import InputError
from scorefuse.methods.method import Fit, Method, Task
from scorefuse.methods.registry import create, name_of
from scorefuse.methods.score.logistic import Logistic
from scorefuse.model.chain import transform
from scorefuse.model.forms import Chain
from scorefuse.trials.splits import Fold, folds
from scorefuse.trials.table import SideRoles, Trials

Role: TypeAlias = Literal["user", "quality", "access"]

FOLDS = 5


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


class Columns(NamedTuple):
    """Fitted forms, and what they give on the training trials with no trial flattered by its own label."""

    forms: Chain
    scores: Floats
    notes: tuple[str, ...] = ()
    overfits: bool = False  # `forms` themselves do flatter the training trials


def roles_read(method: Method) -> frozenset[Role]:
    """The side columns that a method uses, itself or through those inside it."""
    return method.reads | roles_read(method.inner) if isinstance(method, Wrapper) else method.reads


def check_role(method: Method, trials: Trials, role: Role) -> None:
    if not getattr(trials.roles, role):
        raise InputError(f"{name_of(method)} needs the {role} column: name it with {role}= (--{role})")


def without(trials: Trials, role: Role) -> Trials:
    """The trials with one role used up."""
    roles = trials.roles
    left = SideRoles(
        user=None if role == "user" else roles.user,
        quality=() if role == "quality" else roles.quality,
        access=None if role == "access" else roles.access,
    )
    return replace(trials, roles=left)


def per_sample(trials: Trials) -> Trials:
    """Share each access's weight among its samples, instead of holding it on the first."""
    if trials.roles.access is None:
        return trials
    codes = trials.ids(trials.roles.access).codes
    return replace(trials, weights=np.bincount(codes, trials.counts)[codes] / np.bincount(codes)[codes])


def behind(front: Chain, fit: Fit, notes: Sequence[str] = ()) -> Fit:
    """A fit on the output of `front`, as a fit on its input."""
    harden = fit.harden
    return replace(
        fit,
        forms=(*front, *fit.forms),
        harden=harden and (lambda threshold: behind(front, harden(threshold), notes)),
        notes=(*notes, *fit.notes),
    )


def cross_fitted(forms: Chain, refits: Sequence[tuple[Fold, Chain]], trials: Trials) -> Columns:
    """Score each trial by the refit that did not see it, or by `forms` if there is none."""
    scores = transform(forms, trials)
    for fold, refit in refits:
        rows = np.flatnonzero(fold.test_counts)
        scores[rows] = transform(refit, trials.take(rows))
    return Columns(forms, scores)


def likelihood_ratio(method: Method, trials: Trials, task: Task) -> Columns:
    """Fit `method` to give a log-likelihood ratio, calibrating its score if it is not one already."""
    plain = replace(task, requirement=None)
    fit = method.fit(trials, plain)
    splits = folds(trials, FOLDS, task.seed).splits if fit.overfits else ()
    fused = cross_fitted(fit.forms, [(fold, method.fit(fold.train, plain).forms) for fold in splits], trials)
    fused = fused if fit.calibrated else calibrated(fused, trials, task)
    return fused._replace(notes=fit.notes, overfits=fit.overfits)


def calibrated(fused: Columns, trials: Trials, task: Task) -> Columns:
    scored = trials.with_scores(fused.scores)
    forms = Logistic().fit(scored, task).forms
    return Columns((*fused.forms, *forms), transform(forms, scored))
