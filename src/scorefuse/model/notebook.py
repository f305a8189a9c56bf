"""A model as a notebook shows it."""

from html import escape
from typing import TYPE_CHECKING

from scorefuse.base.words import listed

if TYPE_CHECKING:
    from scorefuse.model.model import Model

# tex2jax_ignore and mathjax_ignore keep a notebook from reading two `$` in names as a formula.
_TABLE = '<table class="tex2jax_ignore mathjax_ignore">{}</table>'
_ROW = '<tr><th style="text-align:left">{}</th><td style="text-align:left;white-space:pre-wrap">{}</td></tr>'


def as_html(model: "Model") -> str:
    uncertified = model.requirement and f"{model.requirement} (a best estimate, not certified)"
    facts = {
        "Decision": model,
        "Method": model.method,
        "Detectors": listed(model.detectors, most=30),
        "Lower is positive": listed(model.lower, most=30),
        "Costs": model.costs,
        "Requirement": model.certificate or uncertified,
        "With no usable score": model.on_missing,
        "Notes": "\n".join(model.notes),
    }
    return _TABLE.format(
        "".join(_ROW.format(name, escape(str(fact))) for name, fact in facts.items() if fact)
    )
