"""Gives each column of a table its job, and so makes trials of it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from scorefuse.base.arrays import Bools, Floats
from scorefuse.base.errors import InputError
from scorefuse.base.words import choices, listed
from scorefuse.io import cells, guessing
from scorefuse.io.codings import learn_coding, read_scores
from scorefuse.io.contents import content
from scorefuse.io.names import matching
from scorefuse.io.raw_table import Table
from scorefuse.trials.arrays import (
    MAX_DETECTORS,
    NO_ROLES,
    as_groups,
    counted,
    negative_kinds,
    positive_kinds,
    wrong_counts,
)
from scorefuse.trials.coding import Coding
from scorefuse.trials.columns import as_codes, as_text, as_times, varying
from scorefuse.trials.labels import Labels, read_labels
from scorefuse.trials.queries import grouped_by_query
from scorefuse.trials.table import Codes, Inputs, SideRoles, Trials

_NO_TIME = "none"
_SCORES = "that detector's scores"


@dataclass(frozen=True, kw_only=True)
class Roles:
    """Which column is what. `labelled_trials` settles those that are None."""

    label: str = "label"
    positive: str | Sequence[str] | None = None  # several labels are kinds of positive
    scores: tuple[str, ...] | None = None
    lower: tuple[str, ...] | None = None  # None leaves the directions to be learned
    group: tuple[str, ...] | None = None  # empty for independent trials
    weight: str | None = None
    counts: str | None = None
    time: str | None = None  # "none" for trials in no order
    kind: str | None = None
    user: str | None = None
    quality: tuple[str, ...] = ()
    access: str | None = None
    query: str | None = None
    candidate: str | None = None
    classes: tuple[str, ...] = ()  # of a table with wide columns
    segment: str | None = None
    amount: str | None = None
    missing: tuple[float, ...] = ()  # scores that mean "failed" in every detector
    order: Mapping[str, Sequence[str]] | None = None  # categories, lowest first
    codings: tuple[Coding, ...] | None = None  # of the detectors that are not plain numbers
    reasons: tuple[str, ...] = ()  # the choices that the user did not make

    @property
    def side(self) -> SideRoles:
        return SideRoles(
            self.user,
            self.quality,
            self.access,
            self.segment,
            self.amount,
            query=self.query,
            candidate=self.candidate,
            classes=self.classes,
        )

    @property
    def time_column(self) -> str | None:
        return None if self.time == _NO_TIME else self.time

    @property
    def beside_scores(self) -> tuple[str, ...]:
        named = (
            self.label,
            *(self.group or ()),
            self.weight,
            self.counts,
            self.time_column,
            self.kind,
            *self.side.names,
        )
        return tuple(dict.fromkeys(name for name in named if name is not None))

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that settled roles read."""
        return (*(self.scores or ()), *self.beside_scores)

    def describe(self) -> list[str]:
        """A line for each choice."""
        lists = {
            "Scores": self.scores,
            "Lower means positive": self.lower,
            "Subjects": self.group,
            "Weights": [self.weight],
            "Counts": [self.counts],
            "Time": [self.time_column],
            "Kinds": [self.kind],
            "User": [self.user],
            "Quality": self.quality,
            "Access": [self.access],
            "Queries": [self.query],
            "Candidates": [self.candidate],
            "Segments": [self.segment],
            "Amounts": [self.amount],
            "Read as missing": [f"{code:g}" for code in self.missing],
        }
        lines = [f"{title}: {listed(names, most=60)}" for title, names in lists.items() if names and names[0]]
        meaning = "which name the classes" if self.classes else f"where {self.positive!r} is positive"
        return [f"Labels: {self.label!r}, {meaning}", *lines, *self.reasons]


def codes_of(table: Table, name: str) -> Codes:
    """A column as categories. Only its distinct cells are tidied, which is far quicker."""
    column = table.frame[name]
    if column.dtype.is_numeric():
        return as_codes(column, f"column {name!r}")
    raw = as_codes(column if column.dtype == pl.String else cells.text(column), f"column {name!r}")
    tidy = as_codes(cells.text(pl.Series(raw.levels, dtype=pl.String)), f"column {name!r}")
    return raw if tidy.levels == raw.levels else Codes(np.append(tidy.codes, -1)[raw.codes], tidy.levels)


def _floats(table: Table, name: str) -> Floats:
    return cells.numbers(table, name).to_numpy()


def _side_column(table: Table, name: str, roles: SideRoles) -> Floats | Codes:
    column = table.column(name, "the model")
    if name == roles.amount:
        return _floats(table, column)
    is_category = isinstance(table.frame[column].dtype, pl.Categorical | pl.Enum)
    if (
        name in roles.ids
        or is_category
        or (content(table, column) != "numbers" and len(cells.parse(table, column).strays))
    ):
        return codes_of(table, column).by_value()
    return _floats(table, column)


def model_inputs(
    table: Table,
    detectors: Sequence[str],
    side_roles: SideRoles = NO_ROLES,
    missing: Iterable[float] = (),
    codings: Iterable[Coding] | None = (),
) -> Inputs:
    """Take the columns that a model reads, by name."""
    coded, own = _with_codes(table, missing), {each.detector: each for each in codings or ()}
    scores = np.empty((len(table), len(detectors)), order="F")
    for position, name in enumerate(detectors):
        scores[:, position] = read_scores(coded, table.column(name, _SCORES), own.get(name))
    return _with_side(table, scores, detectors, side_roles)


def _with_codes(table: Table, missing: Iterable[float]) -> Table:
    return replace(table, missing=(*table.missing, *map(repr, map(float, missing))))


def _learned_inputs(
    table: Table, roles: Roles, detectors: Sequence[str], labels: Bools
) -> tuple[Inputs, Roles]:
    """`model_inputs` where the codings are yet to be learned, and the roles with them."""
    coded, codings, reasons = _with_codes(table, roles.missing), [], []
    scores = np.empty((len(table), len(detectors)), order="F")
    for position, name in enumerate(detectors):
        column = table.column(name, _SCORES)
        coding, scores[:, position] = learn_coding(
            coded, column, labels, (roles.order or {}).get(column, ()), name in (roles.lower or ())
        )
        if coding != Coding(column):
            codings.append(replace(coding, detector=name))
        if coding.levels or coding.missing_codes or coding.censored:
            reasons.append(f"In {coding}")
        if set(coding.missing_codes) - set(cells.numeric_codes(table.missing_in(column))):
            reasons[-1] += f" (--missing {name}=none keeps every number)"
    settled = replace(roles, codings=tuple(codings), reasons=(*roles.reasons, *reasons))
    return _with_side(table, scores, detectors, roles.side), settled


def _with_side(table: Table, scores: Floats, detectors: Sequence[str], side_roles: SideRoles) -> Inputs:
    # A number that marks a detector's failure is an ordinary value in a side column.
    words = tuple(code for code in table.missing if not cells.numeric_codes([code]))
    side = {name: _side_column(replace(table, missing=words), name, side_roles) for name in side_roles.names}
    return Inputs(scores=scores, detectors=tuple(detectors), roles=side_roles, side=side)


def _orders(table: Table, order: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, ...]]:
    if not isinstance(order, Mapping) or any(
        isinstance(each, str) or len(each) < 2 for each in order.values()
    ):
        raise InputError("--order takes a column and two or more of its categories, from lowest to highest")
    return {table.column(name, "--order"): tuple(map(str, levels)) for name, levels in order.items()}


def _spelled(table: Table, roles: Roles) -> Roles:
    """The roles under the table's own spelling of each name."""

    def several(names: Sequence[str], option: str) -> tuple[str, ...]:
        found = tuple(table.column(name, option) for name in names)
        if len(set(found)) < len(found):
            raise InputError(f"{option} names a column twice: {listed(found)}")
        return found

    def one(name: str | None, option: str) -> str | None:
        return None if name is None else table.column(name, option)

    for code in table.missing:
        if (column := code.rpartition("=")[0]).strip():
            table.column(column, f"--missing {code}")
    return replace(
        roles,
        label=table.column(roles.label, "the labels (name another with --label)"),
        scores=None if roles.scores is None else several(roles.scores, "--scores"),
        group=None if roles.group is None else several(roles.group, "--group"),
        weight=one(roles.weight, "--weight") or table.find("sample_weight"),
        counts=one(roles.counts, "--counts") or table.find("sample_count"),
        time=one(roles.time_column, "--time") or roles.time,
        kind=one(roles.kind, "--kind"),
        user=one(roles.user, "--user"),
        quality=several(roles.quality, "--quality"),
        access=one(roles.access, "--access"),
        query=one(roles.query, "--query"),
        candidate=one(roles.candidate, "--candidate"),
        segment=one(roles.segment, "--segment"),
        amount=one(roles.amount, "--amount"),
        order=_orders(table, roles.order or {}),
        missing=tuple(dict.fromkeys((*roles.missing, *cells.numeric_codes(table.missing)))),
    )


def _labels(table: Table, roles: Roles, column: Codes) -> Labels:
    gaps = [at for at, level in enumerate(column.levels) if level.casefold() in cells.LABEL_GAPS]
    if gaps or column.codes.min(initial=0) < 0:
        rows = np.flatnonzero(np.isin(column.codes, [-1, *gaps]))
        problem = f"the label is empty ({len(rows):,} such in all); --drop-unlabelled leaves these rows out"
        raise table.cell_error(int(rows[0]), roles.label, problem)
    try:
        return read_labels(column, roles.positive, lambda row: table.locate(row, roles.label))
    except InputError as error:
        raise InputError(f"column {roles.label!r} of {table.name}: {error}") from None


def weights_of(table: Table, name: str) -> Floats:
    weights = _floats(replace(table, missing=()), name)
    if len(wrong := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
        raise table.cell_error(int(wrong[0]), name, f"a weight cannot be {weights[wrong[0]]}")
    return weights


def counts_of(table: Table, name: str) -> Floats:
    counts = _floats(replace(table, missing=()), name)
    if len(wrong := wrong_counts(counts)):
        raise table.cell_error(
            int(wrong[0]), name, f"a count is a whole number of trials, not {counts[wrong[0]]}"
        )
    return counts


def weights_and_counts(table: Table, roles: Roles) -> tuple[Floats | None, Floats | None]:
    """As `Trials` holds them."""
    counts = None if roles.counts is None else counts_of(table, roles.counts)
    return counted(None if roles.weight is None else weights_of(table, roles.weight), counts), counts


def times_of(table: Table, name: str) -> Floats:
    column = table.frame[name]
    values = column if column.dtype.is_numeric() or column.dtype.is_temporal() else cells.text(column)
    return as_times(values, f"{table.name}, column {name!r}")


def _settled_time(table: Table, roles: Roles, taken: Collection[str]) -> tuple[str, Floats | None, list[str]]:
    """The column of time, its values, and the reasons for a guess."""
    if roles.time is not None:
        return roles.time, None if roles.time == _NO_TIME else varying(times_of(table, roles.time)), []
    if (name := guessing.time_column(table, taken)) is None:
        return _NO_TIME, None, []
    try:
        times = varying(times_of(table, name))
    except InputError as error:
        return _NO_TIME, None, [f"Not read as time: {error}"]
    if times is None:
        return _NO_TIME, None, []
    return name, times, ["Splits run forward in time (--time none makes them random)"]


def _lower(names: Sequence[str], scores: Sequence[str]) -> tuple[str, ...]:
    for name in names:
        if len(matching(scores, name)) != 1:
            raise InputError(f"--lower {name!r} is not one of the scores; {choices(name, scores)}")
    return tuple(dict.fromkeys(matching(scores, name)[0] for name in names))


def labelled_trials(table: Table, roles: Roles) -> tuple[Trials, Roles]:
    """Return the trials, which may be of one class, and the roles with every choice settled."""
    given, roles = roles.scores, _spelled(table, roles)
    classes = codes_of(table, roles.label)
    labels = _labels(table, roles, classes)
    reasons = list(roles.reasons)
    group = roles.group
    if group is None:
        taken = {*roles.columns, *(roles.order or ())} - {roles.user}
        group = guessing.subject_columns(table, taken, labels.is_positive)
        if group:
            reasons.append(
                "Trials that share a subject are kept together (--group none makes them independent)"
            )
    scores = roles.scores
    if scores is None:
        scores, left_out = guessing.score_columns(
            table, classes, labels.is_positive, (*roles.beside_scores, *group), roles.order or ()
        )
        if left_out:
            reasons.append(f"Not scores: {left_out}")
        if hint := matching(scores, "weight"):
            reasons.append(f"{hint[0]!r} is read as a score (--weight {hint[0]} makes it a weight)")
    if both := [
        name for name in scores if name in (roles.label, roles.weight, roles.counts, *roles.side.names)
    ]:
        raise InputError(f"{listed(both)} cannot be a score and have another role too")
    if unused := [name for name in roles.order or () if name not in scores]:
        raise InputError(f"--order is for detectors, and {listed(unused)} is not among the scores")
    if not 0 < len(scores) <= MAX_DETECTORS:
        raise InputError(
            f"{table.name} has {len(scores):,} score columns; name 1 to {MAX_DETECTORS:,} with --scores"
        )

    time, times, why = _settled_time(table, roles, (*roles.beside_scores, *group, *scores))
    roles, reasons = replace(roles, time=time), reasons + why
    detectors = given or scores  # as the user or the model spells them
    lower = None if roles.lower is None else _lower(roles.lower, detectors)
    roles = replace(
        roles, positive=labels.positive, scores=detectors, lower=lower, group=group, reasons=tuple(reasons)
    )
    if roles.codings is None:
        inputs, roles = _learned_inputs(table, roles, detectors, labels.is_positive)
    else:
        inputs = model_inputs(table, detectors, roles.side, roles.missing, roles.codings)
    weights, counts = weights_and_counts(table, roles)
    named = None if roles.kind is None else codes_of(table, roles.kind)
    trials = Trials(
        scores=inputs.scores,
        detectors=inputs.detectors,
        roles=inputs.roles,
        side=inputs.side,
        labels=labels.is_positive,
        weights=weights,
        counts=counts,
        time=times,
        groups=as_groups([codes_of(table, name) for name in group]) if group else None,
        kinds=labels.kinds
        if named is None
        else negative_kinds(
            named, labels, lambda row: f"{table.locate(row, str(roles.kind))}, column {roles.kind!r}"
        ),
        positive_kinds=positive_kinds(named, labels),
    )
    return grouped_by_query(trials), roles


_FEW_VALUES = 12  # a column with no more, such as months or a 0 to 10 rating, is never cut into bands
_FEWEST_PER_VALUE = 20  # with fewer trials, a rate says next to nothing
_QUARTILES = (0.25, 0.5, 0.75)


def subgroups_of(table: Table, names: Sequence[str]) -> dict[str, Codes]:
    """Each column's values, or four bands of a measurement such as age."""
    return {name: _parts(table, table.column(name, "--by")) for name in names}


def _parts(table: Table, name: str) -> Codes:
    if content(table, name) == "numbers" and not len(cells.parse(table, name).strays):
        values = cells.numbers(table, name).to_numpy()
        known = values[~np.isnan(values)]
        distinct = np.unique(known)
        if len(distinct) > _FEW_VALUES and (
            len(known) < _FEWEST_PER_VALUE * len(distinct) or (distinct != distinct.round()).any()
        ):
            return _bands(values, distinct, np.quantile(known, _QUARTILES, method="inverted_cdf"))
        return as_codes(values, f"column {name!r}")  # in order of size
    return codes_of(table, name)


def _bands(values: Floats, distinct: Floats, quartiles: Floats) -> Codes:
    tops = np.union1d(quartiles, distinct[-1:])
    bottoms = distinct[np.r_[0, distinct.searchsorted(tops[:-1], "right")]]
    names = (
        as_text(low) if low == high else f"{as_text(low)} to {as_text(high)}"
        for low, high in zip(bottoms.tolist(), tops.tolist(), strict=True)
    )
    return Codes(np.where(np.isnan(values), -1, tops.searchsorted(values)), tuple(names))
