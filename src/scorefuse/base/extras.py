"""Says which extra to install when an optional library is absent."""

from collections.abc import Iterator
from contextlib import contextmanager

from scorefuse.base.errors import InputError


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f"this needs {error.name}: pip install 'scorefuse[{extra}]'") from error
