"""Fusion by prior-weighted logistic regression (Brummer and du Preez, 2006)."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from scorefuse.methods.method import Fit, Method, Task
from scorefuse.methods.normalize.catalog import Normalize, normalized
from scorefuse.methods.normalize.gaps import fit_completion
from scorefuse.methods.options import check_choice, check_number
from scorefuse.methods.score.solvers.densities import negative_kinds
from scorefuse.methods.score.solvers.regression import fit_logistic
from scorefuse.model.forms.columns import Branches
from scorefuse.model.forms.combine import AgainstKinds
from scorefuse.model.forms.linear import Linear
from scorefuse.trials.table import Trials

_MOST_ODDS = 10.0  # beyond them too few trials would count
_SEPARATED = (
    "The training classes are perfectly separated, so the ridge alone keeps the weights finite, "
    "and the error on new trials is likely to be above zero."
)


@dataclass(frozen=True)
class Logistic(Method):
    """A weighted sum trained to be a log-likelihood ratio.

    With several kinds of negative there is a sum against each, and the score is the ratio against their
    mixture.

    Parameters
    ----------
    normalize
        The scale on which the scores are added.
    ridge
        The precision of a normal prior on the weights of the standardised scores. "auto" lets the trials
        choose how near the weights stay to those of independent detectors.
    prior
        The share of the loss that falls on the positives. "auto" lies midway, in log-odds, between one half
        and the prior that the costs imply.
    nonnegative
        Allow no negative weight, so that the score never falls when a detector's rises.
    per_kind
        False fits one sum even when there are several kinds of negative.
    """

    normalize: Normalize = "none"
    ridge: float | Literal["auto"] = "auto"
    prior: float | Literal["auto"] = "auto"
    nonnegative: bool = False
    per_kind: bool = True

    def __post_init__(self) -> None:
        check_choice("normalize", self.normalize, Normalize)
        check_number("ridge", self.ridge, 0.0, words=("auto",))
        check_number("prior", self.prior, 1e-6, 1 - 1e-6, words=("auto",))

    def fit(self, trials: Trials, task: Task) -> Fit:
        forms = fit_completion(self.normalize, trials)
        complete = normalized(forms, trials, task.threads)
        kinds = negative_kinds(trials)
        if len(kinds) == 1 or not self.per_kind:
            line = self._line(complete, task)
            return Fit((*forms, line), calibrated=True, notes=(_SEPARATED,) * _separates(line, complete))
        lines = [(self._line(complete.take(rows | trials.labels), task),) for rows, _ in kinds]
        mixture = AgainstKinds(shares=tuple(share for _, share in kinds))
        return Fit((*forms, Branches(chains=tuple(lines)), mixture), calibrated=True)

    def _line(self, trials: Trials, task: Task) -> Linear:
        odds = min(max(math.exp(-task.costs.bayes_threshold / 2), 1 / _MOST_ODDS), _MOST_ODDS)
        prior = odds / (1 + odds) if self.prior == "auto" else self.prior
        return fit_logistic(
            trials.scores, trials, prior=prior, ridge=self.ridge, nonnegative=self.nonnegative
        )


def _separates(line: Linear, trials: Trials) -> bool:
    """Most large tables show an overlap in their first rows already."""
    for rows in (slice(10_000), slice(None)):
        scores, labels = trials.scores[rows] @ line.weights, trials.labels[rows]
        if scores[labels].min(initial=np.inf) <= scores[~labels].max(initial=-np.inf):
            return False
    return True
