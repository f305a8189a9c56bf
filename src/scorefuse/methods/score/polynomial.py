"""The reduced multivariate polynomial (Toh, Yau and Jiang, 2004)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from scorefuse.base.errors import InputError
from scorefuse.methods.method import Fit, Method, Task
from scorefuse.methods.normalize.catalog import Normalize, normalized
from scorefuse.methods.normalize.gaps import fit_completion
from scorefuse.methods.options import check_choice, check_number
from scorefuse.methods.score.solvers.regression import as_linear
from scorefuse.methods.score.solvers.weighting import Units, balanced, effective_size
from scorefuse.model.forms.columns import Clip, Scale
from scorefuse.model.forms.linear import Linear
from scorefuse.model.forms.polynomial import MAX_ORDER, PolynomialTerms
from scorefuse.trials.splits import thinned
from scorefuse.trials.table import Trials

_ROWS = 30_000  # of each class
_CELLS = 1 << 23  # the terms of one class's rows
_MOST_TERMS = 2000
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
    """

    normalize: Normalize = "none"
    order: int = 3
    ridge: float | Literal["auto"] = "auto"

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
        expansion = (
            Clip(
                low=sample.scores.min(axis=0).tolist(), high=sample.scores.max(axis=0).tolist()
            ),  # powers run away
            Scale(centre=units.centre.tolist(), factor=(1 / units.spread).tolist()),
            PolynomialTerms(order=int(self.order)),
        )
        line, freedom = self._least_squares(normalized(expansion, sample, task.threads))
        return Fit((*forms, *expansion, line), overfits=freedom > min(trials.positives, trials.negatives))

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
