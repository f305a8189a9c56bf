"""Splits, cross-fitting and subsampling. Held-out trials are new: no subject is on both sides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from scorefuse.base import progress
from scorefuse.base.arrays import Bools, Floats, Ints
from scorefuse.base.threads import thread_map
from scorefuse.trials.table import Trials

Fitted = TypeVar("Fitted")

# Steps of the golden ratio spread evenly, and cannot fall in step with a table's own period.
_GOLDEN = 0.6180339887498949

_FIRST_TRAINING = 1 / 3  # of the trials, in a forward split; a fit on fewer says little of the whole
_HOLDOUT_PARTS = 20  # so a holdout's share is met to within 5%
_MOST_COUNT = 2.0**53  # whole numbers are exact up to here


@dataclass(frozen=True, eq=False)
class Fold:
    """One split. The parts are cut on each use, so that many folds hold no more memory than one."""

    trials: Trials
    train_counts: Bools | Floats  # whether each row is in the part, or how many of its `counts` are
    test_counts: Bools | Floats

    @property
    def train(self) -> Trials:
        return _part(self.trials, np.flatnonzero(self.train_counts), self.train_counts)

    @property
    def test(self) -> Trials:
        return _part(self.trials, np.flatnonzero(self.test_counts), self.test_counts)


@dataclass(frozen=True, eq=False)
class Splits:
    """The folds of a cross-validation. There are none when too few subjects hold one of the classes."""

    folds: Sequence[Fold]

    @cached_property
    def rows(self) -> Ints:
        """The rows of all test parts, in order."""
        return np.concatenate([np.flatnonzero(fold.test_counts) for fold in self.folds])

    @property
    def forward(self) -> bool:
        """Whether the folds run forward in time, so that none trains on the last one's test part."""
        last = self.folds[-1].test_counts > 0
        return len(self.folds) > 1 and not any(fold.train_counts[last].any() for fold in self.folds)

    @cached_property
    def tested(self) -> Trials:
        """The test parts one after another: the trials that out-of-fold results belong to."""
        counts: NDArray[Any] = np.concatenate([fold.test_counts[fold.test_counts > 0] for fold in self.folds])
        return _part(self.folds[0].trials.take(self.rows), slice(None), counts)


@dataclass(frozen=True, eq=False)
class CrossFit(Generic[Fitted]):
    """What was fitted on the training part of each fold."""

    splits: Splits
    fits: Sequence[Fitted]

    def out_of_fold(self, score: Callable[[Fitted, Trials], NDArray[Any]], threads: int = 1) -> NDArray[Any]:
        """A value for each of `splits.tested`, from the fit that did not see it."""
        pairs = zip(self.fits, self.splits.folds, strict=True)
        return np.concatenate(thread_map(lambda pair: score(pair[0], pair[1].test), pairs, threads))


def cross_fit(splits: Splits, fit: Callable[[Trials], Fitted], threads: int = 1) -> CrossFit[Fitted]:
    """Call `fit` on the training part of each fold."""
    with progress.step("Cross-validating", len(splits.folds)) as advance:

        def one(fold: Fold) -> Fitted:
            fitted = fit(fold.train)
            advance(1)
            return fitted

        return CrossFit(splits, thread_map(one, splits.folds, threads))


def k_fold(trials: Trials, count: int, seed: int) -> Splits:
    """Up to `count` folds whose training parts all hold both classes.

    They are stratified; or, where the trials have a time that allows it, each trains on what came before.
    """
    if trials.time is not None:
        ages, edges = _ages(trials), np.linspace(_FIRST_TRAINING, 1, count + 1)
        forward = _usable(trials, [_forward(trials, ages, *pair) for pair in pairwise(edges)])
        if forward.folds:
            return forward
    partition = _Partition.of(trials, count, seed)
    return _usable(
        trials, [partition.fold(np.arange(partition.parts) == part) for part in range(partition.parts)]
    )


def _usable(trials: Trials, folds: Sequence[Fold]) -> Splits:
    usable = [fold for fold in folds if _has_both(trials, fold.train_counts) and fold.test_counts.any()]
    tested = np.sum([fold.test_counts for fold in usable], axis=0)
    return Splits(usable if len(usable) > 1 and _has_both(trials, tested) else [])


def holdout(trials: Trials, share: float, seed: int) -> Fold | None:
    """Keep about `share` of the trials for testing, the latest if they have a time.

    None if either part would lack a class.
    """
    if trials.time is not None:
        ages = _ages(trials)
        fold = _forward(trials, ages, max(1 - share, float(ages[ages > 0].min(initial=1))), 1.0)
    else:
        partition = _Partition.of(trials, _HOLDOUT_PARTS, seed)
        parts = partition.parts
        fold = partition.fold(np.arange(parts) < min(max(round(share * parts), 1), parts - 1))
    return fold if _has_both(trials, fold.train_counts) and _has_both(trials, fold.test_counts) else None


def _ages(trials: Trials) -> Floats:
    """For each row and each of its subjects, the share of the rarer class that is no later.

    Trials of one time stay together. So do a subject's, which stand at their mean rank in time.
    """
    assert trials.time is not None
    times, units = trials.time[:, None], _units(trials)
    if units is not None:
        ranks = np.sort(trials.time).searchsorted(trials.time).repeat(units.shape[1])
        times = (np.bincount(units.ravel(), ranks) / np.maximum(np.bincount(units.ravel()), 1))[units]
    rare = trials.labels if 2 * np.count_nonzero(trials.labels) < len(trials) else ~trials.labels
    ascending = np.sort(times[rare, 0])
    return np.asarray(ascending.searchsorted(times, side="right") / max(len(ascending), 1))


def _forward(trials: Trials, ages: Floats, start: float, stop: float) -> Fold:
    """Train up to `start`, and test from there to `stop`. A pair across `start` is on neither side."""
    first, last = ages.min(axis=1), ages.max(axis=1)
    train, test = last <= start, (first > start) & (last <= stop)
    return (
        Fold(trials, train, test)
        if trials.counts is None
        else Fold(trials, train * trials.counts, test * trials.counts)
    )


def subsample(trials: Trials, per_class: int, *, reweight: bool = True) -> Trials:
    """At most `per_class` rows of each class, evenly spread. A table within that comes back as it is.

    With `reweight` the rows stand for those left out, so sums estimate the whole table's. Without it they
    count only for themselves, as an interval needs, and accesses and queries are left whole.
    """
    if len(trials) <= per_class or (not reweight and trials.roles.pool is not None):
        return trials
    classes = trials.class_rows
    if max(map(len, classes)) <= per_class:
        return trials
    rows, draws = map(np.concatenate, zip(*(_draw(trials, each, per_class) for each in classes), strict=True))
    sample = replace(trials.take(rows), weights=draws, counts=None)
    if reweight:
        scales = trials.positives / (sample.positives or 1), trials.negatives / (sample.negatives or 1)
        return replace(sample, weights=draws * np.where(sample.labels, *scales))
    if np.all(draws == 1):
        return replace(sample, weights=None)
    return sample if trials.counts is None else replace(sample, counts=np.minimum(draws, trials.counts[rows]))


def importance_sample(importance: Floats, size: int) -> tuple[Ints, Floats]:
    """About `size` rows, drawn in proportion to their importance, and the chance that each had.

    Unlike `subsample` it ignores the classes. Dividing a row's weight by its chance keeps sums unbiased.
    """
    rate = size / importance.sum()
    sure = importance >= 1 / rate  # these are kept once, and the places that they leave go to the rest
    rate = max(rate, (size - np.count_nonzero(sure)) / (importance @ ~sure or 1))
    draws = np.arange(1.0, len(importance) + 1) * _GOLDEN
    draws -= np.floor(draws)
    rows = np.flatnonzero(draws < importance * rate)
    return rows, np.minimum(importance[rows] * rate, 1)


def _draw(trials: Trials, members: Ints, size: int) -> tuple[Ints, Floats]:
    """Rows drawn in proportion to their weight, and how often. A class within `size` keeps its weights."""
    if len(members) <= size:
        return members, np.ones(len(members)) if trials.weights is None else trials.weights[members]
    spots = _spots(size)
    if trials.weights is None:
        places = (spots * len(members)).astype(np.int64)
    else:
        running = np.cumsum(trials.weights[members])
        places = np.searchsorted(running, spots * running[-1], side="right")
    first = np.flatnonzero(np.diff(places, prepend=-1))  # a copy of a row could land in another fold
    return members[places[first]], np.diff(first, append=size).astype(np.float64)


@lru_cache(maxsize=16)  # fits ask for the same few sizes again and again
def _spots(size: int) -> Floats:
    return np.sort(np.arange(size) * _GOLDEN % 1)


def _part(trials: Trials, rows: Ints | slice, counts: Bools | Floats) -> Trials:
    part = trials.take(rows)
    if counts.dtype == bool or part.counts is None:
        return part
    own = counts[rows].astype(np.float64)
    return replace(part, weights=part.row_weights / part.counts * own, counts=own)


def _has_both(trials: Trials, counts: Bools | Floats) -> bool:
    present = counts.astype(bool)
    labels = trials.labels[present if trials.weights is None else present & (trials.weights > 0)]
    return bool(labels.any() and not labels.all())


@dataclass(frozen=True, eq=False)
class _Partition:
    """Trials shared out among equal parts."""

    trials: Trials
    parts: int
    part_of: Ints  # rows x 1, or x 2 when a trial has two subjects
    shares: Floats | None = None  # rows x parts, when a row stands for several independent trials

    @classmethod
    def of(cls, trials: Trials, count: int, seed: int) -> "_Partition":
        rng = np.random.default_rng(seed)
        units = _units(trials)
        if units is None:
            return cls._of_rows(trials, count, rng)
        size = int(units.max()) + 1
        classes = (trials.labels, ~trials.labels)
        held = [np.bincount(units[:, 0], trials.row_weights * side, size) for side in classes]
        common, rare = held if np.count_nonzero(held[0]) > np.count_nonzero(held[1]) else held[::-1]
        parts = max(1, min(count, int(np.count_nonzero(rare))))
        order = np.lexsort((rng.random(size), -common, -rare))  # like units go to different parts
        return cls(trials, parts, _in_rounds(order, parts, rng)[units])

    @classmethod
    def _of_rows(cls, trials: Trials, count: int, rng: np.random.Generator) -> "_Partition":
        held = trials.row_weights > 0 if trials.counts is None else trials.counts
        parts = max(1, int(min(count, held[trials.labels].sum(), held[~trials.labels].sum())))
        strata = trials.labels.view(np.int8) if trials.kinds is None else trials.kinds.codes
        if trials.roles.user is not None:
            strata = trials.ids(trials.roles.user).codes + trials.labels * (len(trials) + 1)
        shuffled = rng.permutation(len(trials))
        part_of = np.empty(len(trials), dtype=np.int64)
        part_of[shuffled[np.argsort(strata[shuffled], kind="stable")]] = np.arange(len(trials)) % parts
        if trials.counts is None:
            return cls(trials, parts, part_of[:, None])
        # A row's first trial goes to its own part, and the others fall at random.
        others = np.clip(trials.counts - 1, 0, _MOST_COUNT)
        shares = rng.multinomial(others.astype(np.int64), np.full(parts, 1 / parts)).astype(np.float64)
        shares[np.arange(len(trials)), part_of] += trials.counts > 0
        shares *= (trials.counts / (others + 1))[:, None]  # 1, but for counts beyond the most
        return cls(trials, parts, part_of[:, None], shares)

    def fold(self, tested: Bools) -> Fold:
        if self.shares is not None:
            return Fold(self.trials, self.shares @ ~tested, self.shares @ tested)
        first, last = tested[self.part_of[:, 0]], tested[self.part_of[:, -1]]
        return Fold(self.trials, ~(first | last), first & last)  # a pair across the split is on neither side


def _units(trials: Trials) -> Ints | None:
    """What must stay together. An access goes with the subjects of its first sample, which has its weight."""
    groups = trials.groups if trials.splits_by_subject else None
    if trials.roles.pool is None:
        return groups
    _, first, access = np.unique(trials.ids(trials.roles.pool).codes, return_index=True, return_inverse=True)
    return access[:, None] if groups is None else groups[first][access]


def _in_rounds(order: Ints, parts: int, rng: np.random.Generator) -> Ints:
    """Give each run of `parts` units in `order` one to a part, at random."""
    rounds = rng.permuted(np.tile(np.arange(parts), (-(-len(order) // parts), 1)), axis=1)
    part_of = np.empty(len(order), dtype=np.int64)
    part_of[order] = rounds.ravel()[: len(order)]
    return part_of
