"""Counts of right and wrong decisions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from scorefuse.base.arrays import Bools
from scorefuse.trials.table import Trials


class KindCounts(NamedTuple):
    """The accepted and the rejected negatives of one kind."""

    fp: float = 0.0
    tn: float = 0.0

    @property
    def negatives(self) -> float:
        return self.fp + self.tn

    @property
    def fpr(self) -> float:
        return _share(self.fp, self.negatives)


@dataclass(frozen=True)
class Rates:
    """Weighted counts of the four outcomes. Chunks add up with `+`. A rate over no trials is NaN."""

    tp: float = 0.0
    fp: float = 0.0
    fn: float = 0.0
    tn: float = 0.0
    kinds: Mapping[str, KindCounts] = field(default_factory=dict)

    def __add__(self, other: "Rates") -> "Rates":
        kinds = dict(self.kinds)
        for kind, counts in other.kinds.items():
            before = kinds.get(kind, KindCounts())
            kinds[kind] = KindCounts(before.fp + counts.fp, before.tn + counts.tn)
        return Rates(self.tp + other.tp, self.fp + other.fp, self.fn + other.fn, self.tn + other.tn, kinds)

    @property
    def positives(self) -> float:
        return self.tp + self.fn

    @property
    def negatives(self) -> float:
        return self.fp + self.tn

    @property
    def tpr(self) -> float:
        return _share(self.tp, self.positives)

    @property
    def fnr(self) -> float:
        return _share(self.fn, self.positives)

    @property
    def fpr(self) -> float:
        return _share(self.fp, self.negatives)

    @property
    def fpr_by_kind(self) -> dict[str, float]:
        return {kind: counts.fpr for kind, counts in self.kinds.items()}

    @property
    def hter(self) -> float:
        """The half total error rate: the mean of FPR and FNR."""
        return self.wer(0.5)

    def wer(self, beta: float) -> float:
        """The weighted error rate, `beta * FPR + (1 - beta) * FNR`."""
        return beta * self.fpr + (1 - beta) * self.fnr

    def summary(self) -> dict[str, Any]:
        """The rates and counts, ready for strict JSON."""
        names = ("tpr", "fpr", "fnr")
        summary: dict[str, Any] = {name: json_number(getattr(self, name)) for name in names}
        summary |= {name: json_count(getattr(self, name)) for name in ("tp", "fp", "fn", "tn")}
        if self.kinds:
            summary["fpr_by_kind"] = {kind: json_number(fpr) for kind, fpr in self.fpr_by_kind.items()}
        return summary


def count_rates(trials: Trials, accepted: Bools) -> Rates:
    """Count the outcomes of one decision per trial."""
    outcomes = 2 * trials.labels.astype(np.uint8) + accepted
    tn, fp, fn, tp = map(float, np.bincount(outcomes, trials.weights, minlength=4))
    if trials.kinds is None:
        return Rates(tp, fp, fn, tn)
    levels = trials.kinds.levels
    # The first pair of cells takes the trials that have no kind.
    cells = np.bincount(2 * (trials.kinds.codes + 1) + ~accepted, trials.weights, 2 * len(levels) + 2)
    pairs = cells.reshape(-1, 2)[1:].astype(np.float64).tolist()
    kinds = {kind: KindCounts(*pair) for kind, pair in zip(levels, pairs, strict=True) if any(pair)}
    return Rates(tp, fp, fn, tn, kinds)


def json_number(value: float) -> float | None:
    """Strict JSON has no NaN and no infinity."""
    return float(value) if math.isfinite(value) else None


def json_count(count: float) -> float:
    """A whole count is written without a decimal point."""
    return int(count) if float(count).is_integer() else float(count)


def _share(part: float, whole: float) -> float:
    return part / whole if whole else math.nan
