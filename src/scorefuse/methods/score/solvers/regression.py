"""Prior-weighted logistic regression (Brummer and du Preez, 2006)."""

import math
from typing import Literal

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.methods.score.solvers.evidence import likeliest_ridge
from scorefuse.methods.score.solvers.newton import Loss, minimise, with_constant
from scorefuse.methods.score.solvers.weighting import Units, balanced, effective_size
from scorefuse.model.forms.linear import Linear
from scorefuse.trials.splits import thinned
from scorefuse.trials.table import Trials

_PILOT = 8000  # rows of each class that bring a large fit within a step or two of its end


def fit_logistic(
    features: Floats,
    trials: Trials,
    *,
    prior: float = 0.5,
    ridge: float | Floats | Literal["auto"] = 1.0,
    toward: Floats | None = None,
    nonnegative: bool = False,
    standardize: bool = True,
) -> Linear:
    """The linear log-likelihood ratio of finite `features`, one row per trial, whatever their units.

    Parameters
    ----------
    prior
        The share of the loss that falls on the positives.
    ridge
        The precision of a normal prior on the weights: a number, one for each feature, or a matrix.
        "auto" lets the trials choose how near the weights stay to those of independent detectors.
    toward
        The mean of that prior, in the features' own units. 0 by default.
    nonnegative
        Allow no negative weight.
    standardize
        Whether `ridge` concerns the weights of standardised features, or of the features as they are.
    """
    whole = trials.with_scores(features)
    pilot = thinned(whole, _PILOT) if len(whole) > 4 * _PILOT else whole
    weights = balanced(pilot, prior)
    units = Units.of(pilot.scores, weights)
    spread = np.where(np.isinf(units.spread), 1.0, units.spread)
    given = np.asarray(0.0 if isinstance(ridge, str) else ridge)
    precision = given if given.ndim == 2 else np.eye(len(spread)) * given
    if not standardize:
        precision = precision / np.outer(spread, spread)
    loss = Loss(
        design=signed_design(pilot, units),
        weights=weights,
        penalty=with_constant(precision / effective_size(trials, prior)),
        toward=np.zeros(len(spread) + 1) if toward is None else np.append(toward * spread, 0.0),
        nonnegative=nonnegative,
    )
    log_odds = math.log(prior / (1 - prior))
    solution = np.append(np.zeros(len(spread)), log_odds)
    if isinstance(ridge, str):
        loss, solution = likeliest_ridge(loss, solution, effective_size(trials, prior))
    solution, _ = minimise(loss, solution)
    if pilot is not whole:
        loss = loss._replace(design=signed_design(whole, units), weights=balanced(whole, prior))
        solution, _ = minimise(loss, solution, tolerance=3e-3)
    solution[-1] -= log_odds
    return as_linear(solution, units)


def signed_design(trials: Trials, units: Units) -> Floats:
    """The design of a `Loss` on standardised scores."""
    design = np.empty((len(units.centre) + 1, len(trials)))
    design[-1] = 2.0 * trials.labels - 1
    np.subtract(trials.scores.T, units.centre[:, None], out=design[:-1])
    design[:-1] *= 1 / units.spread[:, None]
    design[:-1] *= design[-1]
    return design


def as_linear(solution: Floats, units: Units) -> Linear:
    """Weights and a constant on standardised features, in the features' own units."""
    slopes = solution[:-1] / units.spread
    return Linear(weights=slopes.tolist(), bias=float(solution[-1] - slopes @ units.centre))
