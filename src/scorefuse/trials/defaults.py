"""Chooses the score and subject columns where the user has not."""

from collections import defaultdict
from collections.abc import Collection

import polars as pl

from scorefuse.base.errors import InputError
from scorefuse.base.words import listed
from scorefuse.trials import cells
from scorefuse.trials.contents import content
from scorefuse.trials.names import names_label, names_score, names_subject
from scorefuse.trials.sourced import Table
from scorefuse.trials.table import Codes

_FIRST_LOOK = 1_000
_FEWEST_SUBJECTS = 3  # a column of two values, such as case yes or no, is not one of people
_FEWEST_FOR_TWIN = 20  # with fewer trials, a yes/no detector may well get them all right


def _mirrors(table: Table, name: str, classes: Codes) -> bool:
    """Whether the column is the labels under other codes."""
    count = len(classes.levels)
    if (
        len(table) < _FEWEST_FOR_TWIN
        or names_score(name)
        or table.frame[name].head(_FIRST_LOOK).n_unique() > count
    ):
        return False
    pairs = pl.DataFrame({"value": cells.parse(table, name).values, "class": classes.codes}).unique()
    return 1 < count == pairs.height == pairs["value"].n_unique() and bool((pairs["value"] % 1 == 0).all())


def score_columns(table: Table, classes: Codes, taken: Collection[str]) -> tuple[tuple[str, ...], str]:
    """The numeric columns with no other job, and in words what the others are."""
    found = defaultdict(list)
    for name in table.frame.columns:
        if name not in taken:
            holds: str = content(table, name)
            is_twin = holds == "numbers" and (names_label(name) or _mirrors(table, name, classes))
            found["other labels" if is_twin else holds].append(name)
    scores = tuple(found.pop("numbers", ()))
    others = "; ".join(f"{listed(names)} ({holds})" for holds, names in found.items())
    if not scores:
        raise InputError(
            f"{table.name} has no column of scores"
            + (f", only {others}. Name them with --scores" if others else "")
        )
    return scores, others


def subject_columns(table: Table, taken: Collection[str]) -> tuple[str, ...]:
    """The first column that is named like a subject and repeats; or two, if they hold the same people."""
    people = {}
    for name in table.frame.columns:
        if name not in taken and names_subject(name) and content(table, name) in ("ids", "text"):
            column = table.frame[name].drop_nulls()
            ids = cells.text(column.unique()).drop_nulls()
            if len(ids) < len(column) and len(ids) >= _FEWEST_SUBJECTS:
                people[name] = ids
    names = tuple(people)[:2]
    if len(names) == 2 and people[names[1]].is_in(people[names[0]].implode()).sum() * 2 > len(
        people[names[1]]
    ):
        return names
    return names[:1]
