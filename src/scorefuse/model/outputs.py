"""What a model can give for each trial, and the names of the columns that hold it."""

from collections.abc import Iterable
from itertools import chain, count
from typing import Literal, TypeAlias

Output: TypeAlias = Literal["score", "llr", "decision", "usable"]

COLUMNS: dict[Output, str] = {"score": "fused_score", "llr": "llr", "decision": "decision"}


def output_names(taken: Iterable[str]) -> dict[Output, str]:
    """`fused_score`, `llr` and `decision`, each numbered if a column has that name already."""
    names = list(taken)
    return {output: unused(name, names) for output, name in COLUMNS.items()}


def unused(name: str, taken: Iterable[str]) -> str:
    """`name`, or else the first free one of `name_2`, `name_3` and so on. Databases ignore case."""
    folded = {each.casefold() for each in taken}
    candidates = chain([name], (f"{name}_{number}" for number in count(2)))
    return next(each for each in candidates if each.casefold() not in folded)
