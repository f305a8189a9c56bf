"""The tables that every later stage works on."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from scorefuse.base.arrays import Bools, Floats, Ints, Rows, take_rows
from scorefuse.base.errors import InputError
from scorefuse.base.words import choices

NUMERIC_ID = "-?[0-9]+([.][0-9]+)?"  # a pattern that databases read as Python does


@dataclass(frozen=True, eq=False)
class Codes:
    """A column of text: each row's position in `levels`, or -1 where it is empty."""

    codes: Ints
    levels: tuple[str, ...]

    def __getitem__(self, rows: Rows) -> "Codes":
        return Codes(self.codes[rows], self.levels)

    def __len__(self) -> int:
        return len(self.codes)

    def by_value(self) -> "Codes":
        """Levels that are numbers first, in numeric order, as if a file had not held them as text.

        The order of two levels does not depend on which others there are, so SQL can repeat it.
        """
        is_number = re.compile(NUMERIC_ID).fullmatch
        values = [float(level) if is_number(level) else np.inf for level in self.levels]
        order = np.argsort(values, kind="stable")
        if (np.diff(order) == 1).all():
            return self
        return Codes(np.append(order.argsort(), -1)[self.codes], tuple(map(self.levels.__getitem__, order)))

    def among(self, levels: Sequence[str]) -> Ints:
        """Each row's position in other `levels`, or `len(levels)` where it is not one of them."""
        position = {level: index for index, level in enumerate(levels)}
        table = [position.get(level, len(levels)) for level in self.levels]
        return np.array([*table, len(levels)], dtype=np.int64)[self.codes]


@dataclass(frozen=True)
class SideRoles:
    """The columns that a model reads beside the scores."""

    user: str | None = None
    quality: tuple[str, ...] = ()
    access: str | None = None
    segment: str | None = None
    amount: str | None = None
    query: str | None = None
    candidate: str | None = None
    classes: tuple[str, ...] = ()  # the candidates of every query, if the table came with wide columns

    def __post_init__(self) -> None:
        if self.query and self.access:
            raise InputError("--query and --access cannot be combined: pool each candidate's samples first")
        if self.candidate and self.query in (None, self.candidate):
            raise InputError("--candidate needs --query, another column, to say whose candidates they are")

    @property
    def pool(self) -> str | None:
        """The column whose rows are scored together, and so must stay together."""
        return self.access or self.query

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.user, self.access, self.segment, self.query, self.candidate)))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.ids, *self.quality, *filter(None, [self.amount]))))


@dataclass(frozen=True, eq=False, kw_only=True)
class Inputs:
    """What a model sees of some trials. The arrays may be the caller's own: never write to them."""

    scores: Floats  # trials x detectors, in either memory order; NaN where missing
    detectors: tuple[str, ...]
    roles: SideRoles = field(default_factory=SideRoles)
    side: Mapping[str, Floats | Codes] = field(default_factory=dict)  # by the names in `roles`

    def __len__(self) -> int:
        return len(self.scores)

    def position(self, detector: str) -> int:
        """The column of a detector that a user named."""
        if detector not in self.detectors:
            raise InputError(f"no detector {detector!r}: {choices(str(detector), self.detectors)}")
        return self.detectors.index(detector)

    def ids(self, name: str | None) -> Codes:
        """The side column of users, accesses or segments, by its name in `roles`."""
        column = self.side[name or ""]
        assert isinstance(column, Codes)
        return column

    def amounts(self, otherwise: float) -> Floats:
        """The side column of amounts, with `otherwise` where it is empty."""
        column = self.side[self.roles.amount or ""]
        if isinstance(column, Codes):
            raise InputError(f"column {self.roles.amount!r} must hold amounts as numbers, but holds text")
        if len(wrong := np.flatnonzero((column < 0) | np.isinf(column))):
            place = f"row {wrong[0] + 1}, column {self.roles.amount!r}"
            raise InputError(f"{place}: an amount is what a miss costs, so it cannot be {column[wrong[0]]}")
        return np.where(np.isnan(column), otherwise, column)

    def take(self, rows: Rows) -> Self:
        side = {name: column[rows] for name, column in self.side.items()}
        return replace(self, scores=take_rows(self.scores, rows), side=side)

    def select(self, columns: Sequence[int]) -> Self:
        """Keep only the detectors at these positions."""
        names = tuple(self.detectors[column] for column in columns)
        return replace(self, scores=self.scores[:, list(columns)], detectors=names)

    def named(self, detectors: Sequence[str]) -> Self:
        """Keep only these detectors, in this order."""
        return (
            self if tuple(detectors) == self.detectors else self.select(list(map(self.position, detectors)))
        )

    def oriented(self, lower: Sequence[str]) -> Self:
        """Negate the `lower` detectors, so that higher means positive in every column."""
        if not lower:
            return self
        signs = np.array([-1.0 if name in lower else 1.0 for name in self.detectors])
        return replace(self, scores=self.scores * signs)


@dataclass(frozen=True, eq=False, kw_only=True)
class Trials(Inputs):
    """Inputs with their true answers."""

    labels: Bools  # true for a positive
    weights: Floats | None = None  # each row's share in every sum, its `counts` included; may be 0
    counts: Floats | None = None  # the independent trials that each row stands for; None is one each
    copies: Floats | None = None  # the duplicate rows merged into each: one trial, with their summed weight
    time: Floats | None = None  # when each trial took place, in any unit; splits then run forward
    groups: Ints | None = None  # trials x 1 subject codes, or x 2 (one numbering) where both people recur
    kinds: Codes | None = None  # the kind of each negative, and -1 for positives
    positive_kinds: Codes | None = None  # the kind of each positive, and -1 for negatives
    rows: Ints | None = None  # each row's number in the whole table, kept through splits and samples
    subgroups: Mapping[str, Codes] = field(default_factory=dict)  # columns to give rates by

    @property
    def strata(self) -> Ints:
        """0 for a positive, and from 1 for each kind of negative."""
        return (~self.labels).astype(np.int64) if self.kinds is None else self.kinds.codes + 1

    @property
    def strata_count(self) -> int:
        return 2 if self.kinds is None else len(self.kinds.levels) + 1

    @property
    def told_by_strata(self) -> bool:
        """Whether counts by stratum hold all that a policy's limits and costs can ask of these trials."""
        return self.positive_kinds is None and self.roles.segment is None and self.roles.amount is None

    @cached_property
    def row_weights(self) -> Floats:
        """The weights, or ones."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @cached_property
    def class_rows(self) -> tuple[Ints, Ints]:
        """The row numbers of the positives, and of the negatives."""
        return np.flatnonzero(self.labels), np.flatnonzero(~self.labels)

    @cached_property
    def positives(self) -> float:
        return self._total(self.labels)

    @cached_property
    def negatives(self) -> float:
        return self._total(~self.labels)

    @property
    def prevalence(self) -> float:
        """The share of positives, by weight."""
        return self.positives / (self.positives + self.negatives)

    @property
    def splits_by_subject(self) -> bool:
        """A user-specific model serves known users, so its trials are split within them."""
        return self.groups is not None and self.roles.user is None

    def scaled_to_effective_size(self) -> Self:
        """Scale each class's weights to Kish's effective size, as a fit takes their sum for evidence."""
        if self.weights is None or self.weights is self.counts:
            return self
        weights = self.weights.copy()
        for side in (self.labels & (weights > 0), ~self.labels & (weights > 0)):
            own = weights[side] / weights[side].max(initial=0)
            each = own if self.counts is None else own / self.counts[side]
            weights[side] = own * (own.sum() / (own @ each or 1))
        return replace(self, weights=None if self.counts is None and np.all(weights == 1) else weights)

    def _total(self, rows: Bools) -> float:
        return float(np.count_nonzero(rows) if self.weights is None else self.weights[rows].sum())

    def take(self, rows: Rows) -> Self:
        if isinstance(rows, np.ndarray) and rows.dtype == bool:  # a mask would be searched for each column
            rows = np.flatnonzero(rows)
        return replace(
            super().take(rows),
            labels=self.labels[rows],
            weights=None if self.weights is None else self.weights[rows],
            counts=None if self.counts is None else self.counts[rows],
            copies=None if self.copies is None else self.copies[rows],
            time=None if self.time is None else self.time[rows],
            rows=None if self.rows is None else self.rows[rows],
            subgroups={name: column[rows] for name, column in self.subgroups.items()},
            groups=None if self.groups is None else self.groups[rows],
            kinds=None if self.kinds is None else self.kinds[rows],
            positive_kinds=None if self.positive_kinds is None else self.positive_kinds[rows],
        )

    def with_scores(self, scores: Floats, names: Sequence[str] | None = None) -> Self:
        """The same trials under other columns, such as normalised or fused scores."""
        table = scores[:, None] if scores.ndim == 1 else scores
        if names is None:
            same = table.shape[1] == len(self.detectors)
            names = self.detectors if same else [f"x{column}" for column in range(table.shape[1])]
        return replace(self, scores=table, detectors=tuple(names))


def fitting_rows(trials: Trials) -> Trials:
    """The trials to fit on: without rows that count for nothing, unless they are an access's samples."""
    return without_zero_weights(trials) if trials.roles.access is None else one_weight_per_access(trials)


def one_weight_per_access(trials: Trials) -> Trials:
    """The same rows, with each access's weight on its first row alone."""
    if trials.roles.access is None:
        return trials
    access = trials.ids(trials.roles.access)
    if access.codes.min(initial=0) < 0:
        raise InputError(f"row {access.codes.argmin() + 1}, column {trials.roles.access!r}: the id is empty")
    _, first, members = np.unique(access.codes, return_index=True, return_inverse=True)
    mixed = np.flatnonzero(trials.labels != trials.labels[first][members])
    if len(mixed):
        raise InputError(
            f"row {mixed[0] + 1}: access {access.levels[access.codes[mixed[0]]]!r} has both positive and "
            "negative samples, but one access gets one decision"
        )
    weights = np.zeros(len(trials))
    weights[first] = trials.row_weights[first]
    return replace(trials, weights=weights)


def without_zero_weights(trials: Trials) -> Trials:
    """The rows whose weight is above 0."""
    return trials if trials.weights is None or trials.weights.all() else trials.take(trials.weights > 0)
