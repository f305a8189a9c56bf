"""The behaviour-knowledge space (Huang and Suen, 1995), made sensitive to costs."""

import math
from dataclasses import dataclass

import numpy as np

from scorefuse.methods.decision.two_step import Ballot, check_max_detectors, fit_two_step
from scorefuse.methods.method import Fit, Method, Task
from scorefuse.methods.options import check_number
from scorefuse.metrics.calibration import sigmoid
from scorefuse.model.forms import Form
from scorefuse.trials.table import Trials

_LEAST_SMOOTHING = 1e-9  # keeps the ratio of a pure or unseen pattern finite


@dataclass(frozen=True)
class Bks(Method):
    """Each pattern of votes gets the answer that was cheaper on the training trials.

    Parameters
    ----------
    smoothing
        Trials added to each pattern and shared between the classes as Chair-Varshney expects, so that it
        decides the patterns that were seldom or never seen.
    max_detectors
        From a wider table, this many of the most useful detectors vote.
    """

    smoothing: float = 2.0
    max_detectors: int = 8

    def __post_init__(self) -> None:
        check_number("smoothing", self.smoothing, 0.0)
        check_max_detectors(self.max_detectors)

    def fit(self, trials: Trials, task: Task) -> Fit:
        return fit_two_step(trials, task, self._combine, self.max_detectors)

    def _combine(self, ballot: Ballot) -> Form:
        prior_log_odds = math.log(ballot.trials.positives / ballot.trials.negatives)
        log_odds = ballot.independent_llr + prior_log_odds
        expected = sigmoid(np.array([-log_odds, log_odds]))
        negative, positive = np.log(ballot.pattern_counts + max(self.smoothing, _LEAST_SMOOTHING) * expected)
        return ballot.looked_up(positive - negative - prior_log_odds)
