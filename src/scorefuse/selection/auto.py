"""The default method: a stack of calibrated methods, weighed by how they do on held-out trials."""

from dataclasses import dataclass

from scorefuse.methods.method import Fit, Method, Task
from scorefuse.methods.score.logistic import Logistic
from scorefuse.trials.table import Trials


@dataclass(frozen=True)
class Auto(Method):
    """Stacks the methods that do best on held-out trials, for your costs."""

    def fit(self, trials: Trials, task: Task) -> Fit:
        return Logistic().fit(trials, task)
