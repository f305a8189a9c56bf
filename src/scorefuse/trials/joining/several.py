"""Joins any number of tables: names their detectors, and settles whose labels hold."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import polars as pl

from scorefuse.base.errors import InputError
from scorefuse.base.words import listed
from scorefuse.trials.cells import numbers
from scorefuse.trials.contents import content
from scorefuse.trials.joining import keys, pair
from scorefuse.trials.names import names_any_score, names_label, names_score
from scorefuse.trials.options import ReadOptions
from scorefuse.trials.sourced import Table


def measurements(table: Table, options: ReadOptions) -> list[str]:
    """The columns that may be scores."""
    taken = {table.find(name) for name in (*options.key, options.label or "label")}
    return [
        name
        for name in table.frame.columns
        if name not in taken
        and not names_label(name)
        and (content(table, name) == "numbers" or names_any_score(name))
    ]


def _detector_names(columns: Sequence[list[str]], names: Sequence[str], stated: bool) -> list[dict[str, str]]:
    """A file's name replaces a bare "score", and is put before any other name that files share."""
    uses = Counter(name for own in columns for name in own)
    several = stated or sum(map(bool, columns)) > 1
    renames = []
    for own, file in zip(columns, names, strict=True):
        bare = [name for name in own if names_any_score(name)] or (own if stated else [])
        rename = {name: f"{file}_{name}" for name in own if uses[name] > 1}
        renames.append(rename | ({bare[0]: file} if several and len(bare) == 1 else {}))
    return renames


def _renamed(tables: Sequence[Table], renames: Sequence[dict[str, str]]) -> list[Table]:
    new = Counter(name for rename in renames for name in rename.values())
    kept = {
        name
        for t, rename in zip(tables, renames, strict=True)
        for name in t.frame.columns
        if name not in rename
    }
    if clash := [name for name, count in new.items() if count > 1 or name in kept]:
        raise InputError(
            f"two columns would both be called {listed(clash)}: name each file's scores with --names"
        )
    return [table.rename(rename) for table, rename in zip(tables, renames, strict=True)]


def _without_repeated_facts(table: Table, renames: Sequence[dict[str, str]]) -> Table:
    """A number that all files give alike, such as an age, is one column and not a detector of each."""
    for name in dict.fromkeys(name for rename in renames for name in rename if not names_score(name)):
        copies = [rename[name] for rename in renames if rename.get(name, "").endswith(f"_{name}")]
        if len(copies) < 2 or name in table.frame:
            continue
        values = pl.DataFrame([numbers(table, copy).fill_nan(None) for copy in copies])
        if (values.min_horizontal() == values.max_horizontal()).all():
            frame = table.frame.drop(copies).with_columns(values.max_horizontal().alias(name))
            table = replace(table, frame=frame)
    return table


def join_tables(
    tables: Sequence[Table], names: Sequence[str], options: ReadOptions, lined_up: bool = False
) -> Table:
    """`names` has a name for each table's scores, unless the options do. `lined_up` rows match already."""
    aligned: list[Table] = []
    for table in tables:
        aligned.append(reduce(keys.in_same_words, reversed(aligned), table))
    for key in options.key:
        if sum(table.find(key) is not None for table in aligned) < min(2, len(aligned)):
            raise InputError(f"--key {key!r} is not a column of two of the files")
    columns = [measurements(table, options) for table in aligned]
    if options.names:
        if len(options.names) != sum(map(bool, columns)):
            raise InputError(
                f"--names needs one name for each of the {sum(map(bool, columns))} files of scores"
            )
        given = iter(options.names)
        names = [next(given) if own else name for own, name in zip(columns, names, strict=True)]
    renames = _detector_names(columns, names, stated=bool(options.names))
    aligned = _renamed(aligned, renames)

    # The finest tables go first, as they hold the trials; of those a key file, as it gives their order.
    def rank(at: int) -> tuple[int, bool]:
        ids = [key for key in options.key if aligned[at].find(key)] or keys.id_columns(aligned[at], options)
        shared = [
            name for name in ids if name in aligned[at].keys or sum(name in t.frame for t in aligned) > 1
        ]
        return -len(shared), bool(columns[at])

    order = range(len(aligned)) if options.by_position else sorted(range(len(aligned)), key=rank)
    step = pair.by_position if options.by_position else pair.side_by_side if lined_up else pair.by_key
    joined = reduce(lambda left, right: step(left, right, options), (aligned[at] for at in order))

    scores = [rename.get(name, name) for own, rename in zip(columns, renames, strict=True) for name in own]
    others = [name for name in joined.frame.columns if name not in scores]
    stated = tuple(joined.column(key, "--key") for key in options.key)  # ids, whatever they look like
    joined = replace(joined, frame=joined.frame[:, [*others, *scores]], keys=stated or joined.keys)
    return _without_repeated_facts(joined, renames)
