"""`scorefuse methods`."""

import inspect
from dataclasses import fields, is_dataclass
from typing import Any

from scorefuse.cli.output import AsJson, say, say_json, say_table
from scorefuse.methods.registry import method_class, names


def methods(name: str | None = None, /, *, as_json: AsJson = False) -> None:
    """List the fusion methods and their options.

    Parameters
    ----------
    name
        Describe this method in full.
    """
    found = {each: _describe(each) for each in (names() if name is None else [name])}
    if as_json:
        say_json(found)
    elif name is None:
        say_table(("method", "what it does"), [(each, found[each]["summary"]) for each in found], left=(0, 1))
        say("", "`scorefuse methods NAME` gives a method's options; set one with --option NAME=VALUE.")
    else:
        defaults = ", ".join(f"{option}={value}" for option, value in found[name]["options"].items())
        say(found[name]["description"], "", f"Defaults: {defaults}" if defaults else "It has no options.")


def _describe(name: str) -> dict[str, Any]:
    method = method_class(name)()
    text = inspect.getdoc(method) or ""
    return {"summary": text.partition("\n")[0], "description": text, "options": _defaults(method)}


def _defaults(settings: Any, group: str = "") -> dict[str, str]:
    """Each option, spelled as --option takes it."""
    found: dict[str, str] = {}
    for name in (each.name for each in fields(settings)):
        value = getattr(settings, name)
        if is_dataclass(value):
            found |= _defaults(value, f"{group}{name}.")
        else:
            found[group + name] = str(value).lower() if isinstance(value, bool | None) else str(value)
    return found
