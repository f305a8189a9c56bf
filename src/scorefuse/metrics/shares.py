"""The confidence interval of a weighted share, and of sums and ratios of shares.

A share's interval is Jeffreys' on an effective size: the number of independent, equally
weighted trials that would give the same variance (Korn and Graubard 1998). The variance is measured over
independent units: trials, subjects, or people who meet in pairs. Intervals are combined by the method of
variance estimates recovery, MOVER (Zou and Donner 2008), which keeps their asymmetry.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import NamedTuple, Self

import numpy as np

from scorefuse.base.arrays import Bools, Floats, Ints
from scorefuse.base.errors import InputError
from scorefuse.trials.table import Trials

# A few errors cannot show how errors cluster. With none, the effective size is taken halfway, on a log
# scale, from the trials to the subjects, about where normal scores that correlate 0.5 within subjects put it.
_ASSUMED_CLUSTERING = 0.5
_HALVING_SUBJECTS = 8  # this many subjects with an error halve that assumption; set by simulated coverage
_FADING = 4  # the power that keeps the assumption until most subjects have an error; set likewise
_ROUNDING = 1e-9  # relative differences below this come from floating-point sums


class Interval(NamedTuple):
    low: float
    high: float

    @property
    def complement(self) -> "Interval":
        return Interval(1 - self.high, 1 - self.low)


def check_confidence(confidence: float) -> None:
    if not isinstance(confidence, Real) or not 0 < confidence < 1:
        raise InputError(f"confidence must lie between 0 and 1, such as 0.95, not {confidence!r}")


def upper_bound(events: float, trials: float, confidence: float = 0.95) -> float:
    """The one-sided Clopper-Pearson bound on a rate. The counts may be fractional."""
    from scipy.special import betaincinv

    return 1.0 if events >= trials else float(betaincinv(events + 1, trials - events, confidence))


def _lower_bound(events: float, trials: float, confidence: float) -> float:
    from scipy.special import betaincinv

    return 0.0 if events <= 0 else float(betaincinv(events, trials - events + 1, 1 - confidence))


def clopper_pearson(events: float, trials: float, confidence: float = 0.95) -> Interval:
    """The exact two-sided interval for the rate behind `events` in independent `trials`.

    Examples
    --------
    >>> round(clopper_pearson(0, 100).high, 4)
    0.0362
    """
    check_confidence(confidence)
    if not 0 <= events <= trials:
        raise InputError(f"events must lie between 0 and the {trials!r} trials, not {events!r}")
    each_side = (1 + confidence) / 2
    return Interval(_lower_bound(events, trials, each_side), upper_bound(events, trials, each_side))


@dataclass(frozen=True, eq=False)
class Subjects:
    """Who is behind each trial. Two trials are dependent if they have a person in common."""

    count: int
    first: Ints
    second: Ints | None = None  # `count` where a trial has one person only
    pairs: Ints | None = None  # a code for each pair of people, and 0 where a trial has one person only

    @classmethod
    def of(cls, groups: Ints) -> Self:
        if groups.min(initial=0) < 0 or groups.max(initial=0) > groups.size:  # keep the counters short
            groups = np.unique(groups, return_inverse=True)[1].reshape(groups.shape)
        count = int(groups.max(initial=0)) + 1
        low, high = np.minimum(groups[:, 0], groups[:, -1]), np.maximum(groups[:, 0], groups[:, -1])
        if (alone := low == high).all():
            return cls(count, low)
        pairs = low * count + high
        if count**2 > 4 * len(groups):  # sorting is then cheaper than a counter for every possible pair
            pairs = np.unique(pairs, return_inverse=True)[1] + 1
        return cls(count, low, np.where(alone, count, high), np.where(alone, 0, pairs))

    def take(self, rows: Ints) -> Self:
        if self.second is None or self.pairs is None:
            return replace(self, first=self.first[rows])
        return replace(self, first=self.first[rows], second=self.second[rows], pairs=self.pairs[rows])

    def sums(self, values: Floats) -> Floats:
        """Each person's total."""
        sums = np.bincount(self.first, values, self.count).astype(np.float64, copy=False)
        return sums if self.second is None else sums + np.bincount(self.second, values, self.count + 1)[:-1]

    def overlap(self, values: Floats) -> float:
        """What the squares of `sums` count twice: the products of trials that have both people in common."""
        return 0.0 if self.pairs is None else float(np.square(np.bincount(self.pairs, values)[1:]).sum())


@dataclass(frozen=True, eq=False)
class Share:
    """An estimate and its interval."""

    value: float
    interval: Interval
    residuals: Floats | None = None  # by subject; they give the correlation between two estimates

    @property
    def complement(self) -> "Share":
        return Share(
            1 - self.value, self.interval.complement, None if self.residuals is None else -self.residuals
        )


@dataclass(frozen=True, eq=False)
class Sample:
    """The chosen rows of a table, such as its positives."""

    rows: Ints
    weights: Floats  # they add up to 1
    squares: Floats  # each row's sum of squared weights, over the trials that it stands for
    subjects: Subjects | None

    @classmethod
    def of(cls, trials: Trials, chosen: Bools | Floats, subjects: Subjects | None = None) -> Self:
        """Choose rows, or real-valued parts of them. Samples that share `subjects` can be combined."""
        weights = chosen if trials.weights is None else chosen * trials.weights
        rows = np.flatnonzero(weights)
        if (total := float(weights.sum())) <= 0:
            rows = rows[:0]
        shares = np.asarray(weights[rows] / (total or 1), dtype=np.float64)
        squares = shares**2 if trials.counts is None else shares**2 / trials.counts[rows]
        if subjects is None and trials.groups is not None:
            subjects = Subjects.of(trials.groups)
        return cls(rows, shares, squares, subjects and subjects.take(rows))

    @cached_property
    def size(self) -> float:
        """Kish's effective size, which leaves subjects aside."""
        return 1 / float(self.squares.sum())

    @cached_property
    def _subject_weights(self) -> Floats:
        assert self.subjects is not None
        return self.subjects.sums(self.weights)

    @property
    def subject_count(self) -> int | None:
        return None if self.subjects is None else int(np.count_nonzero(self._subject_weights))

    @cached_property
    def even_subjects(self) -> float:
        """The number of equally busy subjects whose sum would be as close to normal: it has the same skew."""
        sizes = np.abs(self._subject_weights)
        return float(np.square(sizes).sum() ** 3 / (sizes**3).sum() ** 2)

    @cached_property
    def least_size(self) -> float:
        """The effective size if each subject's trials all had one outcome."""
        if self.subjects is None:
            return self.size
        spread = float(np.square(self._subject_weights).sum()) - self.subjects.overlap(self.weights)
        return min(1 / spread, self.size)

    @property
    def dependent(self) -> bool:
        """Whether any two trials share a subject."""
        return len(self.rows) > 0 and self.least_size < self.size * (1 - _ROUNDING)

    @cached_property
    def binomial(self) -> bool:
        """Whether the trials are independent and weigh the same."""
        each = self.squares / self.weights
        return not self.dependent and bool(np.allclose(each, each[:1], rtol=_ROUNDING, atol=0))

    def widening(self, confidence: float) -> float:
        """The price of measuring a variance on few subjects: Student's t over the normal deviate, squared."""
        from scipy.special import ndtri, stdtrit

        if not self.dependent:
            return 1.0
        level = (1 + confidence) / 2
        return float(stdtrit(max(self.even_subjects - 1, 1), level) / ndtri(level)) ** 2

    def variance(self, values: Floats) -> tuple[float, Floats | None]:
        """The variance of the weighted mean of one value per chosen row, and each subject's residual."""
        centred = values - self.weights @ values
        if self.subjects is None:
            return float(self.squares @ centred**2), None
        centred *= self.weights
        residuals = self.subjects.sums(centred)
        if not self.dependent:
            return float(centred @ centred), residuals
        # Centring hides part of each subject's spread, and most of a dominant subject's.
        residuals /= np.sqrt(np.maximum(1 - self._subject_weights, _ROUNDING))
        return max(float(residuals @ residuals) - self.subjects.overlap(centred), 0.0), residuals

    def share(self, values: Bools | Floats, confidence: float, exact: bool = False) -> Share:
        """The weighted mean of `values` over the chosen rows, clipped to [0, 1], with its interval.

        `values` has an entry for every row of the table. A few may lie outside [0, 1]. `exact` takes
        Clopper and Pearson's bounds, which a test far out in the tails needs.
        """
        from scipy.special import ndtri

        if not len(self.rows):
            return Share(math.nan, Interval(0.0, 1.0))
        own = values[self.rows].astype(np.float64, copy=False)
        mean = 1.0 if own.min() >= 1 else min(max(float(self.weights @ own), 0.0), 1.0)
        (upper, lower), noise, residuals = self.effective_sizes(own, confidence)
        level = (1 + confidence) / 2
        above, below = _margin(mean, upper, level, exact), _margin(1 - mean, lower, level, exact)
        extra = float(ndtri(level)) * math.sqrt(noise)
        low, high = mean - math.hypot(below, extra), mean + math.hypot(above, extra)
        return Share(mean, Interval(low if low > _ROUNDING * mean else 0.0, min(high, 1.0)), residuals)

    def effective_sizes(self, values: Floats, confidence: float) -> tuple[list[float], float, Floats | None]:
        """The sizes behind the upper and the lower bound, the variance that they leave, and the residuals.

        Variance is left over only by values outside [0, 1].
        """
        events, masses = values.clip(0, 1), np.abs(self.weights)
        rate = float(masses @ events / masses.sum())
        size = self.size
        if events.min() < events.max():  # errors may fall on heavy rows or on light ones
            squares = float(self.squares @ events) * (1 - rate) ** 2
            size = rate * (1 - rate) / (squares + float(self.squares @ (1 - events)) * rate**2) or size
        mean = min(max(float(self.weights @ values), 0.0), 1.0)
        binomial = mean * (1 - mean) / size
        independent = max(float(self.squares @ (values - self.weights @ values) ** 2), binomial)
        noise = independent - binomial if independent > binomial * (1 + _ROUNDING) else 0.0
        # More of the rarer outcome could lie on heavy rows where none was seen.
        sizes = [min(size, self.size) if each <= 0.5 else size for each in (rate, 1 - rate)]
        if self.subjects is None:
            return sizes, noise, None
        variance, residuals = self.variance(values)
        if not self.dependent:
            return sizes, noise, residuals
        if self.subject_count == 1:
            return [self.least_size] * 2, noise, None
        assert residuals is not None
        design_effect, widening = variance / independent if independent else 0.0, self.widening(confidence)
        for side, (outcome, share) in enumerate(((events, rate), (1 - events, 1 - rate))):
            # Near an end of the scale, Student's long tail lies only on the side away from that end.
            effect = max(design_effect * widening ** min(2 * (1 - share), 1), 1.0)
            effect *= _skew_factor(-residuals if side else residuals, share, size / effect, confidence) ** 2
            measured = max(min(sizes[side], size / effect), min(self.least_size, size))
            sizes[side] = measured * min(self.least_size / measured, 1) ** self._assumed_clustering(outcome)
        return sizes, noise * max(design_effect * widening, 1.0), residuals

    def _assumed_clustering(self, events: Floats) -> float:
        """It fades as more subjects have an event, and is gone once all have one."""
        assert self.subjects is not None and self.subject_count
        seen = float(np.minimum(self.subjects.sums(events), 1).sum())
        unseen = 1 - (seen / self.subject_count) ** _FADING
        return _ASSUMED_CLUSTERING * _HALVING_SUBJECTS / (_HALVING_SUBJECTS + seen) * unseen


def _margin(rate: float, size: float, level: float, exact: bool) -> float:
    """The distance from a rate up to its bound.

    Jeffreys' bound is the exact one at half an event less. Where events are few, 95% intervals cover over 99%
    with exact bounds and under 92% with Jeffreys', so the half fades toward both ends of the scale.
    """
    events = rate * size
    relief = 0.0 if exact else 0.5 * events / (events + 1) * min(max(size - events - 1, 0), 1)
    return max(upper_bound(events - relief, size, level) - rate, 0.0)


def _skew_factor(residuals: Floats, rate: float, size: float, confidence: float) -> float:
    """How much further an upper bound must lie if a few subjects have many of the events.

    A sample with fewer such subjects than usual has both a low rate and a low variance. This is the
    Cornish-Fisher term of a studentised mean, for the skew beyond that of a binomial of this `size`.
    """
    from scipy.special import ndtri

    if not 0 < rate < 1 or (spread := float(residuals @ residuals)) < _ROUNDING**2:
        return 1.0
    skew = float(residuals**2 @ residuals) / spread**1.5 - (1 - 2 * rate) / math.sqrt(
        size * rate * (1 - rate)
    )
    deviate = max(float(ndtri((1 + confidence) / 2)), 1.0)  # the term is for tails
    return 1 + max(skew, 0.0) * (2 * deviate**2 + 1) / (6 * deviate)


def _correlation(first: Floats | None, second: Floats | None) -> float:
    """The correlation of two estimates from different trials, through each subject's residuals in both."""
    if first is None or second is None:
        return 0.0
    norms = float(np.linalg.norm(first) * np.linalg.norm(second))
    return float(first @ second) / norms if norms else 0.0


def combined_margin(margins: Floats, residuals: Sequence[Floats | None]) -> float:
    """Add up the margins of error of several estimates, as their standard deviations would add."""
    table = np.array([[_correlation(one, other) for other in residuals] for one in residuals])
    np.fill_diagonal(table, 1.0)
    return math.sqrt(max(float(margins @ table @ margins), 0.0))


def weighted_sum(shares: Sequence[Share], factors: Sequence[float]) -> Share:
    """The sum of shares times factors that are not negative.

    Its interval leaves room for any one share to be at its own limit while the others stay within theirs.
    """
    values = np.array([share.value for share in shares]) * factors
    below, above = np.abs(np.array([share.interval for share in shares]).T * factors - values)
    down, up = (
        max(
            combined_margin(own, [share.residuals for share in shares]),
            float((own + other).max() - other.sum()),
        )
        for own, other in ((below, above), (above, below))
    )
    total = float(values.sum())
    return Share(total, Interval(max(total - down, 0.0), total + up))


def ratio_interval(above: Share, below: Share) -> Interval:
    """The interval of one share over another (Donner and Zou 2012). Its upper end may be infinite."""

    def least(top: Share, bottom: Share) -> float:
        down, up = top.value - top.interval.low, bottom.interval.high - bottom.value
        cross = top.value * bottom.value - _correlation(top.residuals, bottom.residuals) * down * up
        first, second = top.value**2 - down**2, bottom.value**2 - up**2
        divisor = cross + math.sqrt(max(cross**2 - first * second, 0.0))
        return first / divisor if first > 0 and divisor > 0 else 0.0

    inverse = least(below, above)
    return Interval(least(above, below), 1 / inverse if inverse else math.inf)
