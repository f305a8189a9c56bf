"""Score files of Idiap's bob packages."""

from dataclasses import replace

import polars as pl

from scorefuse.trials.cells import numbers, text
from scorefuse.trials.formats.format import ID, SCORE, Format
from scorefuse.trials.sourced import Table


def _labelled(table: Table, claimed: str, real: str) -> Table:
    real_ids = text(table.frame[real])
    same = text(table.frame[claimed]) == real_ids
    label = (
        pl.when(same)
        .then(pl.lit("genuine"))
        .when(real_ids.str.contains("(?i)attack|spoof"))
        .then(pl.lit("attack"))
        .when(~same)
        .then(pl.lit("impostor"))
    )
    return table.with_columns(label.alias("label"))


def _columns(table: Table) -> Table:
    table = _labelled(table, "claimed_id", "real_id")
    # An anti-spoofing system scores each probe once, whoever is claimed, and so meets no impostors.
    if not (table.frame["label"] == "impostor").any() and table.frame["probe"].is_unique().all():
        return replace(table, keys=("probe",))
    return table


def _verification_csv(table: Table) -> Table:
    return table if table.find("label") else _labelled(table, "bio_ref_subject_id", "probe_subject_id")


def _named_columns(table: Table) -> Table:
    return table if table.find("label") else _labelled(table, "claimed_id", "real_id")


def _anti_spoofing_csv(table: Table) -> Table:
    if table.find("label"):
        return table
    words = numbers(table, "is_bonafide").replace_strict({1: "bonafide", 0: "spoof"}, default=None)
    return replace(table, frame=table.frame.drop("is_bonafide").with_columns(label=words))


FORMATS = (
    Format("bob", "bob 2-column scores", {"label": r"[+-]?1|0", "score": SCORE}),
    Format(
        "bob",
        "bob 4-column scores",
        {"claimed_id": ID, "real_id": ID, "probe": ID, "score": SCORE},
        keys=("claimed_id", "probe"),
        finish=_columns,
    ),
    Format(
        "bob",
        "bob 5-column scores",
        {"claimed_id": ID, "model_id": ID, "real_id": ID, "probe": ID, "score": SCORE},
        keys=("claimed_id", "model_id", "probe"),
        finish=_columns,
    ),
    Format(
        "bob",
        "bob CSV scores",
        headers=("bio_ref_subject_id", "probe_subject_id", "score"),
        finish=_verification_csv,
    ),
    Format("bob", "table of claimed and real ids", headers=("claimed_id", "real_id"), finish=_named_columns),
    Format("bob", "bob anti-spoofing CSV", headers=("is_bonafide", "score"), finish=_anti_spoofing_csv),
)
