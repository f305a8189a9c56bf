"""Public names that load on first use, which keeps start-up free of scikit-learn, SciPy and Numba."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def resolve(package: str, place: str) -> Any:
    """Load `module` or `module:name`, relative to `package`."""
    module, _, name = place.partition(":")
    loaded = import_module(f"{package}.{module}")
    return getattr(loaded, name) if name else loaded


def lazy_attributes(package: str, places: Mapping[str, str]) -> Callable[[str], Any]:
    """Return a module-level `__getattr__` that serves each name from its place."""

    def attribute(name: str) -> Any:
        if name not in places:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return resolve(package, places[name])

    return attribute
