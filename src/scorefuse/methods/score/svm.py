"""The linear support vector machine."""

from dataclasses import dataclass

import numpy as np

from scorefuse.methods.method import Fit, Method, Task
from scorefuse.methods.normalize.catalog import Normalize, normalized
from scorefuse.methods.normalize.gaps import fit_completion
from scorefuse.methods.options import check_choice, check_number
from scorefuse.methods.score.gaussian import is_scarce
from scorefuse.methods.score.solvers.newton import Loss, minimise, with_constant
from scorefuse.methods.score.solvers.regression import as_linear, signed_design
from scorefuse.methods.score.solvers.weighting import Units, balanced
from scorefuse.trials.splits import thinned
from scorefuse.trials.table import Trials

_PILOT = 4000
_SHARPNESS = (2.0, 8.0, 32.0)  # softplus(k * x) / k is within 0.7 / k of the hinge


@dataclass(frozen=True)
class Svm(Method):
    """The weighted sum with the widest soft margin between the classes, which weigh the same.

    Parameters
    ----------
    normalize
        The scale on which the scores are added.
    c
        What a trial on the wrong side of the margin costs, for standardised scores. Less is smoother.
    """

    normalize: Normalize = "none"
    c: float = 1.0

    def __post_init__(self) -> None:
        check_choice("normalize", self.normalize, Normalize)
        check_number("c", self.c, 1e-9, 1e9)

    def fit(self, trials: Trials, task: Task) -> Fit:
        forms, width = fit_completion(self.normalize, trials), len(trials.detectors)
        whole = normalized(forms, trials, task.threads)
        pilot = thinned(whole, _PILOT)
        units = Units.of(pilot.scores, weights := balanced(pilot))
        ridge = np.eye(width) / (self.c * (trials.positives + trials.negatives))
        design, solution = signed_design(pilot, units), np.zeros(width + 1)
        # Newton's method needs a smooth loss, so the hinge's corner is rounded, ever more tightly.
        for sharpness in _SHARPNESS:
            loss = Loss(design, weights, with_constant(ridge / sharpness), np.zeros(width + 1), sharpness)
            solution = minimise(loss, solution * sharpness, tolerance=1e-3)[0] / sharpness
        if pilot is not whole:
            loss = loss._replace(design=signed_design(whole, units), weights=balanced(whole))
            solution = minimise(loss, solution * sharpness, tolerance=3e-3)[0] / sharpness
        return Fit((*forms, as_linear(solution, units)), overfits=is_scarce(trials, width))
