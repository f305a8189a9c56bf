"""The whole jobs that the commands run."""

from collections import Counter
from dataclasses import replace

from scorefuse.base import progress
from scorefuse.base.errors import RequirementError
from scorefuse.methods.score.best_single import BestSingle
from scorefuse.selection.findings import Findings
from scorefuse.selection.fitting import fit_model
from scorefuse.selection.job import Job
from scorefuse.selection.outcomes import (
    TRAINING,
    Outcome,
    expected_outcome,
    outcome_of,
    validate,
    validation_folds,
)
from scorefuse.trials.splits import Folds
from scorefuse.trials.table import Trials


def study_fit(trials: Trials, job: Job) -> Findings:
    """Fit a model, and cross-validate it beside the best single detector."""
    with progress.step("Fitting"):
        model = fit_model(trials, job).model
    parts = validation_folds(trials, job.task.seed)
    outcome = expected_outcome(model, trials, parts, job)
    findings = Findings(trials=trials, lower=model.lower, costs=model.costs, model=model, outcome=outcome)
    if len(trials.detectors) == 1 or isinstance(job.method, BestSingle):
        return findings
    alone = replace(job, method=BestSingle(), threshold=job.threshold if job.threshold == "eer" else None)
    if outcome.uncertified:
        alone = replace(alone, confidence=None)
    try:
        single, baseline = _best_single(trials, Folds([]) if outcome.source == TRAINING else parts, alone)
    except RequirementError:
        note = "No single detector can meet the requirement."
        return replace(findings, model=replace(model, notes=(*model.notes, note)))
    return replace(findings, single=single, baseline=baseline)


def _best_single(trials: Trials, parts: Folds, job: Job) -> tuple[str, Outcome]:
    """The detector is chosen anew in each fold, like the fusion. The name is that of the usual choice."""
    if not parts.splits:
        model, details = fit_model(trials, job)
        return details["detector"], outcome_of(model, trials, TRAINING)
    validation = validate(parts, job)
    chosen = Counter(details["detector"] for details in validation.details)
    return chosen.most_common(1)[0][0], validation.outcome
