"""How a detector's cells become scores, where they are not all plain numbers."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scorefuse.base.arrays import Floats, column_blocks
from scorefuse.base.errors import InputError
from scorefuse.base.words import folded, listed

VOTES = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}

# A censored cell is read as a number just beyond its limit, and beyond what was measured in fitting.
# A thousandth survives float32 and rounded thresholds; the least step is for "<0".
CENSOR_STEP, LEAST_CENSOR_STEP = 1e-3, 1e-30
CENSOR_SIGN = r"^(<=|>=|<|>|\u2264|\u2265)\s*"
CENSOR_SIDES = {"<": -1.0, ">": 1.0}  # with "<=" and ">=" the limit itself is possible
BELOW, ABOVE = ("<", "\u2264"), (">", "\u2265")  # how a censored cell starts

# What programs and surveys write for "no result": runs of nines and their neighbours, and integer limits.
_NINES = [10.0**digits - less for digits in range(2, 10) for less in (1, 2, 3)] + [99.9, 999.9, 999.25]
FAILURE_CODES = frozenset(
    [*_NINES, *(-code for code in _NINES), -1.0, -9.0, -777.0, -888.0, -1000.0]
    + [limit for bits in (15, 31) for limit in (-(2.0**bits), 2.0**bits - 1, 2.0 ** (bits + 1) - 1)]
)
_SUSPECT = FAILURE_CODES | {-math.inf, math.inf}  # as an extreme: an infinite score may hide a code
SURELY_FAR, PERHAPS_FAR = 2.0, 0.5  # how far a code lies from the ordinary scores, in times their range
_SAMPLE = 50_000  # scores that stand for a column's ordinary values, beside its extremes
_FEWEST_ORDINARY = 4  # distinct values: beside fewer, -1 may be a vote
_WIDE_GAP = 5  # times the widest gap between ordinary values, for -1 below scores that are never negative
# Any other repeated extreme must be large and very far off, as a cap on a long tail is an ordinary score.
_LEAST_UNLISTED, _UNLISTED_FAR = 100, 10


def failure_codes(scores: Floats) -> tuple[list[float], list[float]]:
    """The values that surely stand for a failure, and those that may."""
    least, greatest = np.fmin.reduce(scores, initial=np.inf), np.fmax.reduce(scores, initial=-np.inf)
    piles = [
        float(end)
        for end in (least, greatest)
        if _LEAST_UNLISTED <= abs(end) < np.inf and np.count_nonzero(scores == end) > 1
    ]
    if {least, greatest}.isdisjoint(FAILURE_CODES) and 0 not in (least, greatest) and not piles:
        return [], []
    values = np.unique(np.r_[scores[:: len(scores) // _SAMPLE + 1], least, greatest])
    is_code = np.isin(values, list(FAILURE_CODES))
    ordinary = values[~is_code & (np.abs(values) < 1e300)]  # so that differences cannot overflow
    sure, doubtful = [], []
    for code in values[is_code].tolist() if len(ordinary) >= _FEWEST_ORDINARY else ():
        gap, span = max(ordinary[0] - code, code - ordinary[-1]), ordinary[-1] - ordinary[0]
        if gap > SURELY_FAR * span or (code < 0 <= ordinary[0] and gap > _WIDE_GAP * np.diff(ordinary).max()):
            sure.append(code)
        elif gap > PERHAPS_FAR * span and np.count_nonzero(scores == code) > 1:
            doubtful.append(code)
    others = ordinary[ordinary != 0]
    # 0 is also what a detector gives when it finds nothing, so it is never taken for a failure unasked.
    is_pile = len(others) >= 2 * _FEWEST_ORDINARY and np.count_nonzero(scores == 0) > 1
    if is_pile and max(others[0], -others[-1]) > SURELY_FAR * (others[-1] - others[0]):
        doubtful.append(0.0)
    for end in piles:  # a code of the program's own, such as 255 or -1e30
        rest = ordinary[~np.isin(ordinary, piles)]
        if end in FAILURE_CODES or len(rest) < 2 * _FEWEST_ORDINARY:
            continue
        if max(rest[0] - end, end - rest[-1]) > _UNLISTED_FAR * (rest[-1] - rest[0]):
            doubtful.append(end)
    return sure, doubtful


def as_score(value: Any) -> float:
    """A number, a vote such as "yes", or a censored value such as "<0.5". Other text is a ValueError."""
    try:
        return float(value)
    except ValueError:
        cell = folded(str(value))
        if not (sign := re.match(CENSOR_SIGN, cell)):
            return float(VOTES.get(cell, cell))
        return _beyond(float(cell[sign.end() :]), CENSOR_SIDES.get(sign[1], 0.0))


def _side(cell: str) -> int:
    return cell.startswith(ABOVE) - cell.startswith(BELOW)


def _beyond(limit: float, side: float) -> float:
    return limit + side * max(abs(limit) * CENSOR_STEP, LEAST_CENSOR_STEP)


@dataclass(frozen=True)
class Coding:
    """What fitting learned about one detector's cells. Words are `folded`."""

    detector: str
    missing_codes: tuple[float, ...] = ()  # numbers that mean "failed"
    missing_words: tuple[str, ...] = ()
    levels: tuple[str, ...] = ()  # ordered categories, lowest first: the score is the position, from 0
    censored: bool = False  # whether it had cells such as "<0.5"
    floor: float | None = None  # the most that "<x" is read as, if less than some x was measured
    ceiling: float | None = None  # the least that ">x" is read as, if more than some x was

    @property
    def positions(self) -> dict[str, float]:
        """Each level's score, also with the full stop that a language model puts after it."""
        return {level + end: float(at) for end in (".", "") for at, level in enumerate(self.levels)}

    def with_censoring(self, scores: Floats, sides: Floats) -> "Coding":
        """Learn from a column whose `sides` are -1 for a cell such as "<0.5", 1 for ">10" and else 0."""
        measured = scores[(sides == 0) & np.isfinite(scores)]
        least, greatest = float(measured.min(initial=np.inf)), float(measured.max(initial=-np.inf))
        floor = _beyond(least, -1) if (scores[sides < 0] > least).any() else None
        ceiling = _beyond(greatest, 1) if (scores[sides > 0] < greatest).any() else None
        return replace(self, censored=True, floor=floor, ceiling=ceiling)

    def outermost(self, scores: Floats, sides: Floats) -> Floats:
        """The scores, with the censored ones beyond all that was measured."""
        if self.floor is not None:
            scores = np.where(sides < 0, np.minimum(scores, self.floor), scores)
        if self.ceiling is not None:
            scores = np.where(sides > 0, np.maximum(scores, self.ceiling), scores)
        return scores

    def decoded(self, column: Any) -> Any:
        """A column in memory, with scores in place of its known words. Other cells stay as they are."""
        if not (self.levels or self.missing_words or self.censored):
            return column
        if np.asarray(column).dtype.kind in "biuf":
            return column
        scores = dict.fromkeys(("", *self.missing_words), math.nan) | self.positions
        cells = np.array(column, dtype=object).ravel()
        for row, cell in enumerate(cells):
            if isinstance(cell, str):
                if self.levels and folded(cell) not in scores:
                    raise InputError(f"column {self.detector!r}, row {row + 1}: {self.unknown(cell)}")
                cells[row] = scores.get(folded(cell), cell)
                if folded(cell) not in scores and (side := _side(folded(cell))):
                    with suppress(ValueError):  # the caller names a cell that is no number
                        cells[row] = float(self.outermost(np.array(as_score(cell)), np.array(side)))
        return cells

    def unknown(self, cell: str) -> str:
        return f"{cell[:80]!r} is not one of its categories, {listed(self.levels)}"

    def __str__(self) -> str:
        failures = [*(f"{code:g}" for code in self.missing_codes), *map(repr, self.missing_words)]
        parts = [" < ".join(self.levels), failures and f"{', '.join(failures)} read as missing"]
        parts.append("'<x' and '>x' rank below and above the measured values" * self.censored)
        return f"{self.detector!r}: {'; '.join(str(part) for part in parts if part)}"


def without_failure_codes(scores: Floats, detectors: Sequence[str]) -> tuple[Floats, tuple[Coding, ...]]:
    """An array's scores with NaN for each clear failure code, and the codings that read them so."""
    ends = [(np.fmin.reduce(each, 1), np.fmax.reduce(each, 1)) for _, each in column_blocks(scores)]
    suspects = [not _SUSPECT.isdisjoint(each) for each in np.vstack(ends).T.tolist()]
    codes = [tuple(failure_codes(scores[:, at])[0]) if each else () for at, each in enumerate(suspects)]
    if not any(codes):
        return scores, ()
    is_code = np.column_stack([np.isin(*each) for each in zip(scores.T, codes, strict=True)])
    codings = tuple(Coding(*each) for each in zip(detectors, codes, strict=True) if each[1])
    return np.where(is_code, np.nan, scores), codings
