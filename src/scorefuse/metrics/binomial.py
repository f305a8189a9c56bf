"""Exact confidence bounds on a rate."""

from numbers import Real
from typing import NamedTuple

from scorefuse.base.errors import InputError


class Interval(NamedTuple):
    low: float
    high: float

    @property
    def complement(self) -> "Interval":
        return Interval(1 - self.high, 1 - self.low)


def check_confidence(confidence: float) -> None:
    if not isinstance(confidence, Real) or not 0 < confidence < 1:
        raise InputError(f"confidence must lie between 0 and 1, such as 0.95, not {confidence!r}")


def upper_bound(events: float, trials: float, confidence: float = 0.95) -> float:
    """The one-sided Clopper-Pearson bound on a rate. The counts may be fractional."""
    from scipy.special import betaincinv

    return 1.0 if events >= trials else float(betaincinv(events + 1, trials - events, confidence))


def lower_bound(events: float, trials: float, confidence: float = 0.95) -> float:
    from scipy.special import betaincinv

    return 0.0 if events <= 0 else float(betaincinv(events, trials - events + 1, 1 - confidence))


def clopper_pearson(events: float, trials: float, confidence: float = 0.95) -> Interval:
    """The exact two-sided interval for the rate behind `events` in independent `trials`."""
    check_confidence(confidence)
    if not 0 <= events <= trials:
        raise InputError(f"events must lie between 0 and the {trials!r} trials, not {events!r}")
    each_side = (1 + confidence) / 2
    return Interval(lower_bound(events, trials, each_side), upper_bound(events, trials, each_side))
