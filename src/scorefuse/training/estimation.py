"""What a model will do on new trials, estimated from the table that it was fitted on.

A model flatters the trials that it was fitted on. Plain cross-validation does not, but it describes the
folds' models, whose operating points can lie far from the saved one's. So the estimate starts from the saved
model's own decisions, and takes off the optimism that the folds show: the difference between their answers
to a trial that they have not seen and to one that they have.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from scorefuse.base.arrays import Bools, Floats, Ints
from scorefuse.base.errors import InputError, RequirementError
from scorefuse.base.threads import serial_algebra
from scorefuse.io.dataset import Dataset
from scorefuse.metrics.curve import NEVER
from scorefuse.metrics.identification import Identification, Ranking
from scorefuse.model.chain import transform
from scorefuse.policy.decision import ACCEPT, REVIEW, Policy, as_outcomes
from scorefuse.training.calibration import estimate_policy
from scorefuse.training.config import FitConfig
from scorefuse.training.outcomes import Outcome, counted_outcome, merged_outcome, outcome_of, tally_decisions
from scorefuse.training.pipeline import (
    FOLDS,
    FoldScores,
    Trained,
    Unseen,
    cross_validate,
    flatters,
    freeze,
)
from scorefuse.trials.splits import Fold, Splits
from scorefuse.trials.table import Codes, Trials, without_zero_weights

TRAINING = "the training trials (too few to hold any out, so this flatters the model)"


@serial_algebra
def measure(trained: Trained, count: int = FOLDS, repeats: int = 1) -> Outcome:
    """What a model will do on new trials, as far as the table that it came from can tell."""
    return replace(_measured(trained, count, repeats), prevalence=trained.config.prevalence)


def _measured(trained: Trained, count: int, repeats: int) -> Outcome:
    model, config, dataset, test = trained.model, trained.config, trained.data.fitting, trained.data.test
    threads = config.task.threads
    if test is not None:  # the very trials that its certificate counted
        tested = test if test.independent else Dataset(test.trials)
        by = " by subject" * test.trials.splits_by_subject
        by += ", the latest" * (test.trials.time is not None)
        source = f"held-out trials (kept from fitting{by}{_sample_of(test) * (tested is not test)})"
        return replace(counted_outcome(model, tested, source, threads, trained.totals), basis="held-back")
    if trained.unseen is not None:
        return _as_certified(trained, trained.unseen)

    trials, fusion = dataset.for_fitting, trained.fusion
    own = counted_outcome(model, dataset, TRAINING, threads, trained.totals)
    first = trained.folds or cross_validate(fusion, trials, config, count)
    if first is None:
        return replace(own, basis="training")
    again = range(1, 1 if fusion.fit.fold_fits else repeats)
    runs = [first, *filter(None, (cross_validate(fusion, trials, config, count, each) for each in again))]
    policies = [_fold_policies(run, trained) for run in runs]
    decided = [(run.splits, run.outcomes(each)) for run, each in zip(runs, policies, strict=True)]
    outcome = corrected(own, dataset, decided)
    outcome = replace(
        outcome, of_queries=partial(_identified, own, runs, [each == ACCEPT for _, each in decided])
    )
    return replace(outcome, out_of_fold=cache(partial(_out_of_fold, first, policies[0], trained, outcome)))


def _as_certified(trained: Trained, unseen: Unseen) -> Outcome:
    """The very answers that a certificate on all the trials counted."""
    model, trials = trained.model, trained.data.fitting.trials
    own = outcome_of(
        model, trials, "all the trials (only the threshold was set on them)", trained.config.task.threads
    )
    if not (model.certificate and model.certificate.cross_fitted):
        return replace(own, basis="held-back")
    source = (
        f"all the trials, each held out in turn (cross-validation{' by subject' * trials.splits_by_subject})"
    )
    outcome = replace(own.with_outcomes(unseen.outcomes), source=source, basis="cross-validated")
    scores, llr = np.where(np.isfinite(unseen.scores), unseen.scores, own.score), own.llr
    if trained.fusion.fit.harden is None:
        llr = np.where(own.usable, transform(model.calibration, trials.with_scores(scores))[:, 0], 0.0)
    return replace(outcome, out_of_fold=partial(replace, outcome, score=scores, llr=llr))


def _sample_of(dataset: Dataset) -> str:
    return f", in a weighted sample of {len(dataset.trials):,}" if dataset.streamed else ""


def corrected(own: Outcome, dataset: Dataset, runs: Sequence[tuple[Splits, Bools | Ints]]) -> Outcome:
    """Take the optimism off a model's outcome on the `dataset` that it was fitted on.

    Each run is a cross-validation, with every fold's decision or outcome on every trial of it.
    """
    trials, counted = dataset.trials, dataset.trials.row_weights > 0

    def reaching(outcome: int) -> Floats:
        saved = np.zeros(len(trials))
        saved[counted] = own.outcomes >= outcome
        more = [_correction(trials, saved, splits, as_outcomes(each) >= outcome) for splits, each in runs]
        return np.asarray((saved + np.mean(more, axis=0))[counted])

    accepted = reaching(ACCEPT)
    new = replace(
        own, accepted=accepted, reviewed=None if own.reviewed is None else reaching(REVIEW) - accepted
    )
    by, times = " by subject" * trials.splits_by_subject, f", {len(runs)} times" * (len(runs) > 1)
    by += ", forward in time" * runs[0][0].forward
    how = f"{len(runs[0][0].folds)}-fold cross-validation{by}{times}{_sample_of(dataset)}"
    source = f"all the trials, as a held-out estimate ({how})"
    totals = own.totals and _with_sample(own.totals, own, new, dataset.own_weights[counted])
    return replace(new, source=source, basis="cross-validated", totals=totals)


def _identified(own: Outcome, runs: Sequence[FoldScores], decided: Sequence[Bools]) -> Identification:
    """`corrected`, with whole queries for trials and a hit at each rank for a decision."""
    found, corrections = own.identification, []
    assert found is not None
    for run, decisions in zip(runs, decided, strict=True):
        rankings = [Ranking.of(own.trials, scores) for scores in run.scores]
        first = rankings[0].first
        splits = Splits(
            [
                Fold(found.queries, each.train_counts[first] > 0, each.test_counts[first] > 0)
                for each in run.splits.folds
            ]
        )
        folds = np.stack(list(map(Ranking.successes, rankings, decisions)), axis=1)
        pairs = zip(found.successes, folds, strict=True)
        corrections.append([_correction(found.queries, saved, splits, each) for saved, each in pairs])
    return replace(found, successes=found.successes + np.mean(corrections, axis=0))


def _correction(trials: Trials, saved: Floats, splits: Splits, decisions: Bools | Floats) -> Floats:
    """What to add to the saved model's decision on each trial, for its class's sum to hold on new trials."""
    sample, correction = splits.folds[0].trials, np.zeros(len(trials))
    assert sample.rows is not None
    size = np.ones(len(sample)) if sample.counts is None else sample.counts
    train, test = (
        np.array([counts if counts.dtype == bool else counts / size for counts in part])
        for part in zip(*((fold.train_counts, fold.test_counts) for fold in splits.folds), strict=True)
    )
    weights = trials.row_weights[sample.rows]
    for label in (False, True):
        members = (sample.labels == label) & (weights > 0)
        at = np.flatnonzero(members & (splits.forward | train.any(axis=0)) & test.any(axis=0))
        if not len(at):
            continue
        if splits.forward:  # drift does not fade with more trials, so the later ones' rate stands as it is
            rows, unseen = sample.rows[at], np.average(decisions[:, at], axis=0, weights=test[:, at])
            whole = (trials.labels == label) & (trials.row_weights > 0)
            correction[whole] = np.average(unseen, weights=weights[at]) - saved[whole]
            correction[rows] = unseen - saved[rows]
            continue
        seen, unseen = (np.average(decisions[:, at], axis=0, weights=part[:, at]) for part in (train, test))
        rows, tested = sample.rows[at], weights[at].sum()
        # Optimism falls in proportion to the training trials, so a class's sum of it stays the same ...
        fading = (unseen - seen) * (train[:, members] @ weights[members]).mean() / tested
        # ... unless a method learns trials by heart. Once the folds hide over half their errors that way,
        # the estimate moves toward their plain out-of-fold rate.
        plain = (unseen - saved[rows]) * (trials.positives if label else trials.negatives) / tested
        seen_errors, unseen_errors = (weights[at] @ np.abs(each - label) for each in (seen, unseen))
        trust = min(2 * seen_errors / unseen_errors, 1.0) if unseen_errors else 1.0
        correction[rows] = trust * fading + (1 - trust) * plain
    return correction


def _with_sample(totals: Outcome, own: Outcome, new: Outcome, weights: Floats) -> Outcome:
    """A stream's totals, in which the rows that were fitted on take their corrected decisions."""
    changed = (new.accepted != own.accepted) | (new.outcomes != own.outcomes)
    moved = replace(own.trials.take(changed), weights=weights[changed])
    rest = tally_decisions(totals.trials, totals.outcomes, totals.usable)
    rest -= tally_decisions(moved, own.outcomes[changed], own.usable[changed])
    kept = merged_outcome(totals, rest, totals.trials.counts is not None)
    strata = np.append(kept.trials.strata, moved.strata)
    weights = np.append(kept.trials.row_weights, moved.row_weights)
    accepted, usable = (
        np.append(kept.accepted, new.accepted[changed]),
        np.append(kept.usable, own.usable[changed]),
    )
    trials = Trials(
        scores=accepted[:, None],
        detectors=kept.trials.detectors,
        labels=strata == 0,
        weights=weights,
        counts=None if kept.trials.counts is None else weights,
        kinds=None if moved.kinds is None else Codes(strata - 1, moved.kinds.levels),
    )
    if kept.reviewed is not None and new.reviewed is not None:
        kept = replace(kept, reviewed=np.append(kept.reviewed, new.reviewed[changed]))
    return replace(kept, trials=trials, accepted=accepted, score=accepted, llr=accepted, usable=usable)


def _fold_policies(folds: FoldScores, trained: Trained) -> list[Policy]:
    """Each fold's policy, chosen as the saved model's was, but without the fold's test part."""
    config, policies = trained.config, []
    for at, fusion in enumerate(folds.fusions):
        scored = _fold_training_scores(folds, at, config)
        try:
            policies.append(estimate_policy(fusion.fit, scored, config))
        except (InputError, RequirementError):  # with fewer trials, a fold may miss what the whole met
            by_cost = replace(config.with_task(requirement=None), threshold=None)
            policies.append(
                trained.model.policy if config.reviews else estimate_policy(fusion.fit, scored, by_cost)
            )
    return policies


def _fold_training_scores(folds: FoldScores, at: int, config: FitConfig) -> Trials:
    """A fold's training part, scored by the other folds if the fold's own fit would flatter it."""
    fold = folds.splits.folds[at]
    if flatters(folds.fusions[at].fit, config):
        others = without_zero_weights(folds.out_of_fold.take(fold.train_counts[folds.splits.rows] > 0))
        if others.positives and others.negatives:
            return others
    return without_zero_weights(fold.train.with_scores(folds.scores[at, fold.train_counts > 0]))


def _out_of_fold(folds: FoldScores, policies: Sequence[Policy], trained: Trained, like: Outcome) -> Outcome:
    """Each fold's own model on its test part, with scores moved so that all thresholds are the saved one."""
    config, parts = trained.config, []
    for at, (fold, fusion) in enumerate(zip(folds.splits.folds, folds.fusions, strict=True)):
        seen = fold.train
        scored = fusion.scored(seen) if fusion.fit.harden else _fold_training_scores(folds, at, config)
        model = freeze(fusion, policies[at], seen, scored, config)
        outputs = model.run(fold.test, ("outcome", "score", "llr", "usable"), config.task.threads)
        if max(abs(model.threshold), abs(trained.model.threshold)) < NEVER:
            outputs[:, 1] += trained.model.threshold - model.threshold
        parts.append(outputs)
    tested = folds.splits.tested
    outcomes, score, llr, usable = np.concatenate(parts)[tested.row_weights > 0].T
    source = f"held-out trials ({len(parts)} folds, each with its own model)"
    unseen = Outcome(without_zero_weights(tested), outcomes, score, llr, usable > 0, like.costs, source)
    return replace(unseen, reviewed=like.reviewed).with_outcomes(outcomes)
