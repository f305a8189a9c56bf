"""The test that `assume="normal-subjects"` allows: the binomial one, on an effective number of trials.

The errors of one subject come together, which multiplies the variance of an error rate by a design effect.
A few errors cannot reveal it, but all the scores can: their correlation within subjects, on the normal
scale, gives the correlation of errors at any rate. The errors' own spread is a floor under that estimate.

The effective size is `trials / (1 + partners * error correlation)`, lowered by Student's t for the number of
subjects, but not below that of subjects whose trials all agree. With two id columns the clustering is taken
by each id, by the pair, and by the person in either place, and the largest counts. A rule's yes and no are
too coarse to show a correlation, so the highest among its detectors' scores stands in.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import fdtri, ndtri, owens_t, stdtrit

from scorefuse.base.arrays import Bools, Floats, Ints
from scorefuse.metrics.shares import upper_bound
from scorefuse.trials.table import Trials

ASSUMED_CORRELATION = 0.5  # between a subject's scores, where the data cannot tell
_ASSUMPTION_WEIGHT = 20.0  # the number of errors that speak as loudly as that assumption
_LEAST_INFORMATION = 0.5  # the share of the normal scale's variance that ties must leave
_PAIR_ALLOWANCE = 2.0  # look-alike pairs are rare but err together, more than normal scores predict
_MOST_DETECTORS = 16  # that are read for their correlation
_CAUTION = 0.7  # the confidence of the upper bound that stands in for an estimated correlation


def error_correlation(correlation: float, rate: float) -> float:
    """The correlation of two errors at `rate`, when the normal scores behind them have `correlation`."""
    rate = min(max(rate, 1e-15), 1 - 1e-15)
    slope = math.sqrt((1 - correlation) / (1 + correlation))
    return max(1 - 2 * float(owens_t(ndtri(rate), slope)) / (rate * (1 - rate)), 0.0)


def widening(subjects: float, confidence: float) -> float:
    """The price of estimating a variance from few subjects: Student's t over the normal deviate, squared."""
    level = max(confidence, 0.6)
    return float(stdtrit(max(subjects - 1, 1), level) / ndtri(level)) ** 2


@dataclass(frozen=True, eq=False)
class _Grouping:
    """Lists each trial under one subject, or under both of its subjects."""

    rows: Ints | slice
    codes: Ints
    weights: Floats  # of every trial, listed or not

    def _sums(self, values: Floats) -> Floats:
        return np.bincount(self.codes, values[self.rows]).astype(np.float64, copy=False)

    @cached_property
    def sizes(self) -> Floats:
        return self._sums(self.weights)

    @cached_property
    def subjects(self) -> int:
        return int(np.count_nonzero(self.sizes))

    @cached_property
    def balanced_subjects(self) -> float:
        """The number of equally busy subjects that would be worth as much."""
        return float(self.sizes.sum() ** 2 / np.square(self.sizes).sum())

    @cached_property
    def partners(self) -> float:
        """How many other trials share a subject with the average trial."""
        own = self._sums(self.weights * np.minimum(self.weights, 1)).sum()
        return max(float((np.square(self.sizes).sum() - own) / self.weights.sum()), 0.0)

    def correlation(self, values: Floats) -> float:
        """An upper estimate of the correlation within subjects, by analysis of variance."""
        listed = float(self.sizes.sum())
        between_df, within_df = self.subjects - 1, listed - self.subjects
        if between_df < 1 or within_df < 1:
            return 1.0
        centred = values - np.average(values[self.rows], weights=self.weights[self.rows])
        present = self.sizes > 0
        between = float((self._sums(self.weights * centred)[present] ** 2 / self.sizes[present]).sum())
        within = float(self._sums(self.weights * centred**2).sum()) - between
        if within <= 1e-9 * between:
            return 1.0
        ratio = between / between_df / (within / within_df) / fdtri(between_df, within_df, 1 - _CAUTION)
        typical_size = listed * (1 - 1 / self.balanced_subjects) / between_df
        return max(float((ratio - 1) / (ratio - 1 + typical_size)), 0.0)

    def observed_excess(self, wrong: Bools) -> float:
        """The design effect, less one, that the spread of these errors over the subjects shows."""
        rate = float(np.average(wrong, weights=self.weights))
        if not 0 < rate < 1 or self.subjects < 2:
            return 0.0
        residuals = wrong - rate
        # Centring hides part of each subject's spread, and most of a dominant subject's.
        room = np.maximum(1 - self.sizes / self.sizes.sum(), 1e-12)
        spread = (self._sums(self.weights * residuals) ** 2 / room).sum()
        alone = self._sums(self.weights * np.minimum(self.weights, 1) * residuals**2).sum()
        return min(
            max(float((spread - alone) / (self.weights.sum() * rate * (1 - rate))), 0.0), self.partners
        )


@dataclass(frozen=True, eq=False)
class NormalSubjects:
    """The trials behind one error rate, of which some share a subject."""

    weights: Floats  # on a scale on which the heaviest trial weighs 1
    groups: Ints
    evidence: tuple[Floats, ...] = ()  # tables of scores that may show the dependence, best first

    @classmethod
    def of(cls, trials: Trials, rows: Bools, weights: Floats, scores: Floats | None = None) -> Self:
        """Take the rows of `trials` that have these `weights`, and of the fused `scores` if any."""
        assert trials.groups is not None
        fused = () if scores is None else (scores[rows, None],)
        return cls(weights, trials.groups[rows], (*fused, trials.scores[rows, :_MOST_DETECTORS]))

    @cached_property
    def size(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def measured(self) -> bool:
        """Whether the scores are graded finely enough to show their correlation within subjects."""
        return self._correlations is not None

    def rate(self, wrong: Bools) -> float:
        return min(float(self.weights[wrong].sum()) / self.size, 1.0)

    def expected_size(self, rate: float, correlation: float) -> float:
        """The effective size near `rate` at a given correlation, before any score is seen."""
        return self._shrunk(
            [each.partners * error_correlation(correlation, rate) for each in self._groupings]
        )

    def bound(self, wrong: Bools, confidence: float, start: float = 0.0) -> float:
        """Return an upper confidence bound on the rate of `wrong`.

        Dependence grows with the rate, so the size is taken at `start` or at the bound, whichever is higher.
        """
        observed, size_at = self.rate(wrong), self._sizer(wrong, confidence)
        rate = max(start, observed)
        while True:
            size = size_at(min(rate, max(observed, 0.5)))
            bound = upper_bound(observed * size, size, confidence)
            if bound <= rate:
                return bound
            rate = bound * 1.01

    def _sizer(self, wrong: Bools, confidence: float) -> Callable[[float], float]:
        """Read the trials once, and return the effective size as a function of the rate."""
        observed = [grouping.observed_excess(wrong) for grouping in self._groupings]
        events = self.size * min(self.rate(wrong), 1 - self.rate(wrong))
        allowance = 1.0 if len(self._groupings) == 1 else _PAIR_ALLOWANCE

        def excess(grouping: _Grouping, correlation: float, seen: float, rate: float) -> float:
            if grouping.subjects < 2:
                return grouping.partners
            predicted = grouping.partners * error_correlation(correlation, rate)
            if self.measured:
                predicted *= allowance
            else:  # an assumption gives way as errors accumulate
                trust = _ASSUMPTION_WEIGHT / (_ASSUMPTION_WEIGHT + min(events, grouping.subjects))
                predicted = trust * predicted + (1 - trust) * seen
            return min(
                max(seen, predicted) * widening(grouping.balanced_subjects, confidence), grouping.partners
            )

        correlations = self._correlations or [ASSUMED_CORRELATION] * len(observed)
        parts = list(zip(self._groupings, correlations, observed, strict=True))
        return lambda rate: self._shrunk([excess(*part, rate) for part in parts])

    def _shrunk(self, excesses: list[float]) -> float:
        """The effective size, from each grouping's design effect less one."""
        if len(excesses) > 1:  # both ids add variance, and trials that share both were counted twice
            first, second, pair, _ = excesses
            excesses = [*excesses, first + second - pair]
        return self.size / (1 + max(excesses, default=0.0))

    @cached_property
    def _groupings(self) -> tuple[_Grouping, ...]:
        """By the one id; or else by the first id, the second, the pair, and the person in either place."""
        codes = self.groups
        if codes.min() < 0 or codes.max() > codes.size:  # a few rows of a large table need no long counters
            codes = np.unique(codes, return_inverse=True)[1].reshape(codes.shape)
        first, second, everyone = codes[:, 0], codes[:, -1], slice(None)
        strangers = np.flatnonzero(first != second)
        if not len(strangers):
            return (_Grouping(everyone, first, self.weights),)
        pairs = np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]
        rows = np.concatenate((np.arange(len(first)), strangers))
        people = _Grouping(rows, np.concatenate((first, second[strangers])), self.weights)
        return (*(_Grouping(everyone, each, self.weights) for each in (first, second, pairs)), people)

    @cached_property
    def _correlations(self) -> list[float] | None:
        """Each grouping's correlation in the fused scores; or, if those are too coarse, in any detector."""
        for columns in self.evidence:
            found = [each for column in columns.T if (each := self._correlations_in(column))]
            if found:
                return [max(each) for each in zip(*found, strict=True)]
        return None

    def _correlations_in(self, scores: Floats) -> list[float] | None:
        """Rank the scores onto the normal scale, ties at their mean. None if ties hide too much."""
        values, rows = np.unique(scores, return_inverse=True)
        shares = np.bincount(rows, self.weights, len(values)) / self.size
        edges = np.minimum(np.concatenate(([0.0], shares.cumsum())), 1)
        density = np.exp(-(ndtri(edges) ** 2) / 2) / math.sqrt(2 * math.pi)
        means = -np.diff(density) / np.maximum(shares, 1e-12)
        information = float((shares * means**2).sum())  # ties weaken a correlation by this factor at most
        if information < _LEAST_INFORMATION:
            return None
        normal = means[rows]
        return [min(grouping.correlation(normal) / information, 1.0) for grouping in self._groupings]
