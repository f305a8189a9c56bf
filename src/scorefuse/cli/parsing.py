"""How options are named in help, split into lists, and refused."""

from collections.abc import Sequence
from typing import Annotated, TypeAlias

from cyclopts import CycloptsError, MissingArgumentError, Parameter, Token, UnusedCliTokensError

Column: TypeAlias = Annotated[str | None, Parameter(metavar="COLUMN")]
Several: TypeAlias = Annotated[str | None, Parameter(metavar="A,B")]


def items(text: str | None) -> tuple[str, ...] | None:
    """Split at commas. Quotes keep a name with a comma whole."""
    if text is None:
        return None
    import csv

    cells = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])
    return tuple(cell.strip() for cell in cells if cell.strip())


def all_items(_: type, tokens: Sequence[Token]) -> tuple[str, ...]:
    """Convert an option that takes a list, and may be repeated."""
    return tuple(item for token in tokens for item in items(token.value) or ())


def telling_default(value: object) -> str | None:
    """Help leaves out a default that only says 'nothing' or 'off'."""
    return None if value is None or value is False or value == () else str(value)


def complaint(error: CycloptsError) -> str:
    """What is wrong with the command line, without the parser's own terms."""
    if isinstance(error, UnusedCliTokensError):
        return f"did not expect {' '.join(error.unused_tokens or ())!r}; quote a value that holds spaces"
    if isinstance(error, MissingArgumentError) and error.argument and not error.keyword:
        return f"{error.argument.name} is needed. {error.argument.parameter.help or ''}".strip()
    return str(error)
