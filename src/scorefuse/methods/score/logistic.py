"""Fusion by prior-weighted logistic regression (Brummer and du Preez, 2006)."""

from dataclasses import dataclass

from scorefuse.methods.method import Fit, Method, Task
from scorefuse.methods.normalize.catalog import Normalize, normalized
from scorefuse.methods.normalize.gaps import fit_completion
from scorefuse.methods.score.options import check_choice, check_number
from scorefuse.methods.score.solvers.regression import fit_logistic
from scorefuse.trials.table import Trials

__all__ = ["Logistic", "fit_logistic"]


@dataclass(frozen=True)
class Logistic(Method):
    """A weighted sum trained to be a log-likelihood ratio."""

    normalize: Normalize = "none"
    ridge: float = 1.0

    def __post_init__(self) -> None:
        check_choice("normalize", self.normalize, Normalize)
        check_number("ridge", self.ridge, 0.0)

    def fit(self, trials: Trials, task: Task) -> Fit:
        forms = fit_completion(self.normalize, trials)
        complete = normalized(forms, trials, task.threads)
        return Fit((*forms, fit_logistic(complete.scores, trials, ridge=self.ridge)), calibrated=True)
