"""The one test behind every limit: is `errors / base` at most a given rate?

The trials are summed into independent units: rows, or subjects. A limit holds exactly when a unit's
`errors - rate * base` has a mean of at most 0. Gaffke's test decides that for any distribution of units: it
adds the worst unit that the sample could have missed, gives every unit a random exponential weight, and takes
the chance that the weighted sum is above 0 as its p-value (Gaffke 2005; proved by Vlassis and Thomas 2026).

For equal units that are wholly right or wrong, that is the exact binomial test. For others the chance comes
from a saddlepoint, which is the best stake of a betting test; betting alone would need twice the subjects.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from scorefuse.base.arrays import Bools, Floats, Ints
from scorefuse.metrics.shares import upper_bound
from scorefuse.policy.certificate import Evidence, TestName
from scorefuse.policy.normal_subjects import NormalSubjects
from scorefuse.policy.requirement import Assumption, Limit
from scorefuse.trials.table import Trials

_EQUAL = 1e-9  # weights this close differ by rounding alone
_PER_TAIL, _MOST_UNEVEN = 20.0, 6.0  # these keep simulated lognormal and Pareto traffic within the risk
_HALVINGS = 14  # leave a bound within 0.01% of its distance from the observed rate


def largest_weight(trials: Trials) -> float:
    """The most that one trial of the table weighs, or 0 if a weight only tells the trial's class or kind.

    Ask this of the whole table: a heavy stratum in which no positive was drawn can still hold many.
    """
    if trials.weights is None:
        return 0.0
    present = trials.weights > 0
    each = trials.weights[present] / _repeats(trials)[present]
    strata = trials.strata[present]
    typical = np.bincount(strata, each) / np.maximum(np.bincount(strata), 1)
    return 0.0 if np.allclose(each, typical[strata], _EQUAL, 0) else float(each.max())


def _counts(trials: Trials) -> Floats:
    return np.ones(len(trials)) if trials.counts is None else trials.counts


def _repeats(trials: Trials) -> Floats:
    """The trials in each row, whether they are independent or copies."""
    return _counts(trials) if trials.copies is None else trials.copies


class RateTest:
    """Tests the rate of any event among the `base` rows. Every `wrong` is a mask over all the trials.

    With subjects, two rates must pass. The mean of the subjects' own rates is bounded for any distribution of
    subjects. The rate over all trials, in which busy subjects count for more, has no such bound. It allows
    for a missed subject who is as busy as the subject of a typical trial and always errs, or who does a few
    times the harm of the worst that was seen. A row and its copies are tested as a subject is.

    Parameters
    ----------
    base
        The rows that the rate is over. It may depend on the threshold, as precision's does.
    eligible
        The rows that can err, if those are not `base`: all the negatives, for precision.
    heaviest
        `largest_weight` of the whole table, if `trials` are only a part of it.
    assume, scores
        "normal-subjects" allows the test on an effective size, which reads the fused `scores` if given.
    """

    def __init__(
        self,
        trials: Trials,
        base: Bools,
        *,
        eligible: Bools | None = None,
        heaviest: float | None = None,
        assume: Assumption | None = None,
        scores: Floats | None = None,
    ) -> None:
        self._weights, self._counts, repeats = trials.row_weights, _counts(trials), _repeats(trials)
        self._base = base & (self._weights > 0)
        rows = np.flatnonzero(self._base)
        self._total, self.trials = float(self._weights[rows].sum()), float(self._counts[rows].sum())
        possible = rows if eligible is None else np.flatnonzero(eligible & (self._weights > 0))
        own = float((self._weights[possible] / repeats[possible]).max(initial=0))
        weights = self._weights / (max(largest_weight(trials) if heaviest is None else heaviest, own) or 1.0)
        self.weighted = bool((np.abs(weights[rows] - repeats[rows]) > _EQUAL * repeats[rows]).any())
        self._copied = trials.copies is not None and len(rows) > 0 and bool(np.ptp(repeats[rows]))
        ids = None if trials.groups is None or not len(rows) else _Ids.of(trials.groups, rows, repeats)
        self.subjects = None if trials.groups is None else ids.subjects if ids else 0
        self.dependent = ids is not None and ids.totals(rows, self._counts).max() > 1
        self.paired = self.dependent and ids is not None and ids.paired
        self.normal = None
        self._units: Sequence[_Rows | _Subjects]
        if ids is not None and self.dependent:
            self._units = ids.units(rows, weights)
            if assume is not None:
                self.normal = NormalSubjects.of(trials, self._base, weights[rows], scores)
        elif self._copied:
            self._units = _Ids(np.arange(len(trials)), None, repeats * self._base).units(rows, weights)
        else:
            self._units = [_Rows.of(rows, weights / np.maximum(repeats, 1), self._counts, self.weighted)]

    @property
    def name(self) -> TestName:
        if self.normal is not None:
            return "normal-subjects"
        if self.paired:
            return "gaffke-jackknife"
        return "gaffke" if self.dependent or self.weighted or self._copied else "binomial"

    @property
    def unequal_subjects(self) -> bool:
        """Whether the rate over all trials is tested apart from the mean of the subjects' rates."""
        return self.dependent and self.normal is None and len(self._units) > 1

    @property
    def flawless_size(self) -> float:
        """About how many independent trials these are worth if none errs, with no assumption."""
        return min(units.sums(np.empty(0, np.int64)).size for units in self._units)

    def rate(self, wrong: Bools) -> float:
        """The weighted rate in these trials."""
        return min(float(self._weights[wrong & self._base].sum()) / (self._total or 1), 1.0)

    def passes(self, wrong: Bools, most: float, confidence: float) -> bool:
        """Whether the rate in the population is shown to be at most `most`."""
        if self.normal is not None:
            return self.bound(wrong, confidence, most) <= most
        rows = np.flatnonzero(wrong & self._base)
        return all(units.sums(rows).passes(most, confidence) for units in self._units)

    def bound(self, wrong: Bools, confidence: float, most: float = 0.0) -> float:
        """The upper confidence bound on the rate. It is within `most` exactly when that limit `passes`."""
        if self.normal is not None:
            return self.normal.bound(wrong[self._base], confidence, most)
        rows, bound = np.flatnonzero(wrong & self._base), 0.0
        for sums in (units.sums(rows) for units in self._units):
            if not sums.passes(bound, confidence):
                bound = max(bound, sums.bound(confidence, most))
        return bound

    def violated(self, wrong: Bools, most: float, confidence: float) -> bool:
        """Whether the rate in the population is shown to be above `most`."""
        return self.rate(wrong) > most and self.passes(~wrong, 1 - most, confidence)

    def evidence(self, limit: Limit, wrong: Bools, confidence: float) -> Evidence:
        rate, bound = self.rate(wrong), self.bound(wrong, confidence, limit.most)
        size = self.trials if self.name == "binomial" else _size_behind(rate, bound, confidence, self.trials)
        errors = float(self._counts[wrong & self._base].sum())
        weighted = rate if self.weighted or self._copied else None
        return Evidence(limit, errors, self.trials, self.subjects, size, bound, self.name, weighted)


def limit_test(
    limit: Limit,
    trials: Trials,
    base: Bools,
    heaviest: float | None,
    assume: Assumption | None,
    scores: Floats | None = None,
) -> RateTest:
    """The test of a limit over `base`, which for a ratio over both classes may depend on the threshold."""
    if limit.is_error_rate:
        return RateTest(trials, base, heaviest=heaviest, assume=assume, scores=scores)
    rows, label = limit.rows(trials), limit.ratio.label
    eligible = rows if label is None else rows & (trials.labels == label)
    heaviest = largest_weight(trials) if heaviest is None else heaviest
    return RateTest(limit.weighted(trials), base, eligible=eligible, heaviest=heaviest, assume=assume)


def _size_behind(rate: float, bound: float, confidence: float, most: float, steps: int = 1 << 40) -> float:
    """The number of independent trials, up to `most`, that would give this bound at this rate."""

    def enough(step: int) -> bool:
        return upper_bound(rate * most * step / steps, most * step / steps, confidence) <= bound

    return most * bisect_left(range(steps), True, key=enough) / steps


@dataclass(frozen=True, eq=False)
class _Sums:
    """The errors and base of independent units, scaled so that a missed unit that always errs has 1 error."""

    errors: Floats
    base: Floats
    repeats: Floats  # how many units have these sums
    worst_base: float = 1.0
    unevenness: float = 0.0  # a missed unit may also exceed the limit by so many times the most that any does

    @cached_property
    def size(self) -> float:
        return float(self.repeats @ self.base)

    @cached_property
    def _wrong(self) -> float:
        return float(self.repeats @ self.errors)

    @cached_property
    def _binomial(self) -> bool:
        if self.worst_base < 1 or np.abs(self.base - 1).max(initial=0) > _EQUAL:
            return False
        return bool(np.abs(self.errors - np.rint(self.errors)).max(initial=0) <= _EQUAL)

    def passes(self, most: float, confidence: float) -> bool:
        if most >= 1 or most * self.size <= self._wrong:
            return most >= 1
        if self._binomial:
            return self.bound(confidence, most) <= most
        excess = self.errors - most * self.base
        missed = max(1 - most * self.worst_base, self.unevenness * excess.max())
        return _deviate(np.append(excess, missed), np.append(self.repeats, 1.0)) >= float(ndtri(confidence))

    def bound(self, confidence: float, most: float) -> float:
        if self._binomial:
            return upper_bound(
                float(self.repeats @ np.rint(self.errors)), float(self.repeats.sum()), confidence
            )
        low = self._wrong / self.size
        step = 2 * math.sqrt(max(self._wrong, 0) + 1) / self.size  # about the margin that it takes
        while not self.passes(high := min(low + step, 1.0), confidence):
            low, step = high, 2 * step
        for halving in range(_HALVINGS + 1):
            middle = most if halving == _HALVINGS else (low + high) / 2
            if low < middle < high:
                low, high = (low, middle) if self.passes(middle, confidence) else (middle, high)
        return high


def _deviate(values: Floats, repeats: Floats) -> float:
    """The normal deviate of the chance that `values`, with exponential weights, sum to less than 0.

    This is Barndorff-Nielsen's saddlepoint formula. It is -inf where the plain sum is not below 0.
    """
    if repeats @ values >= 0:
        return -math.inf
    low, high, stake = 0.0, 1 / float(values.max()), 0.0
    for _ in range(100):  # Newton's method, kept inside a bracket
        ratios = values / (1 - stake * values)
        weighted = repeats * ratios
        gradient, hessian = float(weighted.sum()), float(weighted @ ratios)
        if stake and gradient**2 <= 1e-16 * hessian:
            break
        low, high = (stake, high) if gradient < 0 else (low, stake)
        newton = stake - gradient / hessian
        stake = newton if low < newton < high else (low + high) / 2
    root = math.sqrt(2 * max(float(repeats @ np.log1p(-stake * values)), 0.0))
    if root < 1e-3:  # the formula is 0 / 0 at the mean
        return -math.inf
    return root + math.log(stake * math.sqrt(hessian) / root) / root


@dataclass(frozen=True, eq=False)
class _Rows:
    """Each trial is a unit. Trials of one weight are pooled, so that strata cost no more than two rows."""

    levels: Floats
    sizes: Floats  # trials at each level
    level_of: Ints  # by row
    counts: Floats

    @classmethod
    def of(cls, rows: Ints, weights: Floats, counts: Floats, weighted: bool) -> "_Rows":
        """`weights` are those of one trial of each row."""
        level_of, levels = np.zeros(len(weights), np.int64), np.ones(1)
        if weighted:
            levels, level_of[rows] = np.unique(weights[rows], return_inverse=True)
        return cls(levels, _tally(level_of[rows], counts[rows], len(levels)), level_of, counts)

    def sums(self, wrong: Ints) -> _Sums:
        erring = _tally(self.level_of[wrong], self.counts[wrong], len(self.levels))
        repeats = np.concatenate((erring, self.sizes - erring))
        errors = np.concatenate((self.levels, np.zeros(len(self.levels))))
        return _Sums(errors[repeats > 0], np.tile(self.levels, 2)[repeats > 0], repeats[repeats > 0])


@dataclass(frozen=True, eq=False)
class _Ids:
    """The subjects of each row, and how many trials of the base each subject is in."""

    first: Ints
    second: Ints | None  # None where no trial of the base has two subjects
    sizes: Floats

    @classmethod
    def of(cls, groups: Ints, rows: Ints, counts: Floats) -> "_Ids":
        if groups.min() < 0 or groups.max() > groups.size:  # a part of a large table needs no long counters
            groups = np.unique(groups, return_inverse=True)[1].reshape(groups.shape)
        first, second, length = groups[:, 0], groups[:, -1], int(groups.max()) + 1
        sizes = _tally(first[rows], counts[rows], length)
        strangers = rows[first[rows] != second[rows]] if groups.shape[1] > 1 else rows[:0]
        if not len(strangers):
            return cls(first, None, sizes)
        return cls(first, second, sizes + _tally(second[strangers], counts[strangers], length))

    @property
    def paired(self) -> bool:
        return self.second is not None

    @property
    def subjects(self) -> int:
        return int(np.count_nonzero(self.sizes))

    @property
    def busiest(self) -> float:
        return float(self.sizes.max())

    def units(self, rows: Ints, weights: Floats) -> list["_Subjects"]:
        """The subjects as equals, and then by their number of trials if that differs."""
        busy = self.sizes[self.first]
        if self.second is not None:
            busy = np.maximum(busy, self.sizes[self.second])
        equals = _Subjects(self, rows, weights / np.maximum(busy, 1e-300))
        if busy[rows].min() == self.busiest:
            return [equals]
        # A missed subject as busy as the busiest, who always errs, would refuse many sound tables.
        loads = self.totals(rows, weights)
        typical = max(float(loads @ loads / loads.sum()), 1.0)
        return [equals, _Subjects(self, rows, weights / typical, _unevenness(loads[loads > 0]))]

    def totals(self, rows: Ints, weights: Floats) -> Floats:
        """The weight of these rows that each subject is in."""
        totals = _tally(self.first[rows], weights[rows], len(self.sizes))
        if self.second is not None:
            strangers = self.strangers(rows)
            totals += _tally(self.second[strangers], weights[strangers], len(self.sizes))
        return totals

    def strangers(self, rows: Ints) -> Ints:
        """Those of `rows` that have two different subjects."""
        return rows[:0] if self.second is None else rows[self.first[rows] != self.second[rows]]


@dataclass(frozen=True, eq=False)
class _Subjects:
    """Each subject is a unit.

    Pairs that share a person are not independent, so a person's unit is their jackknife pseudo-value:
    twice their own error rate, less the common one. That is exact where some people err with everyone, and
    right to first order elsewhere. It leaves two people worth one independent trial.
    """

    ids: _Ids
    rows: Ints
    weights: Floats
    unevenness: float = 0.0

    @cached_property
    def _shared(self) -> Floats:
        """Each person's half of the pairs that they are in."""
        return self.ids.totals(self.ids.strangers(self.rows), self.weights) / 2

    @cached_property
    def _flawless(self) -> _Sums:
        base = (self.ids.totals(self.rows, self.weights) - self._shared)[self.ids.sizes > 0]
        worst_base = 0.5 if self.ids.paired else 1.0
        return _Sums(np.zeros(len(base)), base, np.ones(len(base)), worst_base, self.unevenness)

    def sums(self, wrong: Ints) -> _Sums:
        errors = self.ids.totals(wrong, self.weights)
        if self.ids.paired:
            errors -= self._shared * (self.weights[self.ids.strangers(wrong)].sum() / self._shared.sum())
        return replace(self._flawless, errors=errors[self.ids.sizes > 0])


def _unevenness(loads: Floats) -> float:
    """How many times the harm of the worst subject seen a missed one may do. It is 0 for even loads.

    A few very busy subjects can give most of the errors, and a sample that lacks the busiest looks both good
    and steady. How much it may lack shows in the tail of the loads, by Hill's estimator.
    """
    busiest = np.log(np.sort(loads)[-1 - math.isqrt(len(loads)) :])
    tail = float((busiest - busiest[0]).sum()) / max(len(busiest) - 1, 1)
    tail = min(tail, float(loads.var() / loads.mean() ** 2))  # a few twos among ones are no heavy tail
    return min(_PER_TAIL * tail**2, _MOST_UNEVEN)


def _tally(codes: Ints, weights: Floats, length: int) -> Floats:
    return np.bincount(codes, weights, length).astype(np.float64, copy=False)
