"""pyeer's pair of files: one of genuine scores and one of impostor scores."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from scorefuse.base.errors import InputError
from scorefuse.trials.cells import numbers
from scorefuse.trials.formats.format import SCORE, Format
from scorefuse.trials.sourced import Table, stack

_WORDS = {
    "genuine": {"genuine", "true", "gen", "gscores", "client", "target"},
    "impostor": {"impostor", "imposter", "false", "imp", "iscores", "nontarget"},
}

FORMATS = (Format("pyeer", "one score a line", {"score": SCORE}),)


def _name_words(table: Table) -> list[str]:
    return re.findall("[a-z]+", Path(table.name).name.lower())


def _named_class(table: Table) -> str | None:
    named = [label for label, words in _WORDS.items() if words.intersection(_name_words(table))]
    return named[0] if len(named) == 1 else None


def is_pair(tables: Sequence[Table]) -> bool:
    """Whether these are two bare lists of scores whose names say which is which."""
    bare = all(table.frame.columns == ["score"] for table in tables)
    return bare and len(tables) == 2 and set(map(_named_class, tables)) == set(_WORDS)


def _from_histogram(table: Table) -> Table:
    """Line k, from 0, counts the scores equal to k."""
    counts = numbers(table, "score")
    if len(bad := (~((counts >= 0) & (counts % 1 == 0)).fill_null(False)).arg_true()):
        raise table.cell_error(bad[0], "score", "a histogram holds a whole count on every line")
    frame = pl.DataFrame({"score": pl.int_range(len(counts), eager=True).cast(pl.Float64)})
    counted = replace(table, frame=frame.with_columns(sample_weight=counts)).filter(counts > 0)
    return counted.noting(f"{table.name} is a histogram of {counts.sum():,.0f} scores")


def combine(tables: Sequence[Table], histogram: bool) -> Table:
    """Label each file's scores by its name or, where the names don't tell, genuine first."""
    if len(tables) != 2:
        raise InputError("the pyeer format takes two files: genuine scores, then impostor scores")
    tables = [replace(table, frame=table.frame.select("score")) for table in tables]
    genuine, impostor = reversed(tables) if _named_class(tables[0]) == "impostor" else tables
    if histogram or _name_words(impostor)[:1] == ["hist"]:
        genuine = genuine.with_columns(pl.lit(1.0).alias("sample_weight"))
        impostor = _from_histogram(impostor)
    parts = [
        genuine.with_columns(pl.lit("genuine").alias("label")),
        impostor.with_columns(pl.lit("impostor").alias("label")),
    ]
    classes = f"{genuine.name} holds the genuine scores and {impostor.name} the impostors'"
    table = stack(parts, f"{genuine.name} with {impostor.name}")
    return replace(table, account=(*genuine.account, *impostor.account, classes))
