"""Score files for the official scorers of Kaldi, NIST and bob."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import polars as pl

from scorefuse.base.errors import InputError
from scorefuse.base.words import listed
from scorefuse.trials.cells import text
from scorefuse.trials.labels import read_labels
from scorefuse.trials.names import ENROL_NAMES, TEST_NAMES, matching


class ScoreFile(NamedTuple):
    separator: str
    header: bool
    columns: Callable[[pl.DataFrame], pl.DataFrame]


def _found(frame: pl.DataFrame, names: Sequence[str]) -> str | None:
    return next((found for name in names for found in matching(frame.columns, name)), None)


def _needed(frame: pl.DataFrame, names: Sequence[str], what: str) -> pl.Series:
    name = _found(frame, names)
    if name is None:
        raise InputError(f"this format needs {what}, in a column called one of {listed(names)}")
    return frame[name]


def _ids(frame: pl.DataFrame, names: Sequence[str], what: str) -> pl.Series:
    ids = text(_needed(frame, names, what))
    if len(bad := ids.filter(ids.str.contains(r"\s").fill_null(True))):
        raise InputError(
            f"this format cannot hold an empty id or one with spaces: {bad[0]!r} in {ids.name!r}"
        )
    return ids


def _pair(frame: pl.DataFrame) -> list[pl.Series]:
    return [_ids(frame, ENROL_NAMES, "the enrolled id"), _ids(frame, TEST_NAMES, "the test id")]


def _score(frame: pl.DataFrame, names: Sequence[str] = ("fused_score", "score")) -> pl.Series:
    return _needed(frame, names, "a score")


def _kaldi(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([*_pair(frame), _score(frame)])


def _nist(frame: pl.DataFrame) -> pl.DataFrame:
    columns = dict(zip(("modelid", "segmentid"), _pair(frame), strict=True))
    side = {"side": _ids(frame, ["side"], "a side")} if _found(frame, ["side"]) else {}
    return pl.DataFrame({**columns, **side, "LLR": _score(frame, ("llr", "score"))})


def _bob(frame: pl.DataFrame) -> pl.DataFrame:
    """Four columns where the real ids are known, and otherwise two."""
    if _found(frame, ["real_id"]):
        claimed, probe = _pair(frame)
        return pl.DataFrame([claimed, _ids(frame, ["real_id"], "the real id"), probe, _score(frame)])
    labels = read_labels(text(_needed(frame, ["label"], "real ids or labels")))
    return pl.DataFrame([pl.Series("label", 2 * labels.is_positive - 1), _score(frame)])


SCORE_FILES = {
    "kaldi": ScoreFile(" ", False, _kaldi),
    "nist": ScoreFile("\t", True, _nist),
    "bob": ScoreFile(" ", False, _bob),
}
