"""Checks that two files say the same about the trials that both hold."""

from collections.abc import Callable, Iterable

import polars as pl

from scorefuse.trials.cells import text
from scorefuse.trials.labels import is_known, plain, read_labels


def _meaning(spellings: Iterable[str]) -> Callable[[str], object]:
    """Known words are compared by class, so that 1 agrees with target, and 0 with spoof."""
    if all(is_known([word]) for word in spellings):
        return lambda word: bool(read_labels([word]).is_positive[0])
    return plain


def reconcile_labels(ours: pl.Series, theirs: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Give the rows that conflict, and our labels with the gaps filled from theirs, in our words."""
    both = pl.DataFrame({"ours": text(ours), "theirs": text(theirs)})
    pairs = both.drop_nulls().group_by("ours", "theirs").len().sort("len", "ours")
    meaning = _meaning({*pairs["ours"], *pairs["theirs"]})
    agree = pl.Series([meaning(a) == meaning(b) for a, b, _ in pairs.iter_rows()], dtype=pl.Boolean)
    odd = both.with_row_index().join(pairs.filter(~agree), on=["ours", "theirs"])["index"].sort()
    wording = dict(pairs.filter(agree).select("theirs", "ours").iter_rows())
    return odd, both["ours"].fill_null(both["theirs"].replace(wording)).alias(ours.name)


def reconcile(ours: pl.Series, theirs: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Give the rows that conflict, and our cells with the gaps filled from theirs."""
    if ours.dtype != theirs.dtype or ours.dtype == pl.String:
        ours, theirs = text(ours), text(theirs)
    return (ours != theirs).arg_true(), ours.zip_with(ours.is_not_null(), theirs)
