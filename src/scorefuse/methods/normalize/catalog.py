"""Every normaliser by name."""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

from scorefuse.base.errors import InputError
from scorefuse.base.words import choices
from scorefuse.methods.normalize import calibrators, ranks, scaling
from scorefuse.model.chain import transform
from scorefuse.model.forms import Chain
from scorefuse.model.forms.columns import Clip
from scorefuse.model.forms.maps import Function
from scorefuse.trials.table import Trials

Normalize: TypeAlias = Literal[
    "none", "min-max", "z-score", "mad", "tanh", "double-sigmoid", "rank", "negative-rank", "normal-scores",
    "logit", "atanh", "logistic", "isotonic", "gaussian", "gmm",
]  # fmt: skip


class Entry(NamedTuple):
    fit: Callable[[Trials], Chain]
    domain: Literal["linear", "unit", "llr"]
    needs_labels: bool = True


NORMALIZERS: dict[Normalize, Entry] = {
    "none": Entry(scaling.unchanged, "unit", needs_labels=False),
    "min-max": Entry(scaling.min_max, "unit", needs_labels=False),
    "z-score": Entry(scaling.z_score, "linear", needs_labels=False),
    "mad": Entry(scaling.median_mad, "linear", needs_labels=False),
    "tanh": Entry(scaling.tanh, "unit"),
    "double-sigmoid": Entry(scaling.double_sigmoid, "unit"),
    "rank": Entry(ranks.rank, "unit", needs_labels=False),
    "negative-rank": Entry(ranks.negative_rank, "unit"),
    "normal-scores": Entry(ranks.normal_scores, "linear"),
    "logit": Entry(calibrators.logit, "llr"),
    "atanh": Entry(calibrators.atanh, "llr"),
    "logistic": Entry(calibrators.logistic, "llr"),
    "isotonic": Entry(calibrators.isotonic, "llr"),
    "gaussian": Entry(calibrators.gaussian, "llr"),
    "gmm": Entry(calibrators.mixture, "llr"),
}

# Methods that are given the same Trials object share its normalisers, for as long as it lives.
_FITTED: WeakKeyDictionary[Trials, dict[Normalize, Chain]] = WeakKeyDictionary()


def normalizer(name: Normalize) -> Entry:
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
