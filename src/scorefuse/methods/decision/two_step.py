"""Traditional fusion: each detector takes its own best threshold, and then the votes are scored together."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np

from scorefuse.base.arrays import Bools, Floats, Ints
from scorefuse.base.errors import InputError
from scorefuse.base.threads import thread_map
from scorefuse.base.words import listed
from scorefuse.methods.decision.search.problem import FNR, FPR, PRICES, THREADED_ROWS, Problem
from scorefuse.methods.decision.truth_tables import pattern_chances, vote_patterns
from scorefuse.methods.method import Fit, Method, Task, check_choice, check_number
from scorefuse.methods.normalize.bounds import HUGE
from scorefuse.methods.score.solvers.weighting import Scaling
from scorefuse.metrics.calibration import sigmoid
from scorefuse.metrics.curve import Curve, inside_gap
from scorefuse.model.chain import transform
from scorefuse.model.forms import Form
from scorefuse.model.forms.rule import MAX_DETECTORS, PatternScores, WeightedVotes
from scorefuse.trials.splits import subsample
from scorefuse.trials.table import Trials

Density: TypeAlias = Literal["gaussian", "kernel"]

_DENSITY_SAMPLE, _GRID = 4000, 500  # trials of each class, and thresholds: a density is smooth between them
SAMPLE = 50_000  # trials of each class on which to compare sets of thresholds
_PICKING_SAMPLE = 10_000  # and on which to pick detectors, which takes a pass for each pair
# Certifying on other trials may have to tighten the cut, so the loss at stricter limits counts a little too.
_STRICTER, _FALLBACK_WEIGHT = 0.6, 0.25
_LEAST_SMOOTHING = 1e-9  # keeps the ratio of a pure or unseen pattern finite


def own_thresholds(
    trials: Trials, problem: Problem, every_price: bool, density: Density | None = None
) -> tuple[tuple[int, ...], Floats]:
    """Each detector's cheapest threshold at the task's costs, or at each of `PRICES`.

    Errors are counted, or taken from a `density` of each class. The cheapest threshold is then where the
    densities' ratio equals that of the costs (equation 20).

    Return the detectors that beat chance at some threshold, and their thresholds: candidates x detectors.
    A vote that never changes tells nothing, so accepting or rejecting every trial is not a choice.
    """
    costs = problem.task.costs
    fnr_weights = np.ones(len(PRICES)) if every_price else np.array([costs.fnr_weight])
    fpr_weights = PRICES if every_price else np.array([costs.fpr_weight])

    def cheapest(scores: Floats) -> list[float]:
        curve = Curve.of(scores, trials.labels, trials.weights)
        lowest, fpr, fnr = (values[1:-1] for values in curve.hull)
        if not len(lowest):
            return []
        modelled = density and _modelled_rates(trials.with_scores(scores), density)
        lowest, fpr, fnr = modelled or (lowest, fpr, fnr)
        best = lowest[(np.outer(fnr_weights, fnr) + np.outer(fpr_weights, fpr)).argmin(axis=1)]
        if modelled:
            return list(best.tolist())
        below = (-np.inf if each is None else each for each in map(curve.score_below, best))
        return list(map(inside_gap, below, best))

    found = thread_map(cheapest, problem.scores, problem.task.threads if len(trials) >= THREADED_ROWS else 1)
    columns = tuple(column for column, thresholds in enumerate(found) if thresholds)
    distinct = dict.fromkeys(zip(*(found[column] for column in columns), strict=True))
    return columns, np.array(list(distinct) or [()])


def _modelled_rates(alone: Trials, density: Density) -> tuple[Floats, Floats, Floats] | None:
    """Thresholds across one detector's scores, and its FPR and FNR there. None if a class has no spread."""
    from scipy.special import ndtr

    sample = subsample(alone.take(np.abs(alone.scores[:, 0]) < HUGE), _DENSITY_SAMPLE)
    sides = [sample.take(sample.labels == label) for label in (False, True)]
    if not all(len(side) and np.ptp(side.scores) for side in sides):
        return None
    scores, below = sample.scores[:, 0], []
    thresholds = np.union1d(
        np.linspace(scores.min(), scores.max(), _GRID), np.quantile(scores, np.linspace(0, 1, _GRID))
    )
    for side in sides:
        [centre], [spread] = Scaling.of(side.scores, side.row_weights)
        if density == "gaussian":
            below.append(ndtr((thresholds - centre) / spread))
        else:
            width = 1.06 * spread * len(side) ** -0.2  # Silverman's rule
            below.append(np.average(ndtr((thresholds - side.scores) / width), 0, side.row_weights))
    return thresholds, 1 - below[0], below[1]


def rates_by_cut(problem: Problem, scores: Floats) -> Floats:
    """Cuts x rates: the problem's error rates at each threshold on one score per row."""
    ranks = np.unique(-scores, return_inverse=True)[1] + 1  # place 0 stays empty, for rejecting all
    accepted = np.array([np.bincount(ranks, effects).cumsum() for effects in problem.effects])
    return np.asarray(problem.base + accepted.T)


@dataclass(frozen=True, eq=False)
class Votes:
    """How some detectors vote on some trials. Arrays by class hold the negatives, then the positives."""

    trials: Trials
    problem: Problem  # of the same trials
    columns: tuple[int, ...]
    thresholds: Floats

    def of_detector(self, position: int) -> Bools:
        return np.asarray(self.problem.scores[self.columns[position]] >= self.thresholds[position])

    @cached_property
    def counts(self) -> Floats:
        """Classes x rows. A trial with no score at all counts for nothing."""
        effects = self.problem.effects
        return np.array([effects[FPR] * self.trials.negatives, effects[FNR] * -self.trials.positives])

    @cached_property
    def yes_rates(self) -> Floats:
        """Classes x detectors: each one's FPR and TPR, smoothed by half a trial."""
        yes = np.array([self.counts @ self.of_detector(position) for position in range(len(self.columns))])
        rates = (yes.reshape(-1, 2).T + 0.5) / (self.counts.sum(axis=1, keepdims=True) + 1)
        return np.asarray(np.minimum(rates, 1 - 1e-15))

    @cached_property
    def independent_llr(self) -> Floats:
        """Each pattern's log-likelihood ratio if the votes are independent."""
        negative, positive = np.log(pattern_chances(self.yes_rates))
        return np.asarray(positive - negative)

    @cached_property
    def pattern_counts(self) -> Floats:
        """Classes x patterns."""
        patterns = np.zeros(self.problem.rows, dtype=np.int64)
        for position in range(len(self.columns)):
            patterns += patterns + self.of_detector(position)
        return _by_pattern(patterns, self.counts, len(self.columns))

    def keep(self, positions: list[int]) -> "Votes":
        columns = tuple(self.columns[position] for position in positions)
        return replace(self, columns=columns, thresholds=self.thresholds[positions])

    def weighted_form(self, weights: Floats, bias: float) -> WeightedVotes:
        return WeightedVotes(**self._fields, weights=weights.tolist(), bias=bias)

    def table_form(self, scores: Floats) -> PatternScores:
        return PatternScores(**self._fields, scores=scores.tolist())

    @property
    def _fields(self) -> dict[str, Any]:
        return {
            "columns": self.columns,
            "thresholds": self.thresholds.tolist(),
            "missing_votes_yes": self.problem.task.on_missing == "accept",
        }


Combine: TypeAlias = Callable[[Votes], Form]  # gives the log-likelihood ratio of the votes


def fit_two_step(
    trials: Trials, task: Task, combine: Combine, density: Density | None, most: int | None = None
) -> Fit:
    """Threshold each detector for the costs or, under limits, for the costs that serve those best.

    Of more than `most` detectors, the most useful are kept.
    """
    problem = Problem.of(trials, task)
    columns, candidates = own_thresholds(trials, problem, problem.limited, density)
    votings, notes = [Votes(trials, problem, columns, thresholds) for thresholds in candidates], []
    if most is not None and len(columns) > most:
        kept = _most_useful(_on_sample(votings[0], _PICKING_SAMPLE), most)
        votings = [voting.keep(kept) for voting in votings]
        names = listed(trials.detectors[column] for column in votings[0].columns)
        notes.append(f"Of {len(trials.detectors)} detectors, these vote: {names}.")
    best = votings[0]
    if len(votings) > 1:
        sample = _on_sample(best, SAMPLE)
        best = min(
            votings, key=lambda each: _combined_loss(replace(sample, thresholds=each.thresholds), combine)
        )
    return Fit((combine(best),), threshold=task.costs.bayes_threshold, notes=tuple(notes))


def _on_sample(voting: Votes, per_class: int) -> Votes:
    sample = subsample(voting.trials, per_class)
    return replace(voting, trials=sample, problem=Problem.of(sample, voting.problem.task))


def _combined_loss(voting: Votes, combine: Combine) -> tuple[bool, float]:
    """Whether the limits are missed, and a loss that also values a good stricter cut to fall back on."""
    problem, scores = voting.problem, transform((combine(voting),), voting.trials)[:, 0]
    rates, worst = rates_by_cut(problem, scores), problem.weights.sum()
    loss, stricter = (
        each.loss(rates).min() for each in (problem, replace(problem, most=problem.most * _STRICTER))
    )
    return bool(loss > worst), float(loss + _FALLBACK_WEIGHT * min(stricter, worst))


def _most_useful(voting: Votes, most: int) -> list[int]:
    """Add, one at a time, the vote that leaves the classes overlapping least (by Bhattacharyya)."""
    votes = {position: voting.of_detector(position) for position in range(len(voting.columns))}
    patterns, chosen = np.zeros(voting.problem.rows, dtype=np.int64), list[int]()
    while len(chosen) < most:
        overlaps = {
            position: np.sqrt(_by_pattern(2 * patterns + vote, voting.counts, len(chosen) + 1).prod(0)).sum()
            for position, vote in votes.items()
        }
        chosen.append(min(overlaps, key=overlaps.__getitem__))
        patterns += patterns + votes.pop(chosen[-1])
    return sorted(chosen)


def _by_pattern(patterns: Ints, counts: Floats, detectors: int) -> Floats:
    return np.array([np.bincount(patterns, of_class, 1 << detectors) for of_class in counts])


@dataclass(frozen=True)
class ChairVarshney(Method):
    """Each detector's own best threshold, then votes weighed by how reliable they are.

    Parameters
    ----------
    density
        Set each threshold by the ratio of "gaussian" or "kernel" densities, instead of by counted errors.
    """

    pooling = "mean"
    density: Density | None = None

    def __post_init__(self) -> None:
        _check_density(self.density)

    def fit(self, trials: Trials, task: Task) -> Fit:
        return fit_two_step(trials, task, _weigh, self.density)


def _check_density(density: object) -> None:
    if density is not None:
        check_choice("density", density, Density)


def _weigh(voting: Votes) -> Form:
    fpr, tpr = voting.yes_rates
    on_yes, on_no = np.log(tpr / fpr), np.log((1 - tpr) / (1 - fpr))
    return voting.weighted_form(on_yes - on_no, float(on_no.sum()))


@dataclass(frozen=True)
class Bks(Method):
    """Each pattern of votes gets the answer that was cheaper on the training trials.

    Parameters
    ----------
    smoothing
        Trials added to each pattern and shared between the classes as Chair-Varshney expects, so that it
        decides the patterns that were seldom or never seen.
    max_detectors
        From a wider table, this many of the most useful detectors vote.
    density
        As for `ChairVarshney`.
    """

    pooling = "mean"
    smoothing: float = 2.0
    max_detectors: int = 8
    density: Density | None = None

    def __post_init__(self) -> None:
        _check_density(self.density)
        check_number("smoothing", self.smoothing, 0.0)
        check_number("max_detectors", self.max_detectors, 1, MAX_DETECTORS)

    def fit(self, trials: Trials, task: Task) -> Fit:
        return fit_two_step(trials, task, self._combine, self.density, self.max_detectors)

    def _combine(self, voting: Votes) -> Form:
        prior_log_odds = math.log(voting.trials.positives / voting.trials.negatives)
        log_odds = voting.independent_llr + prior_log_odds
        expected = sigmoid(np.array([-log_odds, log_odds]))
        negative, positive = np.log(voting.pattern_counts + max(self.smoothing, _LEAST_SMOOTHING) * expected)
        return voting.table_form(positive - negative - prior_log_odds)


@dataclass(frozen=True)
class Kam(Method):
    """Chair-Varshney, corrected for the correlations between votes.

    Parameters
    ----------
    order
        The most votes in one correlation: 2 for pairs. With all of them, this is `bks` without smoothing.
    floor
        The least that a correction may be. A shortened expansion can go below zero.
    max_detectors
        From a wider table, this many of the most useful detectors vote.
    density
        As for `ChairVarshney`.
    """

    pooling = "mean"
    order: int = 2
    floor: float = 0.3
    max_detectors: int = 8
    density: Density | None = None

    def __post_init__(self) -> None:
        _check_density(self.density)
        check_number("order", self.order, 2)
        if not isinstance(self.floor, Real) or not 0 < self.floor <= 1:
            raise InputError(f"floor must be above 0 and at most 1, not {self.floor!r}")
        check_number("max_detectors", self.max_detectors, 1, MAX_DETECTORS)

    def fit(self, trials: Trials, task: Task) -> Fit:
        return fit_two_step(trials, task, self._combine, self.density, self.max_detectors)

    def _combine(self, voting: Votes) -> Form:
        negative, positive = (
            np.maximum(_correction(counts, yes, self.order), self.floor)
            for counts, yes in zip(voting.pattern_counts, voting.yes_rates, strict=True)
        )
        return voting.table_form(voting.independent_llr + np.log(positive / negative))


def _correction(counts: Floats, yes: Floats, order: int) -> Floats:
    """For one class, how many times likelier each pattern is than under independence.

    This is the Bahadur-Lazarsfeld sum, over sets of at most `order` detectors, of the product of their
    standardised votes times that product's mean.
    """
    # For each detector: the constant 1 and its standardised vote (rows), on a no and a yes (columns).
    bases = [np.array([[1, 1], [-odds, 1 / odds]]) for odds in np.sqrt(yes / (1 - yes))]
    correlations = _along_votes(bases, counts / (counts.sum() or 1))  # one per subset of the detectors
    correlations[vote_patterns(len(yes)).sum(axis=1) > order] = 0
    return _along_votes([basis.T for basis in bases], correlations)


def _along_votes(matrices: list[Floats], values: Floats) -> Floats:
    """Multiply by the Kronecker product of 2 x 2 `matrices` without forming it."""
    for position, matrix in enumerate(matrices):
        values = (matrix @ values.reshape(1 << position, 2, -1)).ravel()
    return values
