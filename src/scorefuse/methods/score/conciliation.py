"""Bayesian expert conciliation (Bigun et al., 1997)."""

from dataclasses import dataclass

import numpy as np

from scorefuse.methods.method import Fit, Method, Task
from scorefuse.methods.normalize.catalog import Normalize, fit_normalizer, normalized
from scorefuse.methods.normalize.columns import SAMPLE
from scorefuse.methods.options import check_choice
from scorefuse.methods.score.solvers.weighting import Units, balanced, class_units, scored_in_both
from scorefuse.model.forms import Chain
from scorefuse.model.forms.columns import Branches, Scale
from scorefuse.model.forms.combine import WeightedMean
from scorefuse.model.forms.linear import Linear
from scorefuse.model.forms.maps import Function
from scorefuse.trials.splits import thinned
from scorefuse.trials.table import Trials

_LEAST_VARIANCE = 1e-3  # of a detector's whole variance, lest a saturated one silence the others


@dataclass(frozen=True)
class Conciliation(Method):
    """Two supervisors, one for each class, weigh the detectors by how steady they are on that class.

    Parameters
    ----------
    normalize
        How each detector is put on the common scale.
    probability
        Turn that scale into one from 0 to 1 first.
    """

    normalize: Normalize = "z-score"
    probability: bool = False

    def __post_init__(self) -> None:
        check_choice("normalize", self.normalize, Normalize)

    def fit(self, trials: Trials, task: Task) -> Fit:
        forms = fit_normalizer(self.normalize, trials, probability=self.probability)
        sample = normalized(forms, thinned(trials, SAMPLE))
        floor = _LEAST_VARIANCE * Units.of(sample.scores, balanced(sample)).spread ** 2
        floor[~scored_in_both(sample)] = np.inf
        supervisors: list[Chain] = []
        for units, side in zip(class_units(sample), (sample.labels, ~sample.labels), strict=True):
            count = (sample.counts * side) @ ~np.isnan(sample.scores)
            # The variance of a new error, given the errors seen.
            precision = 1 / np.maximum(units.variances * (count + 1) / np.maximum(count - 3, 1), floor)
            errors = Scale(centre=units.centre.tolist(), factor=(1.0,) * len(floor))
            supervisors.append((errors, WeightedMean(weights=(precision / (precision.sum() or 1)).tolist())))
        nearer = Function(name="absolute"), Linear(weights=(-1.0, 1.0))
        return Fit((*forms, Branches(chains=tuple(supervisors)), *nearer))
