"""What a fusion method is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from scorefuse.metrics.costs import Costs
from scorefuse.model.forms import Chain
from scorefuse.operating.requirement import Requirement
from scorefuse.trials.table import Trials


@dataclass(frozen=True)
class Task:
    """What a fit aims at."""

    costs: Costs = field(default_factory=Costs)
    requirement: Requirement | None = None  # to meet on the given trials; certifying is not a method's job
    on_missing: Literal["reject", "accept"] = "reject"
    seed: int = 0
    threads: int = 1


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
    # Sentences for the user, kept in the model.
    notes: tuple[str, ...] = ()
    # By-products for Python users, such as a convergence history. They are not saved.
    details: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Method(ABC):
    """A way to fuse. Its fields are its options, and its docstring's first line is its summary."""

    # The side columns that this method makes use of.
    reads: ClassVar[frozenset[Literal["user", "quality", "access"]]] = frozenset()

    @abstractmethod
    def fit(self, trials: Trials, task: Task) -> Fit:
        """Fit on trials that hold both classes, have positive weights and are higher for positives.

        Scores may be missing, infinite, constant, tied or in any units.
        """
