"""The reduced multivariate polynomial (Toh, Yau and Jiang, 2004)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from scorefuse.base.errors import InputError
from scorefuse.methods.method import Fit, Method, Task
from scorefuse.methods.normalize.catalog import Normalize, normalized
from scorefuse.methods.normalize.gaps import fit_completion
from scorefuse.methods.options import check_choice, check_number
from scorefuse.methods.score.solvers.regression import as_linear, fit_logistic
from scorefuse.methods.score.solvers.weighting import Units, balanced, effective_size
from scorefuse.model.forms import Chain
from scorefuse.model.forms.columns import Branches, Clip, Scale, Select
from scorefuse.model.forms.combine import OrderStatistic
from scorefuse.model.forms.linear import Linear
from scorefuse.model.forms.polynomial import MAX_ORDER, PolynomialTerms
from scorefuse.model.graph import LARGEST
from scorefuse.trials.splits import thinned
from scorefuse.trials.table import Trials

_ROWS = 30_000  # of each class
_CELLS = 1 << 23  # the terms of one class's rows
_MOST_TERMS = 2000
_GUARD_ROWS = 2000
_RAMP = 1.0  # standard deviations of the sum, over which a guard goes from one label to the other
_RIDGES = 10.0 ** np.arange(-4, 4.1, 0.5)


@dataclass(frozen=True)
class Polynomial(Method):
    """A polynomial with few terms, fitted by least squares with both classes weighing the same.

    Parameters
    ----------
    normalize
        The scale of the polynomial's arguments.
    order
        The highest power.
    ridge
        The penalty on the weights of the standardised terms. "auto" is by generalised cross-validation.
    guarded
        Let a weighted sum overrule it beyond the range in which the classes met. Without this it may turn
        round where there were no trials, and accept the plainest negatives.
    """

    normalize: Normalize = "none"
    order: int = 3
    ridge: float | Literal["auto"] = "auto"
    guarded: bool = True

    def __post_init__(self) -> None:
        check_choice("normalize", self.normalize, Normalize)
        check_number("order", self.order, 1, MAX_ORDER)
        check_number("ridge", self.ridge, 1e-9, words=("auto",))

    def fit(self, trials: Trials, task: Task) -> Fit:
        terms = self.order + len(trials.detectors) * (2 * self.order - 1)
        if terms > _MOST_TERMS:
            raise InputError(
                f"the polynomial would have {terms:,} terms, and at most {_MOST_TERMS:,} can be fitted: "
                "lower its order, or use fewer detectors"
            )
        forms, rows = fit_completion(self.normalize, trials), min(_ROWS, _CELLS // terms)
        sample = normalized(forms, thinned(trials, rows))
        units = Units.of(sample.scores, balanced(sample))
        low, high = sample.scores.min(axis=0), sample.scores.max(axis=0)
        expansion = (
            Clip(low=low.tolist(), high=high.tolist()),  # powers run away
            Scale(centre=units.centre.tolist(), factor=(1 / units.spread).tolist()),
            PolynomialTerms(order=int(self.order)),
        )
        line, freedom = self._least_squares(normalized(expansion, sample, task.threads))
        polynomial: Chain = (*expansion, line)
        if self.guarded:
            polynomial = Branches(chains=(polynomial, _guards(sample))), OrderStatistic(name="median")
        return Fit((*forms, *polynomial), overfits=freedom > min(trials.positives, trials.negatives))

    def _least_squares(self, terms: Trials) -> tuple[Linear, float]:
        """The fit to the labels, and its degrees of freedom."""
        weights, size = balanced(terms), effective_size(terms)
        units, roots = Units.of(terms.scores, weights), np.sqrt(weights)
        design = units.standard(terms.scores)
        design *= roots[:, None]
        values, vectors = np.linalg.eigh(design.T @ design)
        values, pulls = np.maximum(values, 0), (roots * (terms.labels - 0.5)) @ design @ vectors
        ridges = (_RIDGES if self.ridge == "auto" else np.array([self.ridge]))[:, None] / size + 1e-13
        solutions, freedoms = pulls / (values + ridges), (values / (values + ridges)).sum(axis=1)
        errors = 0.25 - (solutions * (2 * pulls - values * solutions)).sum(axis=1)
        best = np.argmin(errors / np.maximum(1 - (1 + 1.4 * freedoms) / size, 1e-9) ** 2)
        return as_linear(np.append(vectors @ solutions[best], 0.5), units), float(freedoms[best])


def _guards(trials: Trials) -> Chain:
    """A ceiling and a floor, which bite only where a weighted sum is beyond all of one class."""
    sample = thinned(trials, _GUARD_ROWS)
    line = fit_logistic(sample.scores, sample, nonnegative=True)
    sums = trials.scores @ line.weights
    positives, negatives = sums[trials.labels], sums[~trials.labels]
    start, end = sorted((float(positives.min()), float(negatives.max())))
    slope = 1 / max(_RAMP * float(positives.std() + negatives.std()) / 2, 1e-6)
    return (
        Linear(weights=line.weights),
        Select(columns=(0, 0)),
        Scale(centre=(start - 1 / slope, end), factor=(slope, slope)),
        Clip(low=(0.0, -LARGEST), high=(LARGEST, 1.0)),
    )
