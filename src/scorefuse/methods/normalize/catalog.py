"""Every normaliser by name, and the imputer for methods that need every column."""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from scorefuse.base.arrays import Bools, Floats, Ints
from scorefuse.base.errors import InputError
from scorefuse.base.words import choices
from scorefuse.methods.normalize import calibrators, scaling
from scorefuse.methods.score.solvers.em import factorised
from scorefuse.methods.score.solvers.weighting import Scaling, balanced
from scorefuse.model.chain import transform
from scorefuse.model.forms import Chain
from scorefuse.model.forms.columns import Clip, Function
from scorefuse.model.forms.densities import Gaussian, Impute
from scorefuse.trials.splits import subsample
from scorefuse.trials.table import Trials

_GATED = 0.25  # the correlation of a column's gaps with another's scores, from which the other is its gate
_FEWEST_GATED = 3  # gaps, and scores of each class, to place the fill by
_IMPUTER_ROWS = 2000  # of each class: ample for one correlation a detector
_LEAST_NOISE = 0.02  # of a detector's variance, so that no single score decides all the missing ones


Normalize: TypeAlias = Literal[
    "none", "min-max", "z-score", "mad", "tanh", "double-sigmoid", "rank", "negative-rank", "normal-scores",
    "logit", "atanh", "logistic", "isotonic", "gaussian", "gmm",
]  # fmt: skip


class Normalizer(NamedTuple):
    fit: Callable[[Trials], Chain]
    domain: Literal["linear", "unit", "llr"]
    needs_labels: bool = True


NORMALIZERS: dict[Normalize, Normalizer] = {
    "none": Normalizer(scaling.unchanged, "unit", needs_labels=False),
    "min-max": Normalizer(scaling.min_max, "unit", needs_labels=False),
    "z-score": Normalizer(scaling.z_score, "linear", needs_labels=False),
    "mad": Normalizer(scaling.median_mad, "linear", needs_labels=False),
    "tanh": Normalizer(scaling.tanh, "unit"),
    "double-sigmoid": Normalizer(scaling.double_sigmoid, "unit"),
    "rank": Normalizer(scaling.rank, "unit", needs_labels=False),
    "negative-rank": Normalizer(scaling.negative_rank, "unit"),
    "normal-scores": Normalizer(scaling.normal_scores, "linear"),
    "logit": Normalizer(calibrators.logit, "llr"),
    "atanh": Normalizer(calibrators.atanh, "llr"),
    "logistic": Normalizer(calibrators.logistic, "llr"),
    "isotonic": Normalizer(calibrators.isotonic, "llr"),
    "gaussian": Normalizer(calibrators.gaussian, "llr"),
    "gmm": Normalizer(calibrators.mixture, "llr"),
}

# Methods that are given the same Trials object share its normalisers, for as long as it lives.
_FITTED: WeakKeyDictionary[Trials, dict[Normalize, Chain]] = WeakKeyDictionary()


def normalizer(name: Normalize) -> Normalizer:
    if not isinstance(name, str) or name not in NORMALIZERS:
        raise InputError(f"unknown normaliser {name!r}: {choices(str(name), NORMALIZERS)}")
    return NORMALIZERS[name]


def fit_normalizer(name: Normalize, trials: Trials, *, probability: bool = False) -> Chain:
    """Forms that give one finite column for each detector, missing where its score is.

    With `probability` the columns lie between 0 and 1: ratios and linear scales go through the sigmoid.
    """
    entry, fitted = normalizer(name), _FITTED.setdefault(trials, {})
    if name not in fitted:
        fitted[name] = entry.fit(trials)
    if not probability:
        return fitted[name]
    if entry.domain != "unit":
        return (*fitted[name], Function(name="sigmoid"))
    if name == "none":
        return calibrators.as_probabilities(trials)
    width = len(trials.detectors)
    return (*fitted[name], Clip(low=(0.0,) * width, high=(1.0,) * width))


def normalized(forms: Chain, trials: Trials, threads: int = 1) -> Trials:
    """The trials with the columns that `forms` give."""
    return trials.with_scores(transform(forms, trials, threads))


def fit_imputer(trials: Trials) -> Impute:
    """One factor common to all the finite columns, so an estimate never falls when another score rises."""
    weights = balanced(trials)
    moments = Scaling.of(trials.scores, weights)
    standard = moments.standard(trials.scores)
    gaps = np.isnan(standard)
    standard[gaps] = 0
    weighted = standard.T * np.sqrt(weights)
    correlations = weighted @ weighted.T  # NumPy halves the work on a matrix and its transpose
    if gaps.any():
        correlations /= np.maximum((~gaps.T * weights) @ ~gaps, 1e-300)
    np.fill_diagonal(correlations, 1)
    _, factors = factorised(np.clip(correlations, 0, 1), rank=1)
    factors = np.minimum(np.abs(factors), np.sqrt(1 - _LEAST_NOISE))
    spread = np.where(np.isinf(moments.spread), 1.0, moments.spread)
    noise = (1 - (factors**2).sum(axis=0)) * spread**2
    centre, loadings = moments.centre.copy(), factors * spread
    if gaps.any() and len(gated := _gated(standard, gaps, trials)):
        # Such a gap says nothing new, so it is filled midway between what the two classes would score.
        pulls = np.where(np.isin(np.arange(len(centre)), gated), 0, factors[0] / (1 - factors[0] ** 2))
        factor = standard @ pulls / (1 + ~gaps @ (pulls * factors[0]))
        for column in gated:
            seen = trials.take(rows := ~gaps[:, column])
            design = np.c_[np.ones(len(seen)), seen.labels - 0.5, factor[rows]]
            roots = np.sqrt(balanced(seen))
            middle, _, slope = np.linalg.lstsq(design * roots[:, None], seen.scores[:, column] * roots)[0]
            loadings[0, column] = max(slope, 0.0)
            centre[column] = middle + min(slope, 0.0) * (roots**2 @ factor[rows])
    return Impute(density=Gaussian(mean=centre.tolist(), noise=noise.tolist(), factors=loadings.tolist()))


def _gated(standard: Floats, gaps: Bools, trials: Trials) -> Ints:
    """The columns that were logged only where a complete column is high, low or middling."""
    complete, negative = ~gaps.any(axis=0), ~trials.labels
    fewest = np.min([part.sum(axis=0) for part in (gaps, ~gaps[negative], ~gaps[trials.labels])], axis=0)
    columns = np.flatnonzero(fewest >= _FEWEST_GATED)
    if not len(columns) or not complete.any():
        return columns[:0]
    others = standard[:, complete]
    table = np.c_[gaps[:, columns], others, others**2]
    for side in (negative, trials.labels):  # gaps that only go by class are no gate
        table[side] -= table[side].mean(axis=0)
    table /= np.maximum(np.linalg.norm(table, axis=0), 1e-300)
    strongest = np.abs(table[:, : len(columns)].T @ table[:, len(columns) :]).max(axis=1)
    return np.asarray(columns[strongest > max(_GATED, 4 / np.sqrt(len(table)))])


def fit_completion(name: Normalize, trials: Trials) -> Chain:
    """Forms that normalise the scores and fill their gaps."""
    forms = fit_normalizer(name, trials)
    return (*forms, fit_imputer(normalized(forms, subsample(trials, _IMPUTER_ROWS))))
