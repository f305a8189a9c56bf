"""A table too large for memory as a `Dataset`: samples stand in for it, and counts are exact."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from scorefuse.base.arrays import Bools, Floats, Ints
from scorefuse.io.dataset import Dataset, Scorer
from scorefuse.io.raw_table import Table
from scorefuse.io.roles import (
    Roles,
    codes_of,
    labelled_trials,
    model_inputs,
    subgroups_of,
    times_of,
    weights_and_counts,
)
from scorefuse.io.survey import Drawn, Survey, addresses, per_class
from scorefuse.io.workers import Result
from scorefuse.trials.duplicates import merge_duplicates
from scorefuse.trials.table import Codes, Trials

HARDEST = 20_000  # of each class are all kept; of the next as many every second, then every fourth
_MANY_COPIES = 0.02  # to a row, on average: fewer change a variance by less than this share


class Part(NamedTuple):
    number: int
    table: Table
    trials: Trials  # without groups, whose codes would mean nothing outside this part
    included: Bools | None  # the rows on this stream's side of a split; None for all


@dataclass(frozen=True)
class _Side:
    """One side of a split, by subject if there are subjects. A hash places each row, so parts agree."""

    share: float  # that is tested
    seed: int
    tested: bool
    after: float | None = None  # in a split by time, the last time that is not tested

    def holds(self, table: Table, roles: Roles, places: Ints) -> Bools:
        """A pair of subjects across the split is on neither side."""
        if self.after is not None:
            return np.asarray((times_of(table, roles.time or "") > self.after) == self.tested)
        if not roles.group or roles.user is not None:  # a model per user serves known users
            return self._holds(places)
        sides = []
        for name in roles.group:
            ids = codes_of(table, name)
            keys = np.array([*(zlib.crc32(level.encode()) for level in ids.levels), 0], dtype=np.int64)
            sides.append(self._holds(np.where(ids.codes < 0, places, keys[ids.codes])))
        return sides[0] & sides[-1]

    def _holds(self, keys: Ints) -> Bools:
        """The mixing step of SplitMix64 turns each key into a uniform number."""
        bits = keys.view(np.uint64) + np.random.SeedSequence(self.seed).generate_state(1, np.uint64)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
        return np.asarray((bits < np.uint64(self.share * 2**64)) == self.tested)


@dataclass(frozen=True)
class _Reader:
    """Makes trials of a part, which by itself may lack a class or a kind."""

    roles: Roles
    meanings: Mapping[str, tuple[bool, int]]  # of each label: whether it is positive, and its kind
    kinds: tuple[str, ...]
    side: _Side | None = None

    def call(self, function: Callable[[Part], Result], number: int, table: Table) -> Result:
        roles, table = self.roles, table.spelled_like(self.roles.beside_scores)
        labels = codes_of(table, roles.label)
        positive, kind = map(np.array, zip(*map(self.meanings.__getitem__, labels.levels), strict=True))
        is_positive, kinds = positive[labels.codes], None
        if roles.kind is not None and self.kinds:
            codes = codes_of(table, roles.kind).among(self.kinds)
            kinds = Codes(np.where(is_positive, -1, codes), self.kinds)
        elif self.kinds:
            kinds = Codes(kind[labels.codes], self.kinds)
        inputs = model_inputs(table, roles.scores or (), roles.side, roles.missing, roles.codings)
        weights, counts = weights_and_counts(table, roles)
        trials = Trials(**vars(inputs), labels=is_positive, weights=weights, counts=counts, kinds=kinds)
        included = (
            self.side.holds(table, roles, addresses(number, np.arange(len(table)))) if self.side else None
        )
        return function(Part(number, table, trials, included))


@dataclass(frozen=True, eq=False)
class Stream(Dataset):
    survey: Survey
    drawn: Drawn  # the rows of `trials`
    reader: _Reader

    @classmethod
    def of(cls, survey: Survey, trials: Trials, roles: Roles) -> "Stream":
        """Go on with the trials and roles that were made of `survey.table`."""
        labels = codes_of(survey.drawn.table, roles.label)
        examples = np.unique(labels.codes, return_index=True)[1]
        kinds = trials.kinds or Codes(np.full(len(trials), -1), ())
        meanings = {
            labels.levels[labels.codes[row]]: (bool(trials.labels[row]), int(kinds.codes[row]))
            for row in examples
        }
        return cls(
            survey.drawn.weighted(trials), survey, survey.drawn, _Reader(roles, meanings, kinds.levels)
        )

    @property
    def streamed(self) -> bool:
        return True

    @property
    def independent(self) -> bool:
        return self.trials.groups is None and self.reader.roles.weight is None and self.trials.told_by_strata

    @property
    def rows(self) -> int:
        return self.survey.rows

    @property
    def own_weights(self) -> Floats:
        return self.trials.row_weights / self.drawn.shares

    @property
    def for_fitting(self) -> Trials:
        """The weights stay, since the rows that they stand for are real evidence."""
        return replace(self.trials, rows=np.arange(len(self.trials)))

    def map(self, title: str, function: Callable[[Part], Result], whole: bool = False) -> Iterator[Result]:
        """One pass over the table. Unless `whole`, it reads only the columns that a `Part` needs."""
        roles = self.reader.roles if self.reader.side else replace(self.reader.roles, group=())
        columns = self.survey.drawn.table.frame.columns if whole else roles.columns
        return self.survey.parts.map(title, partial(self.reader.call, function), columns)

    def count(self, tally: Callable[[Trials], Floats], detectors: tuple[str, ...]) -> Floats:
        narrow = replace(
            self, reader=replace(self.reader, roles=replace(self.reader.roles, scores=detectors))
        )
        return sum(narrow.map("Counting", partial(_tally_part, tally)), np.zeros(()))

    def distinct(self) -> Dataset:
        """If the sample shows that many rows have copies, it must stand in: counts cannot tell them apart."""
        merged = merge_duplicates(self.trials)
        for label in () if merged.copies is None else (False, True):
            assert merged.copies is not None
            copies, shares = (
                merged.copies[merged.labels == label],
                self.drawn.shares[self.trials.labels == label],
            )
            if len(shares) and copies @ (copies - 1) * shares.mean() > _MANY_COPIES * len(shares):
                return Dataset(merged)
        return self

    def split(self, share: float, seed: int) -> "tuple[Dataset, Dataset] | None":
        after = None
        if self.trials.time is not None:
            sampled = super().split(share, seed)
            if sampled is None or self.trials.splits_by_subject:  # only the sample shows a subject's time
                return sampled
            times = sampled[0].trials.time
            after = None if times is None else float(times.max())
        train, test = (self._on(_Side(share, seed, tested, after)) for tested in (False, True))
        both_classes = all(side.trials.positives and side.trials.negatives for side in (train, test))
        return (train, test) if both_classes else None

    def _on(self, side: _Side) -> "Stream":
        held = side.holds(self.drawn.table, self.reader.roles, self.drawn.addresses)
        rows = np.flatnonzero(held & (self.trials.row_weights > 0))
        reader = replace(self.reader, side=side)
        return Stream(self.trials.take(rows), self.survey, self.drawn.take(rows), reader)

    def sample(self, pilot: Callable[[Trials], Scorer], seed: int) -> "Stream":
        """All of a rare class, all the hardest trials, and the rest with weights."""
        trials, score = self.trials, pilot(self.for_fitting)
        codes, classes = trials.strata, trials.strata_count
        most = per_class(self.drawn.table.frame.width, classes)
        strides = np.ceil(np.bincount(codes, self.drawn.shares, classes) / most).clip(1).astype(np.int64)
        ease = _ease(score, trials)
        steps = [
            _steps(ease[rows], self.drawn.shares[rows], strides) for rows in (trials.labels, ~trials.labels)
        ]
        draw = partial(_draw, score, strides, steps, seed)
        drawn = Drawn.joined(self.map("Drawing hard cases", draw, whole=True), self.survey.parts)
        sample = labelled_trials(drawn.table, self.reader.roles)[0]
        sample = replace(sample, subgroups=subgroups_of(drawn.table, list(trials.subgroups)))
        return replace(self, trials=drawn.weighted(sample), drawn=drawn)


def _tally_part(tally: Callable[[Trials], Floats], part: Part) -> Floats:
    return tally(part.trials if part.included is None else part.trials.take(np.flatnonzero(part.included)))


def _ease(score: Scorer, trials: Trials) -> Floats:
    scores = score(trials)
    return np.where(trials.labels, scores, -scores)


def _steps(ease: Floats, shares: Floats, strides: Ints) -> Floats:
    """For one class, each ease from which only half as many rows are drawn."""
    order = np.argsort(ease)
    ranks, running = HARDEST * 2.0 ** np.arange(int(strides.max()).bit_length()), np.cumsum(shares[order])
    return np.asarray(ease[order[running.searchsorted(ranks[ranks < running[-1]], "right")]])


def _draw(score: Scorer, strides: Ints, steps: list[Floats], seed: int, part: Part) -> Drawn:
    """One row in so many is drawn, and then weighs as many. `strides` are for each stratum's easy rows."""
    trials = part.trials
    ease, strides = _ease(score, trials), strides[trials.strata]
    for own, members in zip(steps, (trials.labels, ~trials.labels), strict=True):
        hard = np.flatnonzero(members & (ease < own.max(initial=-np.inf)))
        strides[hard] = np.minimum(strides[hard], 1 << own.searchsorted(ease[hard], side="right"))
    drawn = np.random.default_rng([seed, part.number, 1]).random(len(trials)) * strides < 1
    drawn &= trials.row_weights > 0
    rows = np.flatnonzero(drawn if part.included is None else drawn & part.included)
    return Drawn.of(part.number, part.table, rows, strides[rows].astype(np.float64))
