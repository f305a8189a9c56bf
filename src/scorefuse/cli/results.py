"""Prints the parts of a run's findings, as text or for JSON."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from scorefuse.base.words import percent
from scorefuse.cli.output import say, say_table

if TYPE_CHECKING:
    from scorefuse.selection.findings import Findings


def figure(value: float | None) -> str:
    return "-" if value is None or value != value else f"{value:.4g}"


def rate(value: float | None) -> str:
    return "-" if value is None or value != value else percent(value, brief=True)


def span(low: float | None, high: float | None, shown: Callable[[float | None], str] = figure) -> str:
    return "-" if low is None else f"{shown(low)} to {shown(high)}"


def outcome_summary(findings: "Findings") -> dict[str, Any]:
    assert findings.outcome and findings.intervals and findings.paired
    intervals = findings.intervals.summary() | {"cost": list(findings.paired.intervals[0])}
    return findings.outcome.summary() | {"prior": findings.costs.prior, "intervals": intervals}


def extras_summary(findings: "Findings") -> dict[str, Any]:
    extras: dict[str, Any] = {"suspicions": findings.suspicions}
    if findings.baseline:
        extras["best_single"] = {"detector": findings.single, **findings.baseline.summary()}
    if findings.verdict:
        extras["verdict"] = findings.verdict
    if findings.contributions:
        extras["contributions"] = findings.contributions.summary()
    if findings.subgroups:
        extras["subgroups"] = {name: table.to_dicts() for name, table in findings.subgroups.items()}
    return extras


def say_outcome(findings: "Findings") -> None:
    outcome, intervals, paired = findings.outcome, findings.intervals, findings.paired
    assert outcome and intervals and paired and findings.model
    kinds = list(outcome.rates.kinds)

    def row(name: str, of: Any) -> list[str]:
        rates = (of.rates.tpr, of.rates.fpr, *(of.rates.fpr_by_kind[kind] for kind in kinds))
        return [name, *map(rate, rates), figure(of.cost)]

    spans = (intervals.tpr, intervals.fpr, *(intervals.fpr_by_kind[kind] for kind in kinds))
    rows = [
        row(findings.model.method, outcome),
        ["  95% interval", *(span(*each, rate) for each in spans), span(*paired.intervals[0])],
    ]
    if findings.baseline:
        rows.append(row(f"best single: {findings.single}", findings.baseline))
    say("", f"Measured on {outcome.source}, at prior {findings.costs.prior:.3g}:")
    say_table(["", "TPR", "FPR", *(f"FPR[{kind}]" for kind in kinds), "cost"], rows)
    if findings.costs.kinds:
        say(f"a-DCF: {figure(findings.costs.dcf(outcome.rates))}")
    if unusable := outcome.summary()["unusable"]:
        say(f"Trials with no usable score, all {findings.model.on_missing}ed: {unusable:,}")
    if findings.verdict:
        say("", findings.verdict)


def say_extras(findings: "Findings") -> None:
    for name, table in findings.subgroups.items():
        rows = [
            [
                "(empty)" if row["subgroup"] is None else row["subgroup"],
                *(f"{row[side]:,.0f}" for side in ("positives", "negatives")),
                *(
                    cell
                    for side in ("tpr", "fpr")
                    for cell in (rate(row[side]), span(row[f"{side}_low"], row[f"{side}_high"], rate))
                ),
            ]
            for row in table.iter_rows(named=True)
        ]
        say("")
        say_table([name, "positives", "negatives", "TPR", "95% interval", "FPR", "95% interval"], rows)
    if shares := findings.contributions:
        say("", f"What each detector adds ({shares.method}):")
        rows = [
            [name, figure(cost), figure(loss), span(*ends)] for name, cost, loss, *ends in shares.table.rows()
        ]
        say_table(["detector", "cost without", "loss", "95% interval"], rows)
        say(*shares.findings())


def say_comparison(findings: "Findings") -> None:
    table = findings.comparison
    assert table is not None
    limited = table["meets"].null_count() < len(table)
    rows = [
        [
            row["method"] + " (alone)" * row["single"],
            figure(row["cost"]),
            span(row["cost_low"], row["cost_high"]),
            span(row["difference_low"], row["difference_high"]) if at else "best",
            *(rate(row[side]) for side in ("tpr", "fpr", "eer")),
            *["yes" if row["meets"] else "no"] * limited,
            f"{row['fit_seconds']:.2g} s",
            f"{row['size_bytes']:,} B",
        ]
        for at, row in enumerate(table.iter_rows(named=True))
        if row["reason"] is None
    ]
    say(f"Measured on {findings.comparison_source}; {findings.costs}.", "")
    header = ["method", "cost", "95% interval", "over the best", "TPR", "FPR", "EER", *["meets"] * limited]
    say_table([*header, "fit", "size"], rows)
    if failed := table.drop_nulls("reason").select("method", "reason").rows():
        say("", *(f"{name} was not fitted: {reason}" for name, reason in failed))
