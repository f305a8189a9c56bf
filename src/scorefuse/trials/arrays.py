"""Turns arrays and data frames in memory into inputs and trials."""

import sys
from collections.abc import Callable, Mapping, Sequence, Sized
from contextlib import suppress
from typing import Any

import numpy as np

from scorefuse.base.arrays import Floats, Ints
from scorefuse.base.errors import InputError
from scorefuse.base.words import listed
from scorefuse.trials.coding import Coding
from scorefuse.trials.columns import as_codes, as_numbers, as_times, varying
from scorefuse.trials.labels import MAX_CLASSES, Labels, read_labels
from scorefuse.trials.queries import grouped_by_query
from scorefuse.trials.table import Codes, Inputs, SideRoles, Trials

MAX_DETECTORS = 1000  # a wider table is almost surely features, or transposed
NO_ROLES = SideRoles()
_FEWEST_FOR_COPY = 30  # among fewer trials, a yes/no detector may well get them all right


def position_names(count: int) -> tuple[str, ...]:
    """The names of the columns of a table that has none."""
    return tuple(f"x{column}" for column in range(count))


def _comes_from(library: str, value: object, kind: str) -> bool:
    """`isinstance`, without importing the library."""
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))


def _record(row: Any) -> Mapping[Any, Any] | None:
    """A row's values by name, if it has names."""
    if isinstance(row, Mapping):
        return row
    if isinstance(row, tuple) and hasattr(row, "_fields"):
        return dict(zip(row._fields, row, strict=True))
    if _comes_from("pandas", row, "Series") and list(row.index) != list(range(len(row))):
        return dict(zip(_unique_texts(list(row.index)), row.tolist(), strict=True))
    return None


def _is_one_column(series: Any, wanted: Sequence[str] | None) -> bool:
    """Whether a pandas Series holds one detector's scores, and not one trial's."""
    if wanted is None or len(wanted) > 1:
        return wanted is None
    [name] = wanted
    by_name = series.index.inferred_type in ("string", "mixed", "mixed-integer")
    return series.name == name or not by_name


def by_column(X: Any, wanted: Sequence[str] | None = None) -> Any:
    """Turn named rows, and lazy, Arrow or structured tables, into something that gives columns by name.

    `wanted` are a model's columns. Anything else, such as a frame or a plain array, is returned as it is.
    """
    if isinstance(X, Mapping | Inputs):
        return X
    if isinstance(X, np.ndarray | np.void):
        return {name: X[name] for name in X.dtype.names} if X.dtype.names else X
    if _comes_from("polars", X, "LazyFrame"):
        names = X.collect_schema().names()
        chosen = [at for at, name in enumerate(names) if wanted is None or name in wanted]
        return X.select(sys.modules["polars"].nth(chosen or range(len(names)))).collect()
    if _comes_from("dask.dataframe", X, "DataFrame"):
        return X[[name for name in X.columns if wanted is None or str(name) in wanted] or X.columns].compute()
    if _comes_from("pyarrow", X, "Table") or _comes_from("pyarrow", X, "RecordBatch"):
        return dict(zip(_unique_texts(X.column_names), X.columns, strict=True))
    if _comes_from("pandas", X, "Series") and _is_one_column(X, wanted):
        return X
    rows = X if isinstance(X, list | tuple) and X and _record(X[0]) is not None else [X]
    if (first := _record(rows[0])) is None:
        return X
    unnamed_model = wanted is not None and set(wanted) == set(position_names(len(wanted)))
    if unnamed_model and not isinstance(rows[0], Mapping) and "x0" not in first:
        return X
    return _transposed(rows, wanted)


def _transposed(rows: Sequence[Any], wanted: Sequence[str] | None) -> dict[Any, list[Any]]:
    """The columns of named rows. A name that only some rows have is missing in the others."""
    records = []
    for number, row in enumerate(rows, start=1):
        if (record := _record(row)) is None:
            raise InputError(f"row {number:,} is a {type(row).__name__}, but the first row has names")
        records.append(record)
    names = dict.fromkeys(name for record in records for name in record)
    kept = [name for name in names if wanted is None or str(name) in wanted] or names
    return {name: [record.get(name) for record in records] for name in kept}


def column_names(X: Any) -> tuple[str, ...] | None:
    """The table's own names, if it has any. pandas' default 0, 1, 2 are positions."""
    if _comes_from("polars", X, "LazyFrame"):
        return tuple(X.collect_schema())
    X = by_column(X)
    names = list(X) if isinstance(X, Mapping) else list(getattr(X, "columns", ()))
    return None if names == list(range(len(names))) else _unique_texts(names)


def _unique_texts(names: Sequence[object]) -> tuple[str, ...]:
    texts = tuple(map(str, names))
    if len(set(texts)) < len(texts):
        raise InputError(f"columns share a name: {listed({n: 0 for n in texts if texts.count(n) > 1})}")
    return texts


def as_inputs(
    X: Any,
    detectors: Sequence[str] | None = None,
    roles: SideRoles = NO_ROLES,
    codings: Sequence[Coding] = (),
) -> Inputs:
    """Read a frame, a mapping of columns or an array.

    `detectors` picks the score columns by name; without it, every column with no other role is one. An
    array has no names, so it must hold just the model's columns, in the order of fitting.
    """
    if isinstance(X, Inputs):
        return X if detectors is None else _reordered(X, detectors)
    X = by_column(X, None if detectors is None else (*detectors, *roles.names))
    names = column_names(X)
    if names is None:
        array = _as_table(X, detectors, roles)
        names = _array_names(array.shape[1], detectors, roles)
        if array.dtype.kind in "biuf" and not roles.names:
            return Inputs(scores=array.astype(np.float64, copy=False), detectors=names)
        columns = dict(zip(names, array.T, strict=True))
    else:
        keys = dict(zip(names, X if isinstance(X, Mapping) else X.columns, strict=True))
        wanted = names if detectors is None else (*detectors, *roles.names)
        columns = {name: _at_least_one_row(X[keys[name]]) for name in wanted if name in keys}
    chosen = tuple(name for name in names if name not in roles.names) if detectors is None else detectors
    _check_present([*chosen, *roles.names], names)
    if not 0 < len(chosen) <= MAX_DETECTORS:
        raise InputError(f"a table needs 1 to {MAX_DETECTORS:,} score columns, not {len(chosen):,}")
    if len({len(column) for column in columns.values()}) > 1:
        raise InputError("the columns differ in length")
    columns |= {
        each.detector: each.decoded(columns[each.detector]) for each in codings if each.detector in columns
    }
    scores = np.array([as_numbers(columns[name], f"column {name!r}") for name in chosen]).T
    scoring = detectors is not None
    side = {name: _side_column(columns[name], name, roles, scoring) for name in roles.names}
    return Inputs(scores=scores, detectors=tuple(chosen), roles=roles, side=side)


def _check_present(wanted: Sequence[str], names: Sequence[str]) -> None:
    if absent := [name for name in wanted if name not in names]:
        raise InputError(f"the table has no column {listed(absent)}; it has {listed(names)}")


def _reordered(inputs: Inputs, detectors: Sequence[str]) -> Inputs:
    if inputs.detectors == tuple(detectors):
        return inputs
    _check_present(detectors, inputs.detectors)
    return inputs.select([inputs.detectors.index(name) for name in detectors])


def _at_least_one_row(column: Any) -> Any:
    is_value = isinstance(column, str | bytes) or not isinstance(column, Sized)
    return [column] if is_value or getattr(column, "shape", None) == () else column


def _as_table(X: Any, detectors: Sequence[str] | None, roles: SideRoles) -> np.ndarray[Any, Any]:
    try:
        array = np.asarray(np.ma.filled(X.astype(np.float64), np.nan) if np.ma.isMaskedArray(X) else X)
    except ValueError as error:
        raise InputError("the rows of the score table differ in length") from error
    if array.ndim == 1:  # one detector's scores, or one trial for a model of several
        one_trial = detectors is not None and len(detectors) + len(roles.names) > 1
        return array[None, :] if one_trial else array[:, None]
    if array.ndim != 2:
        raise InputError(f"scores must be a table of trials x detectors, not of shape {array.shape}")
    return array


def _array_names(width: int, detectors: Sequence[str] | None, roles: SideRoles) -> tuple[str, ...]:
    if detectors is None:
        if not 0 < width <= MAX_DETECTORS:
            raise InputError(f"a table needs 1 to {MAX_DETECTORS:,} score columns, not {width:,}")
        return position_names(width)
    names = (*detectors, *roles.names)
    if width != len(names):
        raise InputError(f"the model reads {len(names)} columns ({listed(names)}), but the array has {width}")
    return position_names(width) if roles.names and set(names) == set(position_names(width)) else names


def _side_column(values: Any, name: str, roles: SideRoles, fork_safe: bool) -> Floats | Codes:
    what = f"column {name!r}"
    if name not in roles.ids and "categor" not in str(getattr(values, "dtype", "")).lower():
        with suppress(InputError):  # a quality measure that is text is a category
            return as_numbers(values, what)
    return as_codes(values, what, fork_safe).by_value()


def as_groups(columns: Sequence[Codes]) -> Ints:
    """Number the subjects of one or two id columns together. A trial with no id is its own subject."""
    if not 1 <= len(columns) <= 2:
        raise InputError(f"groups are one column of subject ids, or two for pairs, not {len(columns)}")
    levels = sorted({level for column in columns for level in column.levels})
    groups = np.column_stack([column.among(levels) for column in columns])
    unknown = groups == len(levels)
    groups[unknown] += np.arange(np.count_nonzero(unknown))
    return groups


def as_weights(values: Any) -> Floats:
    weights = as_numbers(values, "the sample weights")
    wrong = np.flatnonzero(~np.isfinite(weights) | (weights < 0))
    if len(wrong):
        raise InputError(f"row {wrong[0] + 1}: a weight cannot be {weights[wrong[0]]}")
    return weights


def wrong_counts(counts: Floats) -> Ints:
    """The rows that hold no whole number of trials."""
    return np.flatnonzero(~np.isfinite(counts) | (counts < 0) | (counts != np.rint(counts)))


def _as_counts(values: Any) -> Floats:
    counts = as_numbers(values, "the counts")
    if len(wrong := wrong_counts(counts)):
        raise InputError(f"row {wrong[0] + 1}: a count is a whole number of trials, not {counts[wrong[0]]}")
    return counts


def counted(weights: Floats | None, counts: Floats | None) -> Floats | None:
    """`Trials.weights`, from the weight of one trial of each row and the number of them."""
    return weights if counts is None else counts if weights is None else weights * counts


def _id_columns(groups: Any) -> list[Any]:
    if hasattr(groups, "columns"):
        return [groups[name] for name in groups.columns]
    return list(np.asarray(groups).T) if np.ndim(groups[:1]) == 2 else [groups]


def as_trials(
    X: Any,
    y: Any,
    *,
    positive: object = None,
    groups: Any = None,
    sample_weight: Any = None,
    kinds: Any = None,
    counts: Any = None,
    time: Any = None,
    roles: SideRoles = NO_ROLES,
) -> Trials:
    """Join scores with their labels, subjects, weights, kinds of negative, counts and times."""
    inputs = as_inputs(X, roles=roles)
    labels = y if isinstance(y, Labels) else read_labels(y, positive)
    weights = None if sample_weight is None else as_weights(sample_weight)
    subjects = None if groups is None else as_groups([as_codes(c, "groups") for c in _id_columns(groups)])
    named = None if kinds is None else as_codes(kinds, "kinds")
    repeats, times = (
        None if counts is None else _as_counts(counts),
        None if time is None else as_times(time, "time"),
    )
    sized = {"labels": labels.is_positive, "weights": weights, "groups": subjects, "kinds": named}
    for what, column in (sized | {"counts": repeats, "times": times}).items():
        if column is not None and len(column) != len(inputs):
            raise InputError(f"there are {len(inputs):,} trials but {len(column):,} {what}")
    trials = Trials(
        scores=inputs.scores,
        detectors=inputs.detectors,
        roles=inputs.roles,
        side=inputs.side,
        labels=labels.is_positive,
        weights=counted(weights, repeats),
        counts=repeats,
        time=varying(times),
        groups=subjects,
        kinds=labels.kinds if named is None else negative_kinds(named, labels),
        positive_kinds=positive_kinds(named, labels),
    )
    return grouped_by_query(trials)


def positive_kinds(column: Codes | None, labels: Labels) -> Codes | None:
    """The kinds that a column gives the positives, if it tells them apart; or else those of their labels."""
    if column is None:
        return labels.positive_kinds
    levels = tuple(column.levels[code] for code in np.unique(column.codes[labels.is_positive]) if code >= 0)
    if not 1 < len(levels) < MAX_CLASSES:
        return labels.positive_kinds
    return Codes(np.where(labels.is_positive & (column.codes >= 0), column.among(levels), -1), levels)


def negative_kinds(
    column: Codes, labels: Labels, place: Callable[[int], str] = lambda row: f"row {row + 1}"
) -> Codes | None:
    """Keep the levels that negatives have, and give positives none. The column may be for positives alone."""
    negatives = column.codes[~labels.is_positive]
    if negatives.max(initial=-1) < 0 <= column.codes.max(initial=-1) and len(negatives):
        return labels.kinds
    if negatives.min(initial=0) < 0:
        row = np.flatnonzero(~labels.is_positive & (column.codes < 0))[0]
        raise InputError(f"{place(int(row))}: this negative trial has no kind")
    levels = tuple(column.levels[code] for code in np.flatnonzero(np.bincount(negatives)))
    if len(levels) >= MAX_CLASSES:
        raise InputError(f"there are {len(levels):,} kinds of negative, and the limit is {MAX_CLASSES - 1}")
    return Codes(np.where(labels.is_positive, -1, column.among(levels)), levels)


def check_both_classes(trials: Trials) -> None:
    if not len(trials):
        raise InputError("there are no trials")
    for name, count in (("positive", trials.positives), ("negative", trials.negatives)):
        if not count:
            zero = "" if trials.weights is None else " with a weight above zero"
            raise InputError(f"no {name} trials{zero}: the labels hold one class only, and both are needed")


def check_no_label_copy(trials: Trials) -> None:
    """Refuse a column that has one value for every positive and another for every negative."""
    scores, labels = trials.scores, trials.labels
    if len(labels) < _FEWEST_FOR_COPY:
        return
    positive, negative = scores[labels.argmax()], scores[labels.argmin()]
    first = slice(_FEWEST_FOR_COPY)  # these rows rule out nearly every column
    suspects = (scores[first] == np.where(labels[first, None], positive, negative)).all(axis=0)
    for at in np.flatnonzero(suspects & (positive != negative)).tolist():
        if (scores[:, at] == np.where(labels, positive[at], negative[at])).all():
            raise InputError(f"column {trials.detectors[at]!r} of X is a copy of the labels y: leave it out")
