"""Prior-weighted logistic regression (Brummer and du Preez, 2006)."""

import math
from dataclasses import dataclass

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.methods.method import Fit, Method, Task
from scorefuse.methods.normalize.bounds import fit_bounds
from scorefuse.model.chain import transform
from scorefuse.model.forms.columns import Fill
from scorefuse.model.forms.linear import Linear
from scorefuse.trials.table import Trials


@dataclass(frozen=True)
class Logistic(Method):
    """A weighted sum trained to be a log-likelihood ratio."""

    ridge: float = 1.0

    def fit(self, trials: Trials, task: Task) -> Fit:
        bounds = fit_bounds(trials)
        scores = transform((bounds,), trials)
        seen = ~np.isnan(scores)
        fill = Fill(values=(np.where(seen, scores, 0).sum(0) / np.maximum(seen.sum(0), 1)).tolist())
        linear = fit_logistic(np.where(seen, scores, fill.values), trials, ridge=self.ridge)
        return Fit((bounds, fill, linear), calibrated=True)


def fit_logistic(features: Floats, trials: Trials, *, prior: float = 0.5, ridge: float = 1.0) -> Linear:
    """The linear log-likelihood ratio of finite `features`, one row per trial, whatever their units."""
    weights = trials.counts * np.where(
        trials.labels, prior / trials.positives, (1 - prior) / trials.negatives
    )
    centre = weights @ features
    spread = np.sqrt(weights @ (features - centre) ** 2)
    spread[spread <= 1e-12 * np.abs(centre)] = np.inf
    design = np.column_stack([(features - centre) / spread, np.ones(len(features))])
    penalty = np.append(np.full(len(centre), ridge * (weights**2 / trials.counts).sum()), 1e-12)
    solution = np.zeros(design.shape[1])
    for _ in range(100):
        chance = 0.5 + 0.5 * np.tanh(design @ solution / 2)
        slope = design.T @ (weights * (chance - trials.labels)) + penalty * solution
        curve = (design.T * (weights * chance * (1 - chance))) @ design + np.diag(penalty)
        step = np.linalg.solve(curve, slope)
        solution -= step
        if slope @ step < 1e-12:
            break
    slopes = solution[:-1] / spread
    return Linear(
        weights=slopes.tolist(), bias=solution[-1] - slopes @ centre - math.log(prior / (1 - prior))
    )
