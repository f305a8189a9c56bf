"""Lets long work report its steps without knowing whether anyone is watching."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeAlias

from scorefuse.base.threads import checkpoint

Advance: TypeAlias = Callable[[int], None]
Display: TypeAlias = Callable[[str, int | None], AbstractContextManager[Advance]]

_displays: list[Display] = []


@contextmanager
def step(title: str, total: int | None = None) -> Iterator[Advance]:
    """Open a step of `total` units. Call what it yields with each number of units done."""
    with _displays[-1](title, total) if _displays else nullcontext(lambda _: None) as show:

        def advance(done: int) -> None:
            checkpoint()
            show(done)

        yield advance


@contextmanager
def shown_by(display: Display) -> Iterator[None]:
    """Send the steps of every thread to `display`."""
    _displays.append(display)
    try:
        yield
    finally:
        _displays.pop()
