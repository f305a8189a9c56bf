"""`scorefuse compare`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from scorefuse.base.errors import InputError
from scorefuse.base.files import check_outputs
from scorefuse.cli.cluster import Scale
from scorefuse.cli.options import Aim, By, Report
from scorefuse.cli.output import AsJson, say_json
from scorefuse.cli.results import extras_summary, say_comparison, say_extras
from scorefuse.cli.sources import Columns, Files, Reading


def compare(
    *files: Files,
    methods: str | None = None,
    test: Sequence[str] = (),
    folds: int = 5,
    repeats: int | None = None,
    confidence: str = "none",
    contributions: bool = False,
    by: By = (),
    report: Report = None,
    as_json: AsJson = False,
    aim: Aim = Aim(),
    columns: Columns = Columns(),
    reading: Reading = Reading(),
    scale: Scale = Scale(),
) -> None:
    """Rank every method and single detector on the same held-out trials.

    Parameters
    ----------
    methods
        Only these methods, as A,B.
    test
        Measure on this file instead of cross-validating. Repeat it for files to be joined.
    folds
        The number of folds.
    repeats
        How many times to cross-validate. By default once, and up to three times on a small table.
    confidence
        Certify --require in each fold at this confidence. By default, methods aim at it with no margin.
    contributions
        Also refit the best method without each detector, to see what it adds.
    """
    from scorefuse.cli.labelled import Labelled, write_page
    from scorefuse.scale.jobs import Splitting
    from scorefuse.selection import studies

    check_outputs([report], [*files, *test, reading.labels_from])
    if test and {Path(each).resolve() for each in test} <= {Path(each).resolve() for each in files}:
        raise InputError("--test names the training data: leave it out to cross-validate")
    names = None if methods is None else [name.strip() for name in methods.split(",")]
    with scale.streaming() as streaming:
        data = Labelled.read(files, reading, columns.roles(), by, streaming=streaming)
        job, held_out = aim.job(data.trials, data.roles.lower, confidence), None
        if test:
            roles = replace(data.roles, reasons=())
            held_out = Labelled.read(test, reading, roles, optional=True, streaming=streaming)
        splitting = Splitting(held_out, folds, repeats)
        findings, best = data.study_comparison(
            job, names, splitting, streaming.cluster, with_model=bool(report)
        )
    findings = data.completed(findings)
    if contributions:
        findings = studies.with_contributions(findings, best)
    assert findings.comparison is not None
    if as_json:
        ranked = {"source": findings.comparison_source, "methods": findings.comparison.to_dicts()}
        say_json({**findings.census, "prior": findings.costs.prior, **ranked, **extras_summary(findings)})
    else:
        say_comparison(findings)
        say_extras(findings)
    if report:
        write_page(studies.for_report(findings, best), report)
