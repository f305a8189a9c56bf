"""Prints results and progress. Users' text is never read as markup or as terminal codes."""

import json
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, TypeAlias

from cyclopts import Parameter

from scorefuse.base import progress
from scorefuse.base.words import printable

AsJson: TypeAlias = Annotated[bool, Parameter(name="--json", help="Print JSON instead of text.")]


def say(*lines: str) -> None:
    """Print part of the result."""
    print(printable("\n".join(lines)))


def tell(lines: Iterable[str]) -> None:
    """Print messages about the run, apart from its result."""
    for line in lines:
        print(printable(line), file=sys.stderr)


def say_json(content: Mapping[str, Any]) -> None:
    print(json.dumps(_strict(content), indent=2, allow_nan=False))


def _strict(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _strict(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def say_table(header: Sequence[str], rows: Iterable[Sequence[str]], left: Sequence[int] = (0,)) -> None:
    """Print aligned columns, those in `left` flush left. No cell is ever cut or wrapped."""
    cells = [[printable(cell).replace("\n", " ") for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (f"{cell:{'<' if at in left else '>'}{widths[at]}}" for at, cell in enumerate(row))
        print("  ".join(padded).rstrip())


@contextmanager
def progress_bars() -> Iterator[None]:
    """Show each step as a bar while it runs, if someone is watching."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    bars = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)

    @contextmanager
    def display(title: str, total: int | None) -> Iterator[progress.Advance]:
        task = bars.add_task(escape(printable(title)), total=total)
        bars.start()
        try:
            yield lambda done: bars.advance(task, done)
        finally:
            bars.remove_task(task)
            if not bars.tasks:
                bars.stop()

    with progress.shown_by(display):
        yield
