"""A folder of parts, as Spark, Dask and warehouses write them."""

import os
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from scorefuse.base.errors import InputError
from scorefuse.trials.sourced import Table

_ASIDE = (".", "_", "~$", "readme", "license")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def parts_of(path: str) -> list[str]:
    """The file itself, or a folder's files by name, without markers such as _SUCCESS."""
    if path == "-" or not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on an over-long name)
        return [path]
    root = Path(path)
    found = [
        str(part)
        for part in sorted(root.rglob("*"))
        if part.is_file()
        and part.stat().st_size
        and not any(step.lower().startswith(_ASIDE) for step in part.relative_to(root).parts)
    ]
    if not found:
        raise InputError(f"the folder {path} holds no files to read")
    return found


def with_partitions(table: Table, part: str, folder: str) -> Table:
    """Add the columns that sub-folders such as `label=1` stand for."""
    steps = Path(part).relative_to(folder).parts[:-1]
    pairs = [map(unquote, step.split("=", 1)) for step in steps if "=" in step[1:]]
    columns = [
        pl.lit(None if value == _NO_VALUE else value, pl.String).alias(name)
        for name, value in pairs
        if name not in table.frame
    ]
    return table.with_columns(*columns) if columns else table
