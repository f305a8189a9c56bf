"""Joins two tables."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from scorefuse.base.arrays import Ints
from scorefuse.base.errors import InputError
from scorefuse.base.words import listed
from scorefuse.trials.joining import keys
from scorefuse.trials.joining.agreement import reconcile, reconcile_labels
from scorefuse.trials.joining.keys import EXAMPLES, shown_key
from scorefuse.trials.joining.matching import partners
from scorefuse.trials.options import ReadOptions
from scorefuse.trials.sourced import Locate, Table


def _locator(left: Table, right: Table, rows: pl.Series) -> Locate:
    """Holds on to neither frame."""
    in_left, in_right, height, own = left.locate, right.locate, len(left), set(left.frame.columns)

    def locate(row: int, column: str) -> str:
        if rows[row] is not None and (row >= height or column not in own):
            return in_right(rows[row], column)
        return in_left(row, column)

    return locate


def _conflict(
    left: Table, right: Table, rows: pl.Series, odd: pl.Series, name: str, advice: str
) -> InputError:
    examples = "; ".join(
        f"{shown_key(left, row, [name])} in {left.locate(row, name)} but "
        f"{shown_key(right, rows[row], [name])} in {right.locate(rows[row], name)}"
        for row in odd[:EXAMPLES]
    )
    return InputError(
        f"{len(odd):,} trials have conflicting values of {name!r}, such as {examples}. {advice}"
    )


def _merged(left: Table, right: Table, found: Ints, on: Sequence[str], options: ReadOptions) -> Table:
    """Add the right table's rows `found` to the left's. Any beyond the left's height are new trials."""
    rows = pl.Series(found).cast(pl.get_index_type(), strict=False)  # -1 becomes null
    columns = {column.name: column.extend_constant(None, len(rows) - len(left)) for column in left.frame}
    label, notes = left.find(options.label or "label"), []
    for name in right.frame.columns:
        if name in on and len(rows) == len(left):
            continue
        theirs = right.frame[name].rechunk().gather(rows)
        if name not in columns:
            columns[name] = theirs
            continue
        odd, columns[name] = (reconcile_labels if name == label else reconcile)(columns[name], theirs)
        if not len(odd):
            continue
        if name == label:
            raise _conflict(left, right, rows, odd, name, "Choose whose labels hold with --labels-from")
        if not (options.key or left.keys or right.keys) and name in keys.id_columns(left, options):
            if options.by_position:
                raise _conflict(left, right, rows, odd, name, "The files are not in the same order")
            if right.frame[name].n_unique() > 1:
                raise _conflict(left, right, rows, odd, name, "Say what names a trial with --key")
        notes.append(f"{right.name}: {len(odd):,} conflicting values of {name!r} are not used")
    return replace(
        left,
        frame=pl.DataFrame(list(columns.values())),
        name=f"{left.name} with {right.name}" if " with " not in left.name else left.name,
        locate=_locator(left, right, rows),
        account=(*left.account, *right.account, *notes),
        keys=left.keys or right.keys,
        decimals={**right.decimals, **left.decimals},
    )


def by_position(left: Table, right: Table, options: ReadOptions) -> Table:
    if len(left) != len(right):
        raise InputError(
            f"cannot pair by position: {left.name} has {len(left):,} rows and {right.name} has {len(right):,}"
        )
    joined = _merged(replace(left, keys=()), replace(right, keys=()), np.arange(len(left)), (), options)
    return replace(joined, keys=left.keys or right.keys).noting(f"{right.name}: paired by position")


def by_key(left: Table, right: Table, options: ReadOptions) -> Table:
    on, *sides = keys.choose_key(left, right, options)
    for table in (left, right):
        keys.check_filled(table, on)
    fine, coarse = map(keys.without_copies, sides)
    if len(coarse.keys.repeats):
        if len(fine.keys.repeats):
            raise keys.ambiguous(
                coarse, on, f"It is duplicated in {left.name} too; name a fuller one with --key"
            )
        fine, coarse = coarse, fine
    keys.check_finer(fine, on, options)
    left, right, found = fine.table, coarse.table, partners(fine.keys, coarse.keys)
    many_to_one = bool(len(fine.keys.repeats)) or set(on) == set(right.keys) < set(left.keys)
    del sides, fine, coarse  # their sorted keys are as large as the tables

    lacking = np.flatnonzero(found < 0)
    if len(lacking) == len(left):
        raise InputError(
            f"no trial of {left.name} is in {right.name}: by {listed(on)}, one starts with "
            f"{shown_key(left, 0, on)} and the other with {shown_key(right, 0, on)}. "
            "If they are parts of one table, give --stack"
        )
    used = np.zeros(len(right) + 1, dtype=bool)
    used[found] = True
    extra = np.flatnonzero(~used[:-1])
    line = f"{right.name}: {len(left) - len(lacking):,} trials matched on {listed(on)}"
    line += ", many to one" if many_to_one else ""
    if len(lacking):
        line += f"; {len(lacking):,} missing from it, such as {shown_key(left, int(lacking[0]), on)}"
    if len(extra):
        fate = "of its rows match no trial" if many_to_one else f"missing from {left.name}"
        line += f"; {len(extra):,} {fate}, such as {shown_key(right, int(extra[0]), on)}"
    if not many_to_one:
        return _merged(left, right, np.append(found, extra), on, options).noting(line)
    # What the coarser file says in the same columns, its labels above all, answers another question.
    shared = [name for name in right.frame.columns if name in left.frame]
    line += "; its labels are not used" if left.find(options.label or "label") in shared else ""
    return _merged(left, replace(right, frame=right.frame.drop(shared)), found, (), options).noting(line)
