"""Checks of a method's options."""

from numbers import Integral, Real
from typing import Any, get_args

from scorefuse.base.errors import InputError
from scorefuse.base.words import choices, listed


def check_choice(name: str, value: object, allowed: Any) -> None:
    """`allowed` is a Literal type."""
    if not isinstance(value, str) or value not in get_args(allowed):
        raise InputError(f"{name} cannot be {value!r}: {choices(str(value), get_args(allowed))}")


def check_number(
    name: str, value: object, least: float, most: float = 1e12, *, words: tuple[str, ...] = ()
) -> None:
    """A number in a range, whole if `least` is an int, or one of some `words`."""
    whole = isinstance(least, int)
    if isinstance(value, str) and value in words:
        return
    if isinstance(value, Integral if whole else Real) and least <= float(value) <= most:
        return
    wanted = f"a {'whole ' * whole}number from {least:,g} to {most:,g}" + f", or {listed(words)}" * bool(
        words
    )
    raise InputError(f"{name} must be {wanted}, not {value!r}")
