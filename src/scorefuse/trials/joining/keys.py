"""Chooses the columns by which two tables are joined, and checks that they name each trial once."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from scorefuse.base.errors import InputError
from scorefuse.base.words import listed
from scorefuse.trials.cells import text
from scorefuse.trials.contents import content
from scorefuse.trials.joining.matching import Sorted, sort_keys
from scorefuse.trials.names import ENROL_NAMES, TEST_NAMES, folded, names_id, names_label, names_position
from scorefuse.trials.options import ReadOptions
from scorefuse.trials.sourced import Table

EXAMPLES = 3


class Side(NamedTuple):
    table: Table
    keys: Sorted


def in_same_words(table: Table, other: Table) -> Table:
    """Give a table's columns the other's names for the same things."""
    table = table.spelled_like(other.frame.columns)
    for names in (ENROL_NAMES, TEST_NAMES):
        own, theirs = ([name for name in t.frame.columns if folded(name) in names] for t in (table, other))
        if len(own) == len(theirs) == 1 and (own[0] in table.keys or theirs[0] in other.keys):
            table = table.rename({own[0]: theirs[0]})
    return table


def id_columns(table: Table, options: ReadOptions) -> list[str]:
    """The columns that could help to name a trial. Row numbers would pair by position, so they don't."""
    label = table.find(options.label or "label")
    return list(table.keys) or [
        name
        for name in table.frame.columns
        if name != label
        and not names_label(name)
        and not names_position(name)
        and content(table, name) in ("ids", "text")
    ]


def shown_key(table: Table, row: int, on: Sequence[str]) -> str:
    return " ".join(repr((text(table.frame[name].slice(row, 1))[0] or "")[:80]) for name in on)


def _sides(left: Table, right: Table, on: Sequence[str]) -> tuple[Side, Side]:
    keys = sort_keys([left.frame, right.frame], on)
    return Side(left, keys[0]), Side(right, keys[1])


def _tags_file(left: Table, right: Table, name: str) -> bool:
    """Whether each file has its own single value here, such as the name of its system."""
    columns = [table.frame[name] for table in (left, right)]
    return columns[0][0] != columns[1][0] and all(len(c) > 1 and c.n_unique() == 1 for c in columns)


def choose_key(left: Table, right: Table, options: ReadOptions) -> tuple[list[str], Side, Side]:
    """The stated key; else the shared columns that are named like ids, if they do; else all shared text."""
    if options.key:
        on = [name for key in options.key if (name := left.find(key)) and name in right.frame]
    else:
        theirs = id_columns(right, options)
        on = [name for name in id_columns(left, options) if name in theirs]
        on = on if left.keys or right.keys else [name for name in on if not _tags_file(left, right, name)]
    if not on:
        raise InputError(
            f"{left.name} and {right.name} share no id column to join on. Name one with --key, pair their "
            "rows in order with --by-position, or put one below the other with --stack"
        )
    named = [name for name in on if names_id(name)]
    if 0 < len(named) < len(on) and not (options.key or left.keys or right.keys):
        sides = _sides(left, right, named)
        if not any(len(side.keys.repeats) for side in sides):
            return named, *sides
    return on, *_sides(left, right, on)


def check_filled(table: Table, on: Sequence[str]) -> None:
    if all(table.frame[name].has_nulls() for name in on):
        empty = table.frame[:, on].select(pl.all_horizontal(pl.all().is_null())).to_series().arg_true()
        if len(empty):
            raise table.cell_error(empty[0], on[0], "this row has no id, so it cannot be joined")


def without_copies(side: Side) -> Table:
    """Keep one of each set of equal rows, if such rows are all that makes keys repeat."""
    table, repeats = side.table, side.keys.repeats
    if not len(repeats) or table.frame.n_unique() + len(repeats) != len(table):
        return table
    keep = pl.repeat(True, len(table), eager=True).scatter(repeats, False)
    return table.filter(keep).noting(f"{table.name}: {len(repeats):,} duplicated rows are counted once")


def ambiguous(side: Side, on: Sequence[str], advice: str) -> InputError:
    table, rows = side.table, side.keys.repeats
    shown = "; ".join(
        f"{shown_key(table, row, on)} ({table.locate(row, on[0])})" for row in rows[:EXAMPLES].tolist()
    )
    return InputError(
        f"the key {listed(on)} is duplicated in {len(rows):,} rows of {table.name}, such as {shown}. {advice}"
    )


def check_finer(side: Side, on: Sequence[str], options: ReadOptions) -> None:
    """Rows may share a key only if further ids tell them apart, or if the user chose that key."""
    if options.key or not len(side.keys.repeats):
        return
    own = id_columns(side.table, options)
    whole = Side(side.table, sort_keys([side.table.frame], own)[0])
    if len(whole.keys.repeats):
        raise ambiguous(whole, own, "Remove the repeats or, if they are separate trials, give --key")
