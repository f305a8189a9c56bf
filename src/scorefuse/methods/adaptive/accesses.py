"""One decision from several samples of an access, in any order and number.

Poh (2006) uses two trainable methods that the text we had does not define; ours are reconstructions.
"""

from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from scorefuse.base.errors import InputError
from scorefuse.methods.adaptive.wrapping import (
    CLEAR,
    Choice,
    FittedColumns,
    Wrapper,
    calibrated,
    check_role,
    clear_replacements,
    cross_validated_choice,
    exception_note,
    likelihood_ratio,
    per_sample,
    prepended,
    roles_read,
    without_role,
)
from scorefuse.methods.auto import Auto
from scorefuse.methods.method import Fit, Method, Task, check_choice
from scorefuse.methods.normalize.bounds import fit_bounds
from scorefuse.methods.normalize.catalog import fit_normalizer
from scorefuse.methods.registry import create, name_of
from scorefuse.methods.score.solvers.regression import fit_logistic
from scorefuse.model.chain import transform
from scorefuse.model.forms import Chain
from scorefuse.model.forms.columns import Branches, Clip, Function, Scale, Select
from scorefuse.model.forms.side_columns import Expectation, IfScored, Pool, Statistic
from scorefuse.trials.table import Trials, without_zero_weights

Pooling: TypeAlias = Literal["auto", "mean", "median", "min", "max", "llr", "matching", "statistics"]

_STATISTICS: tuple[Statistic, ...] = ("mean", "min", "max", "deviation", "count")
_FLOOR = 0.1  # added to a deviation before its log, as a share of the typical one
_NODES = 9  # of the quadrature, which is exact for polynomials up to degree 17


@dataclass(frozen=True)
class PerAccess(Wrapper):
    """Pools the samples of each access, and gives all its rows one decision.

    Parameters
    ----------
    method
        Fuses the detectors: "gmm" for `pool="llr"`, and otherwise "logistic".
    pool
        "llr" fuses each sample and averages the log-likelihood ratios. The others pool each detector before
        fusing: by its "mean", "median", "min" or "max"; by "matching" the samples' distribution to each
        class's; or by a model on their "statistics". "auto" is "statistics" if that beats the mean in
        cross-validation.
    """

    reads = frozenset({"access"})
    pool: Pooling = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("pool", self.pool, Pooling)
        if self.pool not in ("auto", "llr") and roles_read(self.inner):
            raise InputError(
                f"{name_of(self.inner)} reads each sample's side columns, so it needs pool='llr'"
            )

    @property
    def inner(self) -> Method:
        return create(self.method or ("gmm" if self.pool == "llr" else "logistic"))

    def fit(self, trials: Trials, task: Task) -> Fit:
        check_role(self, trials, "access")
        lead = f"The samples of each access in {trials.roles.access!r} are pooled by"
        if self.pool == "llr" or roles_read(self.inner):
            return self._mean_ratio(trials, task, f"{lead} their mean log-likelihood ratio.")
        # A better score can cost an accept through the spread of an access's samples.
        monotone = self.inner.monotone if isinstance(self.inner, Auto) else False
        pool = "mean" if self.pool == "auto" and monotone not in ("auto", False) else self.pool
        if pool == "auto" or pool == "statistics":
            return self._statistics(trials, task, lead, careful=pool == monotone == "auto")
        if pool == "matching":
            front, note = _matching(trials), f"{lead} matching their distribution to each class's."
        else:
            front, note = (Pool(statistics=(pool,)),), f"{lead} their {pool}."
        if pool == "mean":
            front = (fit_bounds(trials), *front)  # one infinite sample must not outweigh all the others
        return prepended(front, self.inner.fit(_accesses(front, trials), task), [note])

    def _statistics(self, trials: Trials, task: Task, lead: str, careful: bool) -> Fit:
        """If `careful`, a detector keeps its mean, which is monotone, unless its own gain is clear."""
        bounds, pool = fit_bounds(trials), Pool(statistics=_STATISTICS)
        accesses = _accesses((bounds, pool), trials)
        choice = cross_validated_choice(
            partial(_on_statistics, with_mean=self.pool == "auto"), accesses, task, CLEAR * careful
        )
        used, unused = f"{lead} a model on their statistics", f"{lead} their mean, without other statistics"
        freed: list[str] = []
        if careful and choice.index:
            choice, columns = _where_clear(choice, accesses, task)
            freed = [trials.detectors[at] for at in columns]
        fit = self.inner.fit(accesses.with_scores(choice.columns.scores, trials.detectors), task)
        notes = [choice.verdict(used, unused) if self.pool == "auto" else f"{used}."]
        if freed:
            others = ", for the detectors named next, and else by their mean" * (
                len(freed) < len(trials.detectors)
            )
            notes = [f"{used}{others}.", exception_note(freed, choice.gain or 0.0)]
        if self.pool == "auto" and not choice.index:
            return prepended((bounds, Pool(statistics=("mean",))), fit, notes)
        return prepended((bounds, pool, *choice.columns.forms), fit, notes)

    def _mean_ratio(self, trials: Trials, task: Task, note: str) -> Fit:
        fused = likelihood_ratio(self.inner, per_sample(trials), task)
        pool = (Pool(statistics=("mean",)),)
        scored = np.where(np.isnan(trials.scores).all(axis=1, keepdims=True), np.nan, fused.scores)
        accesses = _accesses(pool, trials.with_scores(scored))
        # Samples of one access are not independent, so what their mean is worth has to be learned.
        forms = calibrated(
            FittedColumns((IfScored(forms=fused.forms), *pool), accesses.scores), accesses, task
        ).forms
        overfits = fused.overfits and task.requirement is not None
        return Fit(forms, calibrated=True, overfits=overfits, notes=(note, *fused.notes))


def _accesses(front: Chain, trials: Trials) -> Trials:
    """One row for each access."""
    return without_role(without_zero_weights(trials.with_scores(transform(front, trials))), "access")


def _on_statistics(accesses: Trials, with_mean: bool) -> list[Chain]:
    """Each detector's mean, if asked for, and then the log-likelihood ratio of its statistics."""
    total = len(accesses.detectors)
    width = total // len(_STATISTICS)
    chains = []
    for columns in (tuple(range(at, total, width)) for at in range(width)):
        own = accesses.select(columns).take(~np.isnan(accesses.scores[:, columns[0]]))
        chains.append((Select(columns=columns), *_evidence(own)))
    evidence = (Branches(chains=tuple(chains)),)
    return [(Select(columns=tuple(range(width))),), evidence] if with_mean else [evidence]


def _where_clear(choice: Choice, accesses: Trials, task: Task) -> tuple[Choice, list[int]]:
    """The choice of statistics, narrowed to the detectors that clearly gain by them, and those detectors."""
    [evidence], scores = choice.columns.forms, choice.columns.scores
    assert isinstance(evidence, Branches)
    means = accesses.scores[:, : scores.shape[1]]
    kept, gain = clear_replacements(means, scores, accesses, task)
    chains = [own if at in kept else (Select(columns=(at,)),) for at, own in enumerate(evidence.chains)]
    mixed = np.where(np.isin(range(len(chains)), kept), scores, means)
    return Choice(int(bool(kept)), FittedColumns((Branches(chains=tuple(chains)),), mixed), gain), kept


def _evidence(accesses: Trials) -> Chain:
    """Logistic regression on one detector's mean, least, most, log deviation and log count."""
    if not (accesses.positives and accesses.negatives):
        return Select(columns=(0,)), Clip(low=(0.0,), high=(0.0,))
    deviations = accesses.scores[accesses.scores[:, 3] > 0, 3]
    floor = _FLOOR * float(np.median(deviations)) if len(deviations) else 1.0
    logs = Select(columns=(3, 4)), Scale(centre=(-floor, 0.0), factor=(1.0, 1.0)), Function(name="log")
    several = Select(columns=(4,)), Clip(low=(1.0,), high=(2.0,))  # one sample's deviation of 0 says nothing
    features = Branches(chains=((Select(columns=(0, 1, 2)),), logs, several))
    return features, fit_logistic(transform((features,), accesses), accesses)


def _matching(trials: Trials) -> Chain:
    """KL(q || negatives) - KL(q || positives) for each detector, q being the samples' Gaussian.

    That is the mean under q of a sample's log-likelihood ratio, which Gauss-Hermite quadrature gives.
    """
    ratios = fit_normalizer("gmm", per_sample(trials))
    nodes, weights = np.polynomial.hermite_e.hermegauss(_NODES)
    average = Expectation(
        forms=ratios, nodes=tuple(nodes.tolist()), weights=(weights / weights.sum()).tolist()
    )
    return fit_bounds(trials), Pool(statistics=("mean", "deviation")), average
