"""The best fusion of independent votes (Chair and Varshney, 1986)."""

from dataclasses import dataclass

import numpy as np

from scorefuse.methods.decision.two_step import Ballot, fit_two_step
from scorefuse.methods.method import Fit, Method, Task
from scorefuse.model.forms import Form
from scorefuse.trials.table import Trials


@dataclass(frozen=True)
class ChairVarshney(Method):
    """Each detector's own best threshold, then votes weighed by how reliable they are."""

    def fit(self, trials: Trials, task: Task) -> Fit:
        return fit_two_step(trials, task, _weigh)


def _weigh(ballot: Ballot) -> Form:
    fpr, tpr = ballot.yes_rates
    on_yes, on_no = np.log(tpr / fpr), np.log((1 - tpr) / (1 - fpr))
    return ballot.weighted(on_yes - on_no, float(on_no.sum()))
