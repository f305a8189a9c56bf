"""Tests a frozen model against a requirement, on trials that did not shape it."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.base.errors import InputError, RequirementError
from scorefuse.io.dataset import Dataset
from scorefuse.metrics.rates import check_prevalence
from scorefuse.model.model import Model
from scorefuse.policy.certificate import Certificate
from scorefuse.policy.requirement import Assumption, Requirement, check_assumption
from scorefuse.training.config import FitConfig, as_requirement
from scorefuse.training.outcomes import Outcome, counted_outcome
from scorefuse.training.pipeline import (
    TrainingData,
    train,
)
from scorefuse.trials.arrays import as_inputs, as_trials, by_column, column_names
from scorefuse.trials.duplicates import Fingerprint, duplicates_note
from scorefuse.trials.table import Trials


def certify(
    model: Model,
    X: Any,
    y: Any,
    groups: Any = None,
    *,
    require: str | Requirement | None = None,
    confidence: float | None = None,
    sample_weight: Any = None,
    kinds: Any = None,
    counts: Any = None,
    time: Any = None,
    positive: object = None,
    assume: Assumption | None = None,
    prevalence: float | None = None,
) -> Certificate:
    """Test a frozen model against a requirement, on trials that did not shape it.

    Parameters
    ----------
    X, y, groups, sample_weight, kinds, counts, time
        As for `FusionClassifier.fit`. Only the classes that the requirement limits need occur.
    require, confidence, positive
        By default the model's own, and a confidence of 0.95 if it has no certificate.
    assume, prevalence
        As for `FusionClassifier`. By default, the prevalence that the model's requirement states, if any.

    Returns
    -------
    Certificate
        Print it, or read its `verdict`: "holds", "violated" or "inconclusive".

    Raises
    ------
    InputError
        If these are the trials that the model was fitted on, or many of them are.

    Examples
    --------
    >>> sf.certify(model, X, y, require="tpr>=0.8").verdict
    'holds'
    """
    names = column_names(X := by_column(X, model.columns))
    wanted = [each for each in model.detectors if not names or each in (*names, *model.needed_detectors)]
    inputs = as_inputs(X, tuple(wanted), model.roles, model.codings)
    positive = model.labelling.fitted_positive if positive is None else positive
    trials = as_trials(
        inputs,
        y,
        positive=positive,
        groups=groups,
        sample_weight=sample_weight,
        kinds=kinds,
        counts=counts,
        time=time,
    )
    return certificate_of(model, Dataset(trials), require, confidence, assume, prevalence)[0]


def _seen(fingerprint: Fingerprint, detectors: tuple[str, ...], trials: Trials) -> Floats:
    return fingerprint.seen(trials.named(detectors))


def certificate_of(
    model: Model,
    dataset: Dataset,
    require: str | Requirement | None,
    confidence: float | None,
    assume: Assumption | None,
    prevalence: float | None,
    by: bool = False,
) -> tuple[Certificate, Outcome]:
    """Test a model on fresh trials. The model's own requirement and confidence are the defaults."""
    from scorefuse.policy.guarantee import certify_decisions  # loads SciPy
    from scorefuse.policy.trend import trend_notes
    from scorefuse.training.holdout import heaviest_in

    requirement = as_requirement(require) or model.requirement
    if requirement is None:
        raise InputError("the model was fitted without a requirement: give one with require= (--require)")
    check_prevalence(prevalence)
    prevalence = prevalence or (model.requirement.prevalence if model.requirement else None)
    requirement = requirement.resolved(dataset.trials, prevalence, by)
    if confidence is None:
        confidence = model.certificate.confidence if model.certificate else 0.95
    terms: dict[str, Any] = {
        "assume": check_assumption(assume),
        "heaviest": heaviest_in(dataset, requirement),
    }
    if (known := model.fingerprint) and known.matches(
        dataset.trials.named(model.needed_detectors),
        dataset.count(partial(_seen, known, model.needed_detectors), model.needed_detectors),
        dataset.rows,
    ):
        raise InputError(
            "the model was fitted on these trials, or on many of them, so they cannot certify it: "
            "give fresh ones, or certify while fitting with require= (--require)"
        )
    dataset = dataset.distinct()
    outcome = counted_outcome(replace(model, requirement=requirement), dataset, "fresh trials")
    outcome = replace(outcome, prevalence=prevalence)
    # A stream's totals have no subgroups and no calls.
    tested = outcome if dataset.trials.subgroups or requirement.budgets else outcome.evidence
    tested = outcome.by_query if requirement.of_queries else tested
    terms["calls"] = outcome.calls
    certificate = certify_decisions(
        tested.outcomes.astype(np.int64), tested.trials, requirement, confidence, tested.score, **terms
    )
    notes = duplicates_note(dataset.trials) + trend_notes(
        outcome.outcomes.astype(np.int64), outcome.trials, requirement
    )
    return replace(certificate, notes=notes), outcome


def as_given(dataset: Dataset, config: FitConfig) -> tuple[Model, Outcome]:
    """Calibrate a model that no trial shaped, and measure it and test its requirement on them all.

    Raises
    ------
    RequirementError
        If the requirement cannot be certified or, with no confidence, is not met on these trials.
    """
    if config.reviews or dataset.trials.roles.segment or dataset.trials.roles.amount:
        raise InputError("a given rule is used as it stands, so it takes no review, segments or amounts")
    plain, requirement = config.with_task(requirement=None), config.task.requirement
    model = train(TrainingData.of(dataset, plain)._replace(given=None), plain).model
    model, source = (
        replace(model, requirement=requirement),
        "all the trials (the rule was not fitted to them)",
    )
    if requirement is None:
        outcome = counted_outcome(model, dataset.distinct(), source, config.task.threads)
        return model, replace(outcome, prevalence=config.prevalence)
    from scorefuse.policy.guarantee import why_not

    certificate, outcome = certificate_of(
        model, dataset, requirement, config.confidence, config.assume, config.prevalence
    )
    if config.certifies and not certificate.holds:
        raise RequirementError(why_not(certificate))
    if missed := [each.limit for each in certificate.evidence if each.rate > each.limit.most * (1 + 1e-12)]:
        raise RequirementError(f"the rule does not meet {missed[0]} on these trials")
    model = replace(model, certificate=certificate if config.certifies else None)
    return model, replace(outcome, source=source)
