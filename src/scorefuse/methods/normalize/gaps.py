"""Estimates missing scores from the others, for methods that need every column."""

import numpy as np

from scorefuse.methods.normalize.catalog import Normalize, fit_normalizer, normalized
from scorefuse.methods.score.solvers.em import factorised
from scorefuse.methods.score.solvers.weighting import Units, balanced
from scorefuse.model.forms import Chain
from scorefuse.model.forms.densities import Gaussian, Impute
from scorefuse.trials.splits import thinned
from scorefuse.trials.table import Trials

_SAMPLE = 2000
_LEAST_NOISE = 0.02


def fit_imputer(trials: Trials) -> Impute:
    """One factor common to all the finite columns, so an estimate never falls when another score rises."""
    weights = balanced(trials)
    units = Units.of(trials.scores, weights)
    standard = units.standard(trials.scores)
    gaps = np.isnan(standard)
    standard[gaps] = 0
    correlations = (standard.T * weights) @ standard
    if gaps.any():
        correlations /= np.maximum((~gaps.T * weights) @ ~gaps, 1e-300)
    np.fill_diagonal(correlations, 1)
    _, factors = factorised(np.clip(correlations, 0, 1), rank=1)
    factors = np.minimum(np.abs(factors), np.sqrt(1 - _LEAST_NOISE))
    spread = np.where(np.isinf(units.spread), 1.0, units.spread)
    noise = (1 - (factors**2).sum(axis=0)) * spread**2
    density = Gaussian(mean=units.centre.tolist(), noise=noise.tolist(), factors=(factors * spread).tolist())
    return Impute(density=density)


def fit_completion(name: Normalize, trials: Trials) -> Chain:
    """Forms that normalise the scores and fill their gaps."""
    forms = fit_normalizer(name, trials)
    return (*forms, fit_imputer(normalized(forms, thinned(trials, _SAMPLE))))
