"""Names each file's detector after the file, in a way that a training and a test file share."""

import re
from collections.abc import Sequence
from pathlib import Path

_ENDINGS = r"(\.(gz|tgz|tar|txt|csv|tsv|dat|out|lst|scores?|parquet|pq|arrow|feather|jsonl?|ndjson|xlsx?))+$"
_PARTS = "train|training|dev|devel|development|val|valid|validation|eval|evaluation|test"


def _stem(step: str) -> str:
    return re.sub(_ENDINGS, "", step, flags=re.IGNORECASE)


def _without_part(step: str) -> str:
    return re.sub(rf"(^|[-_. ])({_PARTS})(?=$|[-_. ])", "", _stem(step), flags=re.IGNORECASE).strip("-_. ")


def _own_name(path: Path) -> str:
    """`face_dev.txt` and `face/dev/scores.txt` are both `face`."""
    names = map(_without_part, reversed(path.parts))
    return next(
        (name for name in names if name.lower() not in ("", "score", "scores", "/")), _stem(path.name)
    )


def file_names(files: Sequence[str]) -> list[str]:
    """The shortest naming that tells the files apart."""
    paths = [Path(file) for file in files]
    for names in (
        [_own_name(path) for path in paths],
        [f"{_own_name(path.absolute().parent)}_{_own_name(path)}" for path in paths],
        [_stem(path.name) for path in paths],
    ):
        if len(set(names)) == len(names):
            return names
    return [f"{_own_name(path)}_{number}" for number, path in enumerate(paths, start=1)]
