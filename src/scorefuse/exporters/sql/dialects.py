"""What differs between databases, beyond the spelling that sqlglot knows."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from scorefuse.base.errors import InputError
from scorefuse.base.words import choices, listed


@dataclass(frozen=True)
class Dialect:
    name: str
    # How working columns stay out of the result: dropped from `*`, or inside a lateral or scalar subquery.
    hides: Literal["except", "lateral", "scalar"] = "except"
    # What else must become NULL: a NaN that equals itself, one that does not, or the '' of an imported CSV.
    gap: Literal["equal", "unequal", "empty"] = "equal"
    fenced: bool = False  # it would paste a shared step into each use, without OFFSET 0
    decimal_literals: bool = False  # even 1e0 is a decimal there
    loose_literals: bool = False  # it may round the last digit the wrong way
    refuses_underflow: bool = False
    ignores_case: bool = True
    forbidden: str = r"\x00"  # in a name or a text, however it is quoted


_DIALECTS = {
    dialect.name: dialect
    for dialect in (
        Dialect("duckdb"),
        Dialect("sqlite", hides="scalar", gap="empty", fenced=True, loose_literals=True),
        Dialect(
            "postgres",
            hides="lateral",
            fenced=True,
            decimal_literals=True,
            refuses_underflow=True,
            ignores_case=False,
        ),
        Dialect("spark", forbidden=r"\x00|\$\{"),
        Dialect("bigquery", gap="unequal", forbidden=r"[\x00\n\r`\\]"),
    )
}


def dialect_named(name: str) -> Dialect:
    known = name.lower().replace("postgresql", "postgres")
    if known not in _DIALECTS:
        raise InputError(f"unknown dialect {name!r}: {choices(name, _DIALECTS)}")
    return _DIALECTS[known]


def checked_text(text: str, dialect: Dialect) -> str:
    if found := re.search(dialect.forbidden, text):
        raise InputError(f"{dialect.name} cannot quote the {found[0]!r} in {text[:80]!r}")
    return text


def check_columns(names: Iterable[str], dialect: Dialect) -> None:
    """Refuse columns that the database could not tell apart."""
    seen: dict[str | bytes, str] = {}
    for name in names:
        key = name.lower() if dialect.ignores_case else name.encode()[:63]
        if seen.setdefault(key, name) != name:
            raise InputError(f"{dialect.name} takes {listed([seen[key], name])} for one column: rename one")
