"""Tells measurements from ids and text, by a column's name and cells."""

from dataclasses import replace
from typing import Literal, TypeAlias

import polars as pl

from scorefuse.trials import cells
from scorefuse.trials.names import names_id, names_label, names_score
from scorefuse.trials.sourced import Table

Content: TypeAlias = Literal["numbers", "ids", "row numbers", "text", "empty"]

_SAMPLE = 2_000
_FEWEST_ROW_NUMBERS = 5  # a shorter run such as 1, 2, 3 may well be scores


def content(table: Table, name: str) -> Content:
    """A column of numbers with some stray text still counts as numbers, so that reading it is an error."""
    if name in table.keys:
        return "ids"
    sample = table.frame[name].gather_every(len(table) // _SAMPLE + 1)
    values, strays = cells.parse(replace(table, frame=sample.to_frame()), name)
    found = values.drop_nulls().drop_nans()
    if not len(found) and not len(strays):  # a sparse column can hide from the sample
        values, strays = cells.parse(table, name)
        found = values.drop_nulls().drop_nans()
        if not len(found) and not len(strays):
            return "empty"
    whole = (found == found.floor()).all()
    if whole and (names_id(name) or _too_long(found, sample)):
        return "ids"
    if len(strays) > len(found) * (1 if whole else 4) and not (len(found) and names_score(name)):
        return "text"
    if whole and not names_score(name):
        if sample.dtype == pl.String and sample.str.contains(r"^\s*0\d+\s*$").any():
            return "ids"
        if sample.dtype == pl.String and sample.str.contains(r"(?i)^\s*(yes|no)\s*$").any():
            return "text"
        if _counts_rows(table, name):
            return "row numbers"
    return "numbers"


def _too_long(values: pl.Series, sample: pl.Series) -> bool:
    """Whether they are written-out integers that a float cannot hold."""
    if sample.dtype.is_float() or not (values.abs() >= 2.0**53).any():
        return False
    return bool(cells.text(sample).str.contains(r"^\d+$").all())


def _counts_rows(table: Table, name: str) -> bool:
    if len(table) < _FEWEST_ROW_NUMBERS:
        return False
    values = table.frame[name].cast(pl.Float64, strict=False)
    return values[0] in (0, 1) and not values.has_nulls() and bool((values.diff() == 1).all())


def _labels(column: pl.Series) -> pl.Series:
    whole = cells.text(column.unique()).drop_nulls().str.contains(r"^[+-]?[0-9]{1,18}(\.0)?$").all()
    return cells.text(column).str.strip_suffix(".0").cast(pl.Int64) if whole else cells.text(column)


def typed(table: Table, label: str | None = None) -> pl.DataFrame:
    """The table with measurements as Float64 and null in their gaps, and ids as strings or categories."""
    columns = []
    for column in table.frame:
        holds = content(table, column.name)
        if names_label(column.name) or (label and column.name == table.find(label)):
            columns.append(_labels(column))
        elif holds == "numbers":
            values = cells.numbers(table, column.name)
            columns.append(values.fill_nan(None) if values.is_nan().any() else values)
        elif column.dtype == pl.String or (
            holds in ("ids", "row numbers") and not isinstance(column.dtype, pl.Categorical)
        ):
            columns.append(cells.text(column))
        else:
            columns.append(column)
    return pl.DataFrame(columns)
