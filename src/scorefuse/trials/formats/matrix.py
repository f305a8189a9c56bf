"""A similarity matrix: ids in the first row and column, and a score for every pair."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from scorefuse.trials.cells import text
from scorefuse.trials.formats.format import Format
from scorefuse.trials.names import matching
from scorefuse.trials.sourced import Table

_SURELY_SQUARE = 100  # only the first rows are seen


def _rows_name_columns(header: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    across, down = set(header[1:]), {row[0] for row in rows}
    if len(across) < 2 or len(down) < len(rows) or matching(header, "label"):
        return False
    if all(name.isdigit() for name in down):  # a numbered table looks much the same, unless it is square
        return down == across or (len(down) > _SURELY_SQUARE and down == set(header[1 : len(down) + 1]))
    return 2 * len(across & down) > min(len(across), len(down))


def _pairs(table: Table) -> Table:
    corner, *ids = table.frame.columns
    width, locate = len(ids), table.locate
    pair = pl.int_range(len(table) * width, eager=True)
    down, across = pair // width, pair % width
    scores = pl.concat([table.frame[name] for name in ids]).gather(across * len(table) + down)
    frame = pl.DataFrame(
        {
            "row_subject": text(table.frame[corner]).gather(down),
            "col_subject": text(pl.Series(ids)).gather(across),
            "score": scores,
        }
    )
    same = pl.col("row_subject") == pl.col("col_subject")
    marks = [table.decimals[name] for name in ids if name in table.decimals]
    return replace(
        table,
        frame=frame.with_columns(label=pl.when(same).then(pl.lit("genuine")).otherwise(pl.lit("impostor"))),
        locate=lambda row, name: f"{locate(row // width, name)}, under {ids[row % width]!r}",
        keys=("row_subject", "col_subject"),
        decimals={"score": marks[0]} if marks else {},
    )


FORMATS = (Format("matrix", "similarity matrix", test=_rows_name_columns, finish=_pairs),)
