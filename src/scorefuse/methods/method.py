"""What a fusion method is given, which is oriented trials and a task, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, field, fields
from itertools import compress
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, get_args

import numpy as np

from scorefuse.base.errors import InputError
from scorefuse.base.words import choices, listed
from scorefuse.metrics.costs import Costs
from scorefuse.model.forms import Chain
from scorefuse.policy.requirement import Limit, Requirement
from scorefuse.trials.splits import CrossFit, subsample
from scorefuse.trials.table import Trials

_SAMPLE = 4000  # enough to tell the side of 0.5 of any AUC that is worth having
_MOST_PAIRS = 0.501  # over half, beyond any rounding


def check_choice(name: str, value: object, allowed: Any) -> None:
    """`allowed` is a Literal type."""
    if not isinstance(value, str) or value not in get_args(allowed):
        raise InputError(f"{name} cannot be {value!r}: {choices(str(value), get_args(allowed))}")


def check_number(
    name: str, value: object, least: float, most: float = 1e12, *, words: tuple[str, ...] = ()
) -> None:
    """A number in a range, whole if `least` is an int, or one of some `words`."""
    whole = isinstance(least, int)
    if isinstance(value, str) and value in words:
        return
    if isinstance(value, Integral if whole else Real) and least <= float(value) <= most:
        return
    wanted = f"a {'whole ' * whole}number from {least:,g} to {most:,g}"
    wanted += f", or {listed(words)}" if words else ""
    raise InputError(f"{name} must be {wanted}, not {value!r}")


@dataclass(frozen=True)
class Task:
    """What a fit aims at."""

    costs: Costs = field(default_factory=Costs)
    requirement: Requirement | None = None  # to meet on the given trials; certifying is not a method's job
    on_missing: Literal["reject", "accept"] = "reject"
    seed: int = 0
    threads: int = 1
    limits: tuple[Limit, ...] = ()  # all that were stated, of which `requirement` keeps only FPR and FNR
    prevalence: float | None = None  # the share of positives in use; None: that of the trials
    learns_directions: bool = False  # the trials were oriented by their own labels
    graded: bool = False  # a plain decision will not do: a policy needs a score to cut


@dataclass(frozen=True)
class Fit:
    """A chain of forms from oriented scores to one fused score, and what is known about that score."""

    forms: Chain
    # Set when the method has made the decision itself, as a rule has.
    threshold: float | None = None
    # The score is a log-likelihood ratio that can be trusted on new trials as it stands.
    calibrated: bool = False
    # The score flatters its own training trials, so calibration and threshold need held-out scores.
    overfits: bool = False
    # For a decision with no score to cut: `forms` give a margin that orders a nested family of such
    # decisions, and this returns the member that accepts exactly the margins at or above a threshold.
    harden: Callable[[float], "Fit"] | None = None
    # From a `calibrated` score that holds more than the ratio, such as an amount, back to the ratio.
    to_ratio: Chain = ()
    # Sentences for the user, kept in the model.
    notes: tuple[str, ...] = ()
    # The method's own warning that fusing does not pay. Measured figures take its place.
    verdict: str | None = None
    # From a method that `cross_validates`: its fit in each fold, so that the pipeline need not refit it.
    fold_fits: Callable[[], "CrossFit[Fit]"] | None = None
    # By-products for Python users, such as a convergence history. They are not saved.
    details: Mapping[str, Any] = field(default_factory=dict)


def _changed_options(method: "Method") -> str:
    """The call that makes the method, without the options that are at their defaults."""
    shown = []
    for option in fields(method):
        default = option.default if option.default_factory is MISSING else option.default_factory()
        if (value := repr(getattr(method, option.name))) != repr(default):
            shown.append(f"{option.name}={value}")
    return f"{type(method).__name__}({', '.join(shown)})"


@dataclass(frozen=True)
class Method(ABC):
    """A way to fuse. Its fields are its options, and its docstring's first line is its summary."""

    # The side columns that this method makes use of.
    reads: ClassVar[frozenset[Literal["user", "quality", "access", "query"]]] = frozenset()
    # How the samples of an access are pooled for it, unless the user says. Fixed rules stay fixed, and a
    # threshold on one detector stays in that detector's units.
    pooling: ClassVar[Literal["auto", "mean", "median", "min", "max"]] = "auto"
    # Its fits may bring `fold_fits`. A method that only wraps such a fit leaves this unset.
    cross_validates: ClassVar[bool] = False
    # What its models call it, if it is not registered. By default the name of its class.
    label: ClassVar[str] = ""

    def __init_subclass__(cls) -> None:
        if "__repr__" not in vars(cls):  # set here, as `dataclass` would write one with every option
            cls.__repr__ = _changed_options  # type: ignore[method-assign, assignment]

    def with_at_most(self, detectors: int) -> "Method | None":
        """The method set to pick this many detectors itself, or None to have them picked for it."""
        return None

    @abstractmethod
    def fit(self, trials: Trials, task: Task) -> Fit:
        """Fit on trials that hold both classes, have positive weights and are higher for positives.

        Scores may be missing, infinite, constant, tied or in any units.
        """


def learn_lower(trials: Trials) -> tuple[str, ...]:
    """The detectors whose positives more often score below the negatives than above them."""
    sample = subsample(trials, _SAMPLE)
    sides = sample.row_weights * np.array([sample.labels, ~sample.labels])
    # The pairs on either side of one cut mostly settle it, with no sort.
    with np.errstate(all="ignore"):
        shares = sides / sides.sum(axis=1, keepdims=True)
        cuts = (shares @ sample.scores).mean(axis=0)
    above, below = shares @ (sample.scores > cuts), shares @ (sample.scores < cuts)
    lower = below[0] * above[1] > _MOST_PAIRS
    for at in np.flatnonzero(~(lower | (above[0] * below[1] > _MOST_PAIRS))):
        scored = ~np.isnan(column := sample.scores[:, at])
        rank = np.unique(column[scored], return_inverse=True)[1]
        positives, negatives = (np.bincount(rank, each[scored]) for each in sides)
        lower[at] = positives @ np.cumsum(negatives) < negatives @ np.cumsum(positives)
    return tuple(compress(sample.detectors, lower))
