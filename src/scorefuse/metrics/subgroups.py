"""Rates by subgroup, at a threshold that is the same for all."""

import numpy as np
import polars as pl

from scorefuse.base.arrays import Bools, Floats
from scorefuse.base.errors import InputError
from scorefuse.metrics.costs import Costs
from scorefuse.metrics.intervals import rate_intervals
from scorefuse.metrics.rates import count_rates
from scorefuse.trials.table import Codes, Trials

MAX_SUBGROUPS = 10_000
_NUMBERS = ("positives", "negatives", "tpr", "tpr_low", "tpr_high", "fpr", "fpr_low", "fpr_high", "cost")


def subgroup_rates(
    trials: Trials,
    accepted: Bools,
    by: Codes,
    costs: Costs | None = None,
    confidence: float = 0.95,
    scores: Floats | None = None,
) -> pl.DataFrame:
    """Return a row per subgroup: its counts, its TPR and FPR with intervals, and its cost.

    Trials with an empty subgroup make a row whose name is null. A rate over no trials is null.
    """
    if len(by) != len(trials):
        raise InputError(f"there are {len(trials):,} trials but {len(by):,} subgroup names")
    order = np.argsort(by.codes, kind="stable")
    codes, starts = np.unique(by.codes[order], return_index=True)
    if len(codes) > MAX_SUBGROUPS:
        raise InputError(f"there are {len(codes):,} subgroups, and the limit is {MAX_SUBGROUPS:,}")
    table = []
    for code, rows in zip(codes, np.split(order, starts)[1:], strict=True):
        part = trials.take(rows)
        rates = count_rates(part, accepted[rows])
        spread = rate_intervals(part, accepted[rows], confidence, None if scores is None else scores[rows])
        tpr = (rates.tpr, *spread.tpr) if rates.positives else (None,) * 3
        fpr = (rates.fpr, *spread.fpr) if rates.negatives else (None,) * 3
        name = None if code < 0 else by.levels[code]
        table.append((name, rates.positives, rates.negatives, *tpr, *fpr, (costs or Costs()).of_rates(rates)))
    schema = pl.Schema({"subgroup": pl.String(), **dict.fromkeys(_NUMBERS, pl.Float64())})
    return pl.DataFrame(table, schema, orient="row").fill_nan(None)
