"""The fusion of correlated votes (Kam, Zhu and Gray, 1992), by the Bahadur-Lazarsfeld expansion."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.base.errors import InputError
from scorefuse.methods.decision.truth_tables import vote_patterns
from scorefuse.methods.decision.two_step import Ballot, check_max_detectors, fit_two_step
from scorefuse.methods.method import Fit, Method, Task
from scorefuse.methods.options import check_number
from scorefuse.model.forms import Form
from scorefuse.trials.table import Trials


@dataclass(frozen=True)
class Kam(Method):
    """Chair-Varshney, corrected for the correlations between votes.

    Parameters
    ----------
    order
        The most votes in one correlation: 2 for pairs. With all of them, this is `bks` without smoothing.
    floor
        The least that a correction may be. A shortened expansion can go below zero.
    max_detectors
        From a wider table, this many of the most useful detectors vote.
    """

    order: int = 2
    floor: float = 0.3
    max_detectors: int = 8

    def __post_init__(self) -> None:
        check_number("order", self.order, 2)
        if not isinstance(self.floor, Real) or not 0 < self.floor <= 1:
            raise InputError(f"floor must be above 0 and at most 1, not {self.floor!r}")
        check_max_detectors(self.max_detectors)

    def fit(self, trials: Trials, task: Task) -> Fit:
        return fit_two_step(trials, task, self._combine, self.max_detectors)

    def _combine(self, ballot: Ballot) -> Form:
        negative, positive = (
            np.maximum(_correction(counts, yes, self.order), self.floor)
            for counts, yes in zip(ballot.pattern_counts, ballot.yes_rates, strict=True)
        )
        return ballot.looked_up(ballot.independent_llr + np.log(positive / negative))


def _correction(counts: Floats, yes: Floats, order: int) -> Floats:
    """For one class, how many times likelier each pattern is than under independence."""
    # For each detector: the constant 1 and its standardised vote (rows), on a no and a yes (columns).
    bases = [np.array([[1, 1], [-odds, 1 / odds]]) for odds in np.sqrt(yes / (1 - yes))]
    correlations = _along_votes(bases, counts / (counts.sum() or 1))  # one per subset of the detectors
    correlations[vote_patterns(len(yes)).sum(axis=1) > order] = 0
    return _along_votes([basis.T for basis in bases], correlations)


def _along_votes(matrices: list[Floats], values: Floats) -> Floats:
    """Multiply by the Kronecker product of 2 x 2 `matrices` without forming it."""
    for position, matrix in enumerate(matrices):
        values = (matrix @ values.reshape(1 << position, 2, -1)).ravel()
    return values
