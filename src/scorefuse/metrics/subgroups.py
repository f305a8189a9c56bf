"""Figures by subgroup: of decisions at one threshold for all, or of a column of scores."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from scorefuse.base.arrays import Bools, Floats, Ints
from scorefuse.base.errors import InputError
from scorefuse.base.words import listed, percent
from scorefuse.metrics.costs import Costs
from scorefuse.metrics.evaluation import Evaluation
from scorefuse.metrics.rates import count_rates
from scorefuse.metrics.shares import Sample, check_confidence
from scorefuse.trials.table import Codes, Trials

MAX_SUBGROUPS = 10_000  # more than anyone reads, and each takes about a millisecond
_FALSE_ALARMS = 0.05
_NAMED = 12  # subgroups in one sentence
_FIGURES = ("eer", "auc", "min_dcf", "act_dcf", "cllr")
_RATES = ("tpr", "tpr_low", "tpr_high", "fpr", "fpr_low", "fpr_high", "cost")


def subgroup_rates(
    trials: Trials,
    accepted: Bools | Floats,
    by: Codes,
    costs: Costs | None = None,
    confidence: float = 0.95,
    reviewed: Floats | None = None,
    exact: bool = False,
) -> pl.DataFrame:
    """Return a row per subgroup: counts, TPR and FPR with intervals, cost, and any share of reviews.

    Trials with an empty subgroup make a row whose name is null. A rate over no trials is null.
    `exact` gives Clopper-Pearson intervals.
    """
    check_confidence(confidence)
    table, kept = [], accepted if reviewed is None else accepted + reviewed * trials.labels
    for name, rows in _subgroups(trials, by):
        part, cells = trials.take(rows), list[float | None]()
        for side in (part.labels, ~part.labels):
            rate = Sample.of(part, side).share(kept[rows], confidence, exact)
            cells += [None] * 3 if np.isnan(rate.value) else [rate.value, *rate.interval]
        own = None if reviewed is None else reviewed[rows]
        priced, decisions, plain = (costs or Costs()).as_two_outcomes(
            part, accepted[rows].astype(np.float64), own
        )
        cells.append(plain.of_rates(count_rates(priced, decisions)))
        cells += [] if own is None else [float(np.average(own, weights=part.row_weights))]
        table.append((name, part.positives, part.negatives, *cells))
    return _frame(table, _RATES if reviewed is None else (*_RATES, "review"))


def with_disparities(
    table: pl.DataFrame, trials: Trials, accepted: Bools | Floats, by: Codes
) -> pl.DataFrame:
    """Add to `subgroup_rates` whether each subgroup's errors exceed the others' beyond chance.

    `worse_tpr` and `worse_fpr` allow for the number of tests (Bonferroni), so that where all subgroups are
    alike, at most 5% of tables mark any.
    """
    tests = max(1, int(table["tpr"].count() + table["fpr"].count()))
    confidence = 1 - 2 * _FALSE_ALARMS / tests  # two-sided, of which one side is used
    strict = subgroup_rates(trials, accepted, by, confidence=confidence, exact=True)
    for name, side, sign in (("tpr", trials.labels, -1), ("fpr", ~trials.labels, 1)):
        overall = Sample.of(trials, side).share(accepted, confidence, exact=True)
        total = float(trials.row_weights @ side)
        own, size = strict[name], strict["positives" if sign < 0 else "negatives"]
        rest = (overall.value * total - own * size) / (total - size)
        # The reach of both intervals toward each other, the others' scaled from that of the whole class.
        reach = own - strict[f"{name}_high" if sign < 0 else f"{name}_low"]
        others = (overall.interval[sign > 0] - overall.value) ** 2 * total / (total - size)
        worse = (sign * (own - rest) - (reach**2 + others).sqrt()).fill_nan(None) > 0
        table = table.with_columns((worse & (size < total)).fill_null(False).alias(f"worse_{name}"))
    return table


def worst_first(table: pl.DataFrame) -> pl.DataFrame:
    """Those that do worse beyond chance, then the rest; each by the errors that they surely have."""
    errors = (1 - pl.col("tpr_high")).fill_null(0) + pl.col("fpr_low").fill_null(0)
    return table.sort(pl.col("worse_tpr") | pl.col("worse_fpr"), errors, descending=True, maintain_order=True)


def disparities_in_words(name: str, table: pl.DataFrame) -> str:
    """What `with_disparities` found, as a sentence."""
    found = []
    for row in worst_first(table).filter(pl.col("worse_tpr") | pl.col("worse_fpr")).iter_rows(named=True):
        rates = [
            f"{side.upper()} {percent(row[side], brief=True)}"
            for side in ("tpr", "fpr")
            if row[f"worse_{side}"]
        ]
        found.append(f"{listed([row['subgroup'] or '(empty)'])} ({', '.join(rates)})")
    allowing = f"beyond chance, allowing for the {len(table):,} subgroups"
    if not found:
        return f"By {name}, no subgroup does worse than the others {allowing}. A small one could, unseen."
    more = f" and {len(found) - _NAMED:,} more" if len(found) > _NAMED else ""
    return f"By {name}, these do worse than the others {allowing}: {', '.join(found[:_NAMED])}{more}."


def subgroup_figures(
    trials: Trials, scores: Floats, by: Codes, costs: Costs | None = None, *, lower: bool = False
) -> pl.DataFrame:
    """Return a row per subgroup: its scored trials, EER, AUC, minDCF, actDCF and Cllr.

    The figures are null in a subgroup that lacks a class.
    """
    table = []
    for name, subgroup in _subgroups(trials, by):
        rows = subgroup[~np.isnan(scores[subgroup])]
        part = trials.take(rows)
        result = part.positives and part.negatives and Evaluation.of(part, scores[rows], costs, lower=lower)
        figures = [getattr(result, figure) if result else None for figure in _FIGURES]
        table.append((name, part.positives, part.negatives, *figures))
    return _frame(table, _FIGURES)


def _subgroups(trials: Trials, by: Codes) -> Iterator[tuple[str | None, Ints]]:
    if len(by) != len(trials):
        raise InputError(f"there are {len(trials):,} trials but {len(by):,} subgroup names")
    order = np.argsort(by.codes, kind="stable")
    codes, starts = np.unique(by.codes[order], return_index=True)
    if len(codes) > MAX_SUBGROUPS:
        raise InputError(f"there are {len(codes):,} subgroups, and the limit is {MAX_SUBGROUPS:,}")
    names = (None if code < 0 else by.levels[code] for code in codes)
    return zip(names, np.split(order, starts)[1:], strict=True)


def _frame(table: Sequence[Sequence[Any]], figures: Sequence[str]) -> pl.DataFrame:
    numbers = dict.fromkeys(("positives", "negatives", *figures), pl.Float64())
    return pl.DataFrame(table, pl.Schema({"subgroup": pl.String(), **numbers}), orient="row").fill_nan(None)
