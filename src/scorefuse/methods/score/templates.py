"""Decision templates (Kuncheva, Bezdek and Duin, 2001)."""

from dataclasses import dataclass

import numpy as np

from scorefuse.methods.method import Fit, Method, Task
from scorefuse.methods.normalize.catalog import Normalize, fit_normalizer, normalized
from scorefuse.methods.normalize.columns import SAMPLE
from scorefuse.methods.options import check_choice
from scorefuse.methods.score.solvers.weighting import class_units, scored_in_both
from scorefuse.model.forms.prototypes import Measure, Prototypes
from scorefuse.trials.splits import thinned
from scorefuse.trials.table import Trials


@dataclass(frozen=True)
class Templates(Method):
    """How much nearer the detectors' probabilities lie to the positives' mean than to the negatives'.

    Parameters
    ----------
    measure
        "euclidean", one of the fuzzy similarities "s1" to "s4", or "dempster-shafer".
    normalize
        How each detector's score is made a probability.
    """

    measure: Measure = "euclidean"
    normalize: Normalize = "logistic"

    def __post_init__(self) -> None:
        check_choice("measure", self.measure, Measure)
        check_choice("normalize", self.normalize, Normalize)

    def fit(self, trials: Trials, task: Task) -> Fit:
        forms = fit_normalizer(self.normalize, trials, probability=True)
        sample = normalized(forms, thinned(trials, SAMPLE))
        known = scored_in_both(sample)
        positive, negative = (np.where(known, units.centre, 0.5).tolist() for units in class_units(sample))
        return Fit((*forms, Prototypes(measure=self.measure, positive=positive, negative=negative)))
