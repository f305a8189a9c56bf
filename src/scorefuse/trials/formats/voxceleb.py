"""VoxCeleb's trial lists, and the score files that its recipes write."""

from scorefuse.trials.formats.format import SCORE, VERDICT, Format
from scorefuse.trials.sourced import Table

_PATH = rf"(?!(?:{SCORE}|{VERDICT})$).+"
_PAIR = {"enrol": _PATH, "test": _PATH}


def _csv(table: Table) -> Table:
    label = table.find("lab")
    return table.rename({"sc": "score"} | ({label: "label"} if label and not table.find("label") else {}))


FORMATS = (
    Format("voxceleb", "VoxCeleb trials", {"label": "[01]", **_PAIR}, keys=("enrol", "test")),
    Format("voxceleb", "VoxCeleb scores", {"score": SCORE, **_PAIR}, keys=("enrol", "test")),
    Format(
        "voxceleb",
        "VoxCeleb CSV scores",
        headers=("ref_file", "com_file", "sc"),
        keys=("ref_file", "com_file"),
        finish=_csv,
    ),
)
