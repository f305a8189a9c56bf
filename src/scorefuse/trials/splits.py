"""Splits trials so that held-out ones are new: stratified, and with no subject on both sides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scorefuse.base.arrays import Bools, Floats, Ints
from scorefuse.trials.table import Trials

# Steps of the golden ratio spread evenly, and cannot fall in step with a table's own period.
GOLDEN = 0.6180339887498949

_HOLDOUT_PARTS = 20
_MOST_REPEATS = 2.0**53  # whole numbers are exact up to here


@dataclass(frozen=True, eq=False)
class Fold:
    """One split. The parts are cut on each use, so that many folds hold no more memory than one."""

    trials: Trials
    train_counts: Bools | Floats  # whether, or how many times, each row is in the part
    test_counts: Bools | Floats

    @property
    def train(self) -> Trials:
        return _part(self.trials, self.train_counts)

    @property
    def test(self) -> Trials:
        return _part(self.trials, self.test_counts)


@dataclass(frozen=True, eq=False)
class Folds:
    """The splits of a cross-validation. There are none when too few subjects hold one of the classes."""

    splits: Sequence[Fold]

    @cached_property
    def rows(self) -> Ints:
        """The rows of all test parts, in order."""
        return np.concatenate([np.flatnonzero(fold.test_counts) for fold in self.splits])

    @cached_property
    def tested(self) -> Trials:
        """The trials that concatenated out-of-fold results belong to."""
        tested = self.splits[0].trials.take(self.rows)
        if self.splits[0].test_counts.dtype == bool:
            return tested
        counts = [fold.test_counts[fold.test_counts > 0] for fold in self.splits]
        return replace(tested, weights=np.concatenate(counts, dtype=np.float64))


def folds(trials: Trials, count: int, seed: int) -> Folds:
    """Up to `count` folds whose training parts all hold both classes."""
    dealt = _Deal.of(trials, count, seed)
    splits = [dealt.fold(np.arange(dealt.parts) == part) for part in range(dealt.parts)]
    usable = [fold for fold in splits if _has_both(trials, fold.train_counts)]
    tested = np.sum([fold.test_counts for fold in usable], axis=0)
    return Folds(usable if len(usable) > 1 and _has_both(trials, tested) else [])


def holdout(trials: Trials, share: float, seed: int) -> Fold | None:
    """Keep about `share` of the trials for testing, or None if either part would lack a class."""
    dealt = _Deal.of(trials, _HOLDOUT_PARTS, seed)
    fold = dealt.fold(np.arange(dealt.parts) < min(max(round(share * dealt.parts), 1), dealt.parts - 1))
    return fold if _has_both(trials, fold.train_counts) and _has_both(trials, fold.test_counts) else None


def thinned(trials: Trials, per_class: int) -> Trials:
    """At most `per_class` rows of each class, evenly spread and weighted to stand for the rest."""
    if (sample := _drawn(trials, per_class)) is None:
        return trials
    each = trials.positives / (sample.positives or 1), trials.negatives / (sample.negatives or 1)
    return replace(sample, weights=sample.counts * np.where(sample.labels, *each), reweighted=True)


def sampled(trials: Trials, per_class: int) -> Trials:
    """A smaller table to validate on, whose rows count only for themselves and not for those left out."""
    drawn = None if trials.roles.access is not None else _drawn(trials, per_class)
    if drawn is None:
        return trials
    return replace(drawn, weights=None) if np.all(drawn.counts == 1) else drawn


def _drawn(trials: Trials, per_class: int) -> Trials | None:
    """Draw from each class of over `per_class` rows, weighing a row by its draws. None if there is none."""
    if len(trials) <= per_class:
        return None
    classes = [np.flatnonzero(trials.labels), np.flatnonzero(~trials.labels)]
    if max(map(len, classes)) <= per_class:
        return None
    spots = np.sort(np.arange(per_class) * GOLDEN % 1)
    rows, weights = [], []
    for members in classes:
        if len(members) <= per_class:
            rows.append(members)
            weights.append(np.ones(len(members)) if trials.weights is None else trials.weights[members])
            continue
        if trials.weights is None:
            places = (spots * len(members)).astype(np.int64)
        else:
            running = np.cumsum(trials.weights[members])
            places = np.searchsorted(running, spots * running[-1], side="right")
        places, draws = np.unique(places, return_counts=True)  # a copy of a row could land in another fold
        rows.append(members[places])
        weights.append(draws.astype(np.float64))
    return replace(
        trials.take(np.concatenate(rows)), weights=np.concatenate(weights), reweighted=not trials.has_repeats
    )


def _part(trials: Trials, counts: Bools | Floats) -> Trials:
    rows = np.flatnonzero(counts)
    part = trials.take(rows)
    return part if counts.dtype == bool else replace(part, weights=counts[rows].astype(np.float64))


def _has_both(trials: Trials, counts: Bools | Floats) -> bool:
    present = counts.astype(bool)
    labels = trials.labels[present if trials.weights is None else present & (trials.weights > 0)]
    return bool(labels.any() and not labels.all())


@dataclass(frozen=True, eq=False)
class _Deal:
    """Trials dealt into equal parts."""

    trials: Trials
    parts: int
    part_of: Ints  # rows x 1, or x 2 when a trial has two subjects
    shares: Floats | None = None  # rows x parts, when a row stands for several independent trials

    @classmethod
    def of(cls, trials: Trials, count: int, seed: int) -> "_Deal":
        rng = np.random.default_rng(seed)
        units = _units(trials)
        if units is None:
            return cls._of_rows(trials, count, rng)
        size = int(units.max()) + 1
        held = [
            np.bincount(units[:, 0], trials.counts * side, size) for side in (trials.labels, ~trials.labels)
        ]
        common, rare = held if np.count_nonzero(held[0]) > np.count_nonzero(held[1]) else held[::-1]
        parts = max(1, min(count, int(np.count_nonzero(rare))))
        order = np.lexsort((rng.random(size), -common, -rare))  # like units go to different parts
        return cls(trials, parts, _in_rounds(order, parts, rng)[units])

    @classmethod
    def _of_rows(cls, trials: Trials, count: int, rng: np.random.Generator) -> "_Deal":
        repeated = trials.has_repeats
        held = trials.counts if repeated else trials.counts > 0
        parts = max(1, int(min(count, held[trials.labels].sum(), held[~trials.labels].sum())))
        strata = trials.labels.view(np.int8) if trials.kinds is None else trials.kinds.codes
        if trials.roles.user is not None:
            strata = trials.ids(trials.roles.user).codes + trials.labels * (len(trials) + 1)
        shuffled = rng.permutation(len(trials))
        part_of = np.empty(len(trials), dtype=np.int64)
        part_of[shuffled[np.argsort(strata[shuffled], kind="stable")]] = np.arange(len(trials)) % parts
        if not repeated:
            return cls(trials, parts, part_of[:, None])
        repeats = np.clip(trials.counts - 1, 0, _MOST_REPEATS)
        shares = rng.multinomial(repeats.astype(np.int64), np.full(parts, 1 / parts)).astype(np.float64)
        shares[np.arange(len(trials)), part_of] += trials.counts > 0
        shares *= (trials.counts / (repeats + 1))[:, None]  # 1, but for counts beyond the most
        return cls(trials, parts, part_of[:, None], shares)

    def fold(self, tested: Bools) -> Fold:
        if self.shares is not None:
            return Fold(self.trials, self.shares @ ~tested, self.shares @ tested)
        first, last = tested[self.part_of[:, 0]], tested[self.part_of[:, -1]]
        return Fold(self.trials, ~(first | last), first & last)  # a pair across the split is on neither side


def _units(trials: Trials) -> Ints | None:
    """What must stay together. An access goes with the subjects of its first sample, which has its weight."""
    groups = trials.groups if trials.splits_by_subject else None
    if trials.roles.access is None:
        return groups
    _, first, access = np.unique(
        trials.ids(trials.roles.access).codes, return_index=True, return_inverse=True
    )
    return access[:, None] if groups is None else groups[first][access]


def _in_rounds(order: Ints, parts: int, rng: np.random.Generator) -> Ints:
    """Give each run of `parts` units in `order` one to a part, at random."""
    rounds = rng.permuted(np.tile(np.arange(parts), (-(-len(order) // parts), 1)), axis=1)
    part_of = np.empty(len(order), dtype=np.int64)
    part_of[order] = rounds.ravel()[: len(order)]
    return part_of
