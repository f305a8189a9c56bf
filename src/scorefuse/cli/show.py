"""`scorefuse show`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scorefuse.base.words import listed
from scorefuse.cli.output import AsJson, say, say_json

if TYPE_CHECKING:
    from scorefuse.model.model import Model


def show(model: Path, /, *, as_json: AsJson = False) -> None:
    """Print what a model does and what it guarantees.

    Parameters
    ----------
    model
        A file that `scorefuse fit` wrote.
    """
    from scorefuse.model.file import load

    loaded = load(model)
    if as_json:
        say_json(model_summary(loaded))
    else:
        say_model(loaded)


def model_summary(model: "Model") -> dict[str, Any]:
    certificate = model.certificate
    return {
        "rule": str(model),
        "method": model.method,
        "detectors": model.detectors,
        "lower": model.lower,
        **asdict(model.roles),
        "missing_codes": model.missing_codes,
        "on_missing": model.on_missing,
        "threshold": model.threshold,
        **asdict(model.costs),
        "requirement": model.requirement and str(model.requirement),
        "certificate": certificate and {**asdict(certificate), "holds": certificate.holds},
        "notes": model.notes,
    }


def say_model(model: "Model") -> None:
    higher = [name for name in model.detectors if name not in model.lower]
    codes = ", ".join(f"{code:g}" for code in model.missing_codes)
    facts = {
        "Method": model.method,
        "Higher is positive": listed(higher, most=len(higher)),
        "Lower is positive": listed(model.lower, most=len(model.lower)),
        "Also reads": listed(model.roles.names),
        "Failure codes": codes,
        "No usable score": model.on_missing,
        "Costs": str(model.costs),
    }
    say(str(model), "", *(f"{name + ':':20}{fact}" for name, fact in facts.items() if fact))
    if model.notes:
        say("", *model.notes)
    if model.certificate:
        say("", str(model.certificate))
    elif model.requirement:
        say("", f"{model.requirement} is a best estimate, with no guarantee on new trials.")
