"""Protocols and score files of the ASVspoof and SASV challenges."""

from dataclasses import replace

from scorefuse.trials.cells import numbers
from scorefuse.trials.formats.format import ID, SCORE, VERDICT, Format
from scorefuse.trials.sourced import Table

_REAL = "(?i:bonafide|spoof)"
_ATTACK = r"(?i:bonafide|spoof|-|[a-z]{1,2}\d{0,2})"
_TRIAL = {"speaker": ID, "utterance": ID, "attack": ID, "label": VERDICT}
_PAIR = ("speaker", "utterance")
_PAIR_5 = ("spk", "filename")


def _key_5(table: Table) -> Table:
    return table if table.find("label") else table.rename({"asv-label": "label"})


def _fusion_csv(table: Table) -> Table:
    if table.find("label"):
        return table
    codes = numbers(table, "sasv_label")
    words = codes.replace_strict({1: "target", 2: "nontarget", 0: "spoof"}, default=None)
    if len(unknown := (words.is_null() & codes.is_not_null()).arg_true()):
        raise table.cell_error(unknown[0], "sasv_label", f"{codes[unknown[0]]:g} is not 0, 1 or 2")
    return replace(table, frame=table.frame.drop("sasv_label").with_columns(label=words))


FORMATS = (
    Format(
        "asvspoof",
        "ASVspoof countermeasure scores",
        {"utterance": ID, "attack": _ATTACK, "label": _REAL, "score": SCORE},
        keys=("utterance",),
    ),
    Format(
        "asvspoof",
        "ASVspoof countermeasure protocol",
        {"speaker": ID, "utterance": ID, "environment": ID, "attack": _ATTACK, "label": _REAL},
        keys=("utterance",),
    ),
    Format("asvspoof", "ASVspoof trials", {**_TRIAL, "attack": _ATTACK}, keys=_PAIR),
    Format("asvspoof", "SASV scores", {**_TRIAL, "score": SCORE}, keys=_PAIR),
    Format("asvspoof", "ASVspoof verifier scores", {"attack": _ATTACK, "label": VERDICT, "score": SCORE}),
    Format("asvspoof", "ASVspoof 5 key", headers=(*_PAIR_5, "asv-label"), keys=_PAIR_5, finish=_key_5),
    Format("asvspoof", "ASVspoof 5 scores", headers=(*_PAIR_5, "sasv-score"), keys=_PAIR_5),
    Format("asvspoof", "ASVspoof 5 fusion CSV", headers=("sasv_label",), finish=_fusion_csv),
)
