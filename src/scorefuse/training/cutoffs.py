"""Makes a model's cut-offs readable: at the data's own precision, and with no vote that never changes.

A cut-off rises to the next value that the data's precision allows, so no score of that precision crosses it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product, starmap
from typing import TypeAlias

import numpy as np

from scorefuse.base.arrays import Bools, Floats
from scorefuse.io.dataset import Dataset
from scorefuse.methods.decision.truth_tables import is_monotone
from scorefuse.methods.method import Fit
from scorefuse.metrics.curve import NEVER
from scorefuse.model.chain import transform
from scorefuse.model.forms.base import MISSING, MOST_DECIMALS, PRESENT, Precision, Term, describe_chain
from scorefuse.model.forms.cascade import Stages
from scorefuse.model.forms.rule import BooleanRule, PatternScores, RuleMargin, Span, WeightedVotes
from scorefuse.model.model import Model
from scorefuse.trials.table import Trials

Voters: TypeAlias = BooleanRule | WeightedVotes | PatternScores

_MOST_DIGITS = 12  # beyond these, a score is a raw double and has no precision to speak of
_NOISE = 2.0**-46  # of a score: what arithmetic leaves on a decimal, as in 0.1 + 0.2
_GLANCE = 500  # scores that rule out most precisions, before all are checked against the rest
_TELLING = 30  # distinct scores, which do not all end early by chance
_FEW = 5  # distinct scores, which may all be odd ones
_PILE = 5  # trials with the same extreme score, which mark it as the end of the detector's scale


def readable(model: Model, datasets: Sequence[Dataset], moves_threshold: bool) -> Model:
    """The same decisions on every trial of the `datasets`, from cut-offs that a person would write."""
    parts = [each.trials for each in datasets]
    last = model.forms[-1] if model.forms else None
    if isinstance(last, RuleMargin | Stages):  # these work their cut-offs out, so only the printing can round
        printed = last.order[:1] if isinstance(last, Stages) else last.columns
        found = tuple(map(_precision, _inputs(model, parts, printed)))
        known = {"precision": found[0]} if isinstance(last, Stages) else {"precisions": found}
        return replace(model, forms=(*model.forms[:-1], last.model_copy(update=known)))
    if isinstance(last, Voters) and last.columns:
        columns = _inputs(model, parts, last.columns)
        rounded = last.model_copy(update={"thresholds": tuple(map(rounded_up, last.thresholds, columns))})
        forms = [_without_constant_votes(rounded, columns, model), rounded]
        candidates = [replace(model, forms=(*model.forms[:-1], form)) for form in forms]
    elif moves_threshold and not model.policy.segments and (name := sole_detector(model)):
        at = model.detectors.index(name)
        scores = np.concatenate([_oriented(model, each).scores[:, at] for each in parts])
        high, low = rounded_up(model.threshold, scores), model.policy.review
        policy = replace(model.policy, threshold=high, review=low and min(rounded_up(low, scores), high))
        candidates = [replace(model, policy=policy)]
    else:
        return model
    checked = list(map(Dataset, parts))
    if model.certificate:  # it counted the last of them, and of a stream more than the sample
        checked[-1] = datasets[-1]
    for new in candidates:
        changes = (each.count(partial(_changes, model, new), model.needed_detectors) for each in checked)
        if new == model or not any(map(np.any, changes)):
            return new
    return model


def with_spans(fit: Fit, oriented: Trials) -> Fit:
    """Hold a rule's margin to the range of its training scores, before any threshold is set or tested."""
    if not (fit.forms and isinstance(margin := fit.forms[-1], RuleMargin)):
        return fit
    inputs = transform(fit.forms[:-1], oriented) if fit.forms[:-1] else oriented.scores
    spans = tuple(_span(inputs[:, at]) for at in margin.columns)
    held = margin.model_copy(update={"spans": spans})
    return replace(fit, forms=(*fit.forms[:-1], held), harden=fit.harden and partial(_held, fit.harden, held))


def _held(harden: Callable[[float], Fit], margin: RuleMargin, threshold: float) -> Fit:
    """The plain rule, without the votes that the margin's spans have settled."""
    fit = harden(threshold)
    *front, rule = fit.forms
    assert isinstance(rule, BooleanRule)
    return replace(fit, forms=(*front, margin.cut(threshold, rule.thresholds)))


def _span(scores: Floats) -> Span | None:
    if (gaps := np.isnan(scores)).all():
        return None
    low, high = np.nan_to_num([np.nanmin(scores), np.nanmax(scores)]).tolist()  # a file holds no infinity
    return Span(low, high, bool(gaps.any()))


def sole_detector(model: Model) -> str | None:
    """The detector whose own score is the model's, if there is one."""
    terms = describe_chain(model.forms, [Term(name) for name in model.detectors])
    return terms[0].text if terms and not terms[0].condition and terms[0].text in model.detectors else None


def _oriented(model: Model, trials: Trials) -> Trials:
    return trials.named(model.detectors).oriented(model.lower)


def _inputs(model: Model, parts: Sequence[Trials], columns: Sequence[int]) -> list[Floats]:
    """Some of the columns that the last form reads."""
    tables = [_oriented(model, each) for each in parts]
    inputs = [transform(model.forms[:-1], each) if model.forms[:-1] else each.scores for each in tables]
    return [np.concatenate([each[:, at] for each in inputs]) for at in columns]


def _changes(old: Model, new: Model, trials: Trials) -> Floats:
    before, after = (each.run(trials, ("outcome",), n_jobs=1) for each in (old, new))
    return np.array([np.count_nonzero(before != after)], np.float64)


def rounded_up(threshold: float, scores: Floats) -> float:
    """The least number from `threshold` up that has no more decimals than the scores."""
    if not 0 < abs(threshold) < NEVER:
        return threshold
    magnitude = 10.0 ** math.floor(math.log10(abs(threshold)))
    precision = _precision(scores, magnitude)
    cut = precision.rounded_up(threshold) if precision else float(f"{threshold:.{_MOST_DIGITS}g}")
    return threshold if ((scores >= threshold) != (scores >= cut)).any() else cut


def _precision(scores: Floats, magnitude: float | None = None) -> Precision | None:
    """The fewest decimals that all the scores have, or those that tell of this magnitude."""
    glance = scores[:_GLANCE][np.abs(scores[:_GLANCE]) >= (magnitude or 0)]
    most = min(_MOST_DIGITS + max(0, -round(math.log10(magnitude or 1))), MOST_DECIMALS)
    if len(np.unique(glance[~_has(Precision(most, False), glance)])) > _FEW:
        return None
    telling = _telling(scores, magnitude) if magnitude else scores[np.abs(scores) < NEVER]
    precisions = starmap(Precision, product(range(most + 1), (True, False)))
    return next(
        (each for each in precisions if _has(each, telling[:_GLANCE]).all() and _has(each, telling).all()),
        None,
    )


def _telling(scores: Floats, magnitude: float) -> Floats:
    """The scores that show the data's precision at this magnitude."""
    scores = scores[np.abs(scores) < NEVER]
    # The ends may stand for censored values, such as 1.998 for "<2".
    inner = scores[(scores > scores.min(initial=np.inf)) & (scores < scores.max(initial=-np.inf))]
    # Scores that are given to so many significant digits have more decimals the smaller they are.
    large: Floats = inner[np.abs(inner) >= magnitude]
    if len(np.unique(large[:_GLANCE])) >= _TELLING:
        return large
    return inner if len(np.unique(inner[:_GLANCE])) > _FEW else scores


def _has(precision: Precision, scores: Floats) -> Bools:
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = scores.round(precision.decimals)
        if precision.exact:
            return np.asarray(rounded == scores)
        return np.asarray((rounded.astype(np.float32) == scores) | np.isclose(rounded, scores, _NOISE, 0))


def _without_constant_votes(form: Voters, columns: Sequence[Floats], model: Model) -> Voters:
    """A vote that is the same for every score goes, or else says only whether the score is there."""
    thresholds, fixed = list(form.thresholds), {}
    for at, column in enumerate(columns):
        if (column[:_GLANCE] >= thresholds[at]).any() and (column[:_GLANCE] < thresholds[at]).any():
            continue
        scores = column[~np.isnan(column)]
        answer = bool((scores >= thresholds[at]).all())
        if not len(scores) or (not answer and (scores >= thresholds[at]).any()):
            continue
        at_end = np.count_nonzero(scores == (scores.min() if answer else scores.max())) >= _PILE
        if not (at_end or _keeps_certificate(form, model, answer)):
            continue
        if len(scores) < len(column) and answer != form.missing_votes_yes:
            thresholds[at] = PRESENT if answer else MISSING
        else:
            fixed[at] = answer
    form = form.model_copy(update={"thresholds": tuple(thresholds)})
    return form.with_votes_fixed(fixed) if fixed and isinstance(form, BooleanRule) else form


def _keeps_certificate(form: Voters, model: Model, answer: bool) -> bool:
    """Whether giving this vote to scores beyond the data's range too can only lower the certified rates."""
    if model.certificate is None:
        return True
    limits = model.certificate.requirement.limits
    monotone = isinstance(form, BooleanRule) and is_monotone([each == "1" for each in form.table or "1"])
    return monotone and all(limit.rate == ("fnr" if answer else "fpr") for limit in limits)
