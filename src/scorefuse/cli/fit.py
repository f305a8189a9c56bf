"""`scorefuse fit`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from scorefuse.base.files import check_outputs
from scorefuse.cli.cluster import Scale
from scorefuse.cli.options import Aim, By, Report, settings
from scorefuse.cli.output import AsJson, say_json, tell
from scorefuse.cli.results import extras_summary, outcome_summary, say_extras, say_outcome
from scorefuse.cli.show import model_summary, say_model
from scorefuse.cli.sources import Columns, Files, Reading


def fit(
    *files: Files,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    method: str = "auto",
    option: Sequence[str] = (),
    confidence: str = "0.95",
    threshold: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    contributions: bool = False,
    by: By = (),
    report: Report = None,
    as_json: AsJson = False,
    aim: Aim = Aim(),
    columns: Columns = Columns(),
    reading: Reading = Reading(),
    scale: Scale = Scale(),
) -> None:
    """Fuse a table's detectors into a model, and say how it does on new trials.

    Parameters
    ----------
    output
        Where to write the model, as JSON.
    method
        How to fuse; `scorefuse methods` lists the ways.
    option
        An option of the method, as name=value. Repeat it for several.
    confidence
        The confidence at which --require is certified, or none for a best estimate.
    threshold
        Accept from this fused score, or from that of equal error rates with eer, whatever the costs.
    contributions
        Also refit without each detector, to see what it adds.
    """
    from scorefuse.cli.labelled import Labelled, write_page
    from scorefuse.methods.registry import create
    from scorefuse.selection import studies

    check_outputs([output, report], [*files, reading.labels_from])
    chosen = create(method, settings(option))
    with scale.streaming() as streaming:
        data = Labelled.read(files, reading, columns.roles(), by, streaming=streaming)
        job = replace(aim.job(data.trials, data.roles.lower, confidence, threshold), method=chosen)
        findings = data.completed(data.study_fit(job))
    if contributions:
        findings = studies.with_contributions(findings, job)
    assert findings.model is not None
    model = data.stamped(findings.model)
    model.save(output)
    if as_json:
        outcome = {"held_out": outcome_summary(findings), **extras_summary(findings)}
        say_json({**findings.census, "model": model_summary(model), **outcome})
    else:
        say_model(model)
        say_outcome(findings)
        say_extras(findings)
    tell([f"Wrote {output}"])
    if report:
        write_page(studies.for_report(findings, job), report)
