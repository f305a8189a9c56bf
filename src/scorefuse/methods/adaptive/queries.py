"""Fusion that compares the candidates of each query."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from scorefuse.base.arrays import Bools, Floats, Ints
from scorefuse.base.errors import InputError
from scorefuse.base.words import listed
from scorefuse.methods.adaptive.wrapping import (
    CLEAR,
    FOLDS,
    Wrapper,
    check_role,
    clear_winner,
    exception_note,
    prepended,
    without_role,
)
from scorefuse.methods.method import Fit, Method, Task, check_choice, check_number
from scorefuse.methods.normalize.bounds import fit_bounds
from scorefuse.methods.normalize.catalog import fit_completion, normalized
from scorefuse.methods.score.solvers.regression import lbfgs
from scorefuse.methods.score.solvers.weighting import Scaling
from scorefuse.metrics.calibration import log_losses
from scorefuse.model.chain import transform
from scorefuse.model.forms import Chain
from scorefuse.model.forms.columns import Branches, Fill, Scale, Select
from scorefuse.model.forms.linear import Linear
from scorefuse.model.forms.queries import WithinQuery
from scorefuse.model.forms.side_columns import IfScored, Interactions, Levels
from scorefuse.trials.queries import numbered
from scorefuse.trials.splits import CrossFit, Splits, cross_fit, k_fold
from scorefuse.trials.table import Trials

Normalization: TypeAlias = Literal["z-score", "min-max", "centred", "borda", "reciprocal-rank"]

_STEPS = 200  # of L-BFGS, which mostly needs under 40
_MOST_CELLS = 1 << 26  # rows x terms for classes, which is 512 MB
_FOLDS = 3  # where the stack inside has none to share, as each then costs a whole fit of it
# Each member's weight before any query is seen. Ranks drop the margins, so they must earn theirs.
_MEMBERS = {"trial by trial": 0.5, "conditional-logit": 0.5, "borda": 0.0, "rrf": 0.0}
_COMPARED = 4  # columns for each detector: its score, that on the query's own scale, and its two ranks
_RIVALS = "A candidate is compared with its rivals, so a rival's better score can lose it an accept."
_TOWARD_USUAL = 20.0  # the precision of that prior: some hundred queries outweigh it
_LEAST_WEIGHT = 0.05  # a member with less is not worth its size


@dataclass(frozen=True)
class QueryNorm(Wrapper):
    """Normalises each detector within each query, and then fuses by any method.

    Parameters
    ----------
    method
        Fuses the normalised scores; "logistic" by default.
    scale
        "z-score", "min-max", "centred" (less the query's mean), "borda" or "reciprocal-rank".
    """

    reads = frozenset({"query"})
    scale: Normalization = "z-score"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("scale", self.scale, Normalization)

    def fit(self, trials: Trials, task: Task) -> Fit:
        check_role(self, trials, "query")
        front = fit_bounds(trials), WithinQuery(comparisons=(self.scale,))
        return prepended(front, self.inner.fit(without_role(normalized(front, trials), "query"), task))


@dataclass(frozen=True)
class Borda(Method):
    """Each detector gives a candidate a point for each rival that it beats, and the points are added."""

    reads = frozenset({"query"})

    def fit(self, trials: Trials, task: Task) -> Fit:
        check_role(self, trials, "query")
        return Fit((WithinQuery(comparisons=("borda",)), *_total(len(trials.detectors))))


@dataclass(frozen=True)
class Rrf(Method):
    """Reciprocal-rank fusion: the sum of 1 / (k + rank) over the detectors (Cormack et al., 2009).

    Parameters
    ----------
    k
        The larger it is, the less the first few places stand out.
    """

    reads = frozenset({"query"})
    k: float = 60.0

    def __post_init__(self) -> None:
        check_number("k", self.k, 0.0)

    def fit(self, trials: Trials, task: Task) -> Fit:
        check_role(self, trials, "query")
        ranks = WithinQuery(comparisons=("reciprocal-rank",), k=float(self.k))
        return Fit((ranks, *_total(len(trials.detectors))))


def _total(width: int) -> Chain:
    return Fill(values=(0.0,) * width), Linear(weights=(1.0,) * width)


@dataclass(frozen=True)
class ConditionalLogit(Method):
    """A weighted sum trained to put each query's right candidate first (McFadden, 1974).

    It weighs each score and its z-score within the query. Classes from wide columns also get a constant each,
    and their own weights for columns that name no class.

    Parameters
    ----------
    ridge
        The precision of a normal prior that the standardised detectors weigh the same.
    """

    reads = frozenset({"query"})
    ridge: float = 30.0  # best of 3, 30 and 300 on resplit training parts of four real tables

    def __post_init__(self) -> None:
        check_number("ridge", self.ridge, 0.0)

    def fit(self, trials: Trials, task: Task) -> Fit:
        check_role(self, trials, "query")
        front = fit_bounds(trials), WithinQuery(comparisons=("score", "z-score"))
        forms = self.utility(normalized(front, trials), len(trials.detectors))
        return Fit((*front, *_as_odds(forms, trials)), overfits=bool(trials.roles.classes))

    def utility(self, compared: Trials, width: int, monotone: bool = False) -> Chain:
        """From `width` scores and then a comparison of each, to the sum."""
        varies = _varies(compared, width)
        own, shared, count = np.flatnonzero(varies), np.flatnonzero(~varies), int(varies.sum())

        def completed(columns: Ints) -> Chain:
            chosen = Select(columns=tuple(columns.tolist()))
            return (
                (chosen, *fit_completion("none", compared.select(chosen.columns)))
                if len(columns)
                else (chosen,)
            )

        # Shared columns go either way, so their gaps are not filled from the others.
        relative = Select(columns=tuple((own + width).tolist())), Fill(values=(0.0,) * count)
        forms: Chain = (Branches(chains=(completed(own), relative, completed(shared))),)
        scaling = Scaling.of(transform(forms, compared), compared.row_weights)
        forms += (Scale(centre=scaling.centre.tolist(), factor=(1 / scaling.spread).tolist()),)
        alike, by_class = (
            Select(columns=tuple(range(2 * count))),
            [2 * count + at for at in range(len(shared))],
        )
        forms += (Branches(chains=((alike,), *_class_terms(compared, by_class))),)
        features = transform(forms, compared)
        mean = np.kron(np.eye(2), np.full((count, count), 1 / max(count, 1)))
        precision = np.eye(features.shape[1])
        precision[: 2 * count, : 2 * count] = self.ridge * (np.eye(2 * count) - mean) + mean
        return (*forms, fit_choices(features, compared, precision, nonnegative=2 * count * monotone))


def _varies(compared: Trials, width: int) -> Bools:
    """The detectors to weigh alike for all candidates: of wide columns, those that tell classes apart."""
    differs = np.nan_to_num(compared.scores[:, width : 2 * width]).any(axis=0)
    return np.asarray(differs | (not compared.roles.classes))


def _class_terms(trials: Trials, shared: list[int]) -> list[Chain]:
    """A constant for each class, and its product with each of the columns that the classes share."""
    classes = trials.roles.classes
    if (cells := len(trials) * len(classes) * (1 + len(shared))) > _MOST_CELLS and shared:
        raise InputError(
            f"a weight for each class and each column that names no class takes {cells:,} numbers, and the "
            f"most is {_MOST_CELLS:,}: leave those columns out, or name them like model.class"
        )
    if not 0 < cells <= _MOST_CELLS:
        return []
    tables = tuple(map(tuple, np.eye(len(classes), len(classes) + 1).tolist()))
    indicators = Levels(column=str(trials.roles.candidate), levels=classes, tables=tables)
    return [(Select(columns=tuple(shared)), Interactions(terms=(indicators,)))]


def _has_several_right(trials: Trials) -> bool:
    return bool(np.bincount(numbered(trials)[1], trials.labels).max() > 1)


def _as_odds(utility: Chain, trials: Trials) -> Chain:
    """Where one candidate at most is right, each one's log-odds against the others and "none of them"."""
    if _has_several_right(trials):
        return utility
    return IfScored(forms=utility), WithinQuery(comparisons=("log-odds",))


def fit_choices(
    features: Floats, trials: Trials, precision: Floats, toward: Floats | float = 0.0, nonnegative: int = 0
) -> Linear:
    """The conditional logit of finite `features`, under a normal prior on the weights.

    The first `nonnegative` weights are held at 0 once they fall below it.

    A query's right candidates share its weight. "None of them" is one more candidate, with a sum of 0. If it
    is never right, it is placed afterwards, so as to be expected in half a query of these.
    """
    first, query = numbered(trials)
    rights = np.bincount(query, trials.labels)
    weights = np.bincount(query, trials.row_weights) / np.bincount(query)
    targets, is_open = trials.labels / np.maximum(rights, 1)[query], not rights.all()

    def log_totals(sums: Floats) -> Floats:
        top = np.full(len(first), -np.inf)
        np.maximum.at(top, query, sums)
        totals = top + np.log(np.bincount(query, np.exp(sums - top[query])))
        return np.asarray(np.logaddexp(totals, 0) if is_open else totals)

    def loss(x: Floats) -> tuple[float, Floats]:
        sums, pull = features @ x[:-1] + x[-1], precision @ (x[:-1] - toward)
        totals = log_totals(sums)
        residuals = weights[query] * (np.exp(sums - totals[query]) - targets)
        value = weights @ totals - (weights[query] * targets) @ sums + pull @ (x[:-1] - toward) / 2
        return float(value), np.append(free * (residuals @ features + pull), is_open * residuals.sum())

    free = np.ones(features.shape[1], np.bool_)
    x = lbfgs(loss, np.append(free * toward, 0.0), _STEPS)
    while len(below := np.flatnonzero(x[:nonnegative] < 0)):
        x[below], free[below] = 0.0, False
        x = lbfgs(loss, x, _STEPS)
    sums, bias = features @ x[:-1], x[-1]
    if not is_open:  # the likelihood leaves it free; with several right, folds need only agree on it
        bias = -sums.mean() if rights.max() > 1 else np.logaddexp.reduce(-log_totals(sums)) + np.log(2)
    return Linear(weights=x[:-1].tolist(), bias=float(bias))


@dataclass(frozen=True)
class QueryStack(Wrapper):
    """What `auto` is for queries: its own stack and the query methods, weighed on held-out queries.

    Each comparison rises with a candidate's own score, and no weight is negative, so the whole is monotone.
    """

    reads = frozenset({"query"})
    cross_validates = True
    monotone: bool | Literal["auto"] = "auto"

    def fit(self, trials: Trials, task: Task) -> Fit:
        width, by_cost = len(trials.detectors), replace(task, requirement=None)
        front, exception = self._front(trials, task)
        compared = normalized(front, trials)

        def logit_alone() -> Fit:
            forms = _as_odds(self._logit(compared), trials)
            return Fit((*front, *forms), overfits=True, notes=(_RIVALS, *exception))

        if not _varies(compared, width).any():
            return logit_alone()

        def trial_by_trial(part: Trials) -> Fit:
            flat = without_role(part.select(range(width)), "query")
            return self.inner.fit(flat.with_scores(flat.scores, trials.detectors), by_cost)

        whole = trial_by_trial(compared)
        made = whole.fold_fits() if whole.fold_fits else None
        if made is None or len(made.splits.folds[0].trials) < len(trials):  # a sample of rows breaks queries
            made = cross_fit(k_fold(compared, _FOLDS, task.seed), trial_by_trial)
        if not made.fits:
            return logit_alone()
        splits = Splits([replace(fold, trials=compared) for fold in made.splits.folds])
        folds = CrossFit(splits, list(map(self._members, made.fits, (fold.train for fold in splits.folds))))
        table = folds.out_of_fold(lambda members, test: transform((members,), test))

        def stacked(members: Branches, line: Linear) -> Fit:
            used = [pair for pair in zip(members.chains, line.weights, strict=True) if pair[1]]
            chains, weights = zip(*used, strict=True)
            utility = Branches(chains=chains), Linear(weights=weights, bias=line.bias)
            return Fit((*front, *_as_odds(utility, trials)), overfits=True)

        def fold_fits() -> CrossFit[Fit]:
            """Each fold's members are weighed on the other folds, so that its test part stays unseen."""
            others = (fold.test_counts[splits.rows] == 0 for fold in splits.folds)
            lines = (_weigh(table[rows], splits.tested.take(rows)) for rows in others)
            return CrossFit(splits, list(map(stacked, folds.fits, lines)))

        line = _weigh(table, splits.tested)
        shares = dict(zip(_MEMBERS, line.weights, strict=True))
        notes = ["auto weighed these by how they rank the candidates of held-out queries:"]
        notes += [f"  {weight / sum(line.weights):4.0%} {name}" for name, weight in shares.items()]
        notes += (
            [f"Trial by trial, {whole.notes[0]}", *whole.notes[1:]] if line.weights[0] and whole.notes else []
        )
        fit, notes = stacked(self._members(whole, compared), line), [*notes, *exception, _RIVALS]
        return replace(fit, notes=tuple(notes), details={"weights": shares}, fold_fits=fold_fits)

    def _front(self, trials: Trials, task: Task) -> tuple[Chain, list[str]]:
        """To the `_COMPARED` scores, and a note on any columns that name no class.

        Such a column helps one class only by harming another, so it counts as 0 unless it clearly gains.
        """
        # A better score can raise a rival's z-score, which would count against it in the log-odds.
        scale: Normalization = "z-score" if _has_several_right(trials) else "min-max"
        compare = WithinQuery(comparisons=("score", scale, "borda", "reciprocal-rank"))
        bounds, width = fit_bounds(trials), len(trials.detectors)
        if not trials.roles.classes:
            return (bounds, compare), []
        varies = _varies(normalized((bounds, compare), trials), width)
        muted = Scale(centre=(0.0,) * width, factor=varies.astype(float).tolist())
        without, whole = (bounds, muted, compare), (bounds, compare)
        shared = [name for name, own in zip(trials.detectors, varies, strict=True) if not own]
        if not (shared and self.monotone):
            return whole, []
        if self.monotone == "auto" and (gain := self._gain(without, whole, trials, task)):
            return whole, [exception_note(shared, gain)]
        reason = "held-out queries showed no clear gain" if self.monotone == "auto" else "monotone is true"
        return without, [f"Not used, as they are the same for every class and {reason}: {listed(shared)}."]

    def _gain(self, before: Chain, after: Chain, trials: Trials, task: Task) -> float:
        """The share of the logit's held-out log loss that the second front saves, if that is clear."""
        if not (splits := k_fold(trials, FOLDS, task.seed)).folds:
            return 0.0

        def fitted(front: Chain, part: Trials) -> Chain:
            return *front, *_as_odds(self._logit(normalized(front, part)), part)

        def losses(front: Chain) -> Floats:
            odds = cross_fit(splits, partial(fitted, front)).out_of_fold(transform)[:, 0]
            return log_losses(np.nan_to_num(odds), tested.labels)

        tested = splits.tested
        assert tested.groups is not None
        return clear_winner(np.array([losses(before), losses(after)]), tested, tested.groups[:, 0], CLEAR)[1]

    def _logit(self, compared: Trials) -> Chain:
        width = len(compared.detectors) // _COMPARED
        return ConditionalLogit().utility(compared, width, bool(self.monotone))

    def _members(self, trial_by_trial: Fit, compared: Trials) -> Branches:
        """From the `_COMPARED` scores to the `_MEMBERS`, each on a scale like a log-odds."""
        blocks = np.arange(len(compared.detectors)).reshape(_COMPARED, -1)
        scores, _, borda, rrf = (Select(columns=tuple(each)) for each in blocks.tolist())

        def standardised(forms: Chain) -> Chain:
            centre, spread = Scaling.of(transform(forms, compared), compared.row_weights)
            return (*forms, Scale(centre=centre.tolist(), factor=(1 / spread).tolist()))

        own = scores, *trial_by_trial.forms
        ranked = (standardised((each, *_total(blocks.shape[1]))) for each in (borda, rrf))
        own = own if trial_by_trial.calibrated else standardised(own)
        return Branches(chains=(own, self._logit(compared), *ranked))


def _weigh(members: Floats, tested: Trials) -> Linear:
    """Weights that are shrunk toward the usual ones, with none left on members that hardly count."""
    usual = np.array(list(_MEMBERS.values()))
    kept, weights = np.ones(len(usual), np.bool_), np.zeros(len(usual))
    while True:
        line = fit_choices(members[:, kept], tested, _TOWARD_USUAL * np.eye(kept.sum()), usual[kept])
        weights[~kept], weights[kept] = 0, line.weights
        if kept.sum() == 1 or min(line.weights) > _LEAST_WEIGHT:
            return Linear(weights=np.maximum(weights, _LEAST_WEIGHT * kept).tolist(), bias=line.bias)
        kept[np.where(kept, weights, np.inf).argmin()] = False
