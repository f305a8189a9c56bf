"""From a dataset to a frozen model. Every fit in scorefuse goes this way, at any size of table."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from scorefuse.base import progress
from scorefuse.base.arrays import Floats, Ints
from scorefuse.base.errors import InputError, RequirementError
from scorefuse.base.threads import serial_algebra, thread_map
from scorefuse.io.dataset import Dataset, Scorer
from scorefuse.methods.adaptive.context import in_context
from scorefuse.methods.adaptive.defaults import adapted
from scorefuse.methods.decision.given import GivenRule
from scorefuse.methods.decision.search.options import RuleOptions
from scorefuse.methods.method import Fit, learn_lower
from scorefuse.methods.registry import create, name_of
from scorefuse.metrics.curve import ALWAYS, NEVER
from scorefuse.metrics.score_counts import count_by_stratum, merged_trials
from scorefuse.model.forms.cascade import GatedMargin, Stages, StagesMargin
from scorefuse.model.model import Model
from scorefuse.policy.decision import ACCEPT, REJECT, Policy
from scorefuse.policy.threshold import Gaps
from scorefuse.training.calibration import cost_threshold, estimate_policy, fit_calibration
from scorefuse.training.calls import calls_of, with_spending
from scorefuse.training.config import FitConfig
from scorefuse.training.cutoffs import readable, with_spans
from scorefuse.training.outcomes import tally_decisions
from scorefuse.training.subsets import most_useful, narrowed
from scorefuse.trials.duplicates import Fingerprint, duplicates_note
from scorefuse.trials.profile import Profile
from scorefuse.trials.splits import Fold, Splits, cross_fit, k_fold, subsample
from scorefuse.trials.table import Trials, fitting_rows, without_zero_weights

FOLDS = 5
_FOLD_ROWS = 20_000  # of each class: ample to see by how much a fit flatters its training trials
_STREAM_THRESHOLDS = 1 << 18  # candidates, whose counts take 2 MB for each class


class TrainingData(NamedTuple):
    """What every model of one run is fitted on, and what is held back from them all for a certificate."""

    fitting: Dataset
    test: Dataset | None = None  # None too where a certificate uses all the trials
    given: Trials | None = None  # as they came, for a model to know them again
    notes: tuple[str, ...] = ()
    table: Trials | None = None  # for a certificate: all the rows, in their own order
    heaviest: float | None = None  # for a certificate: `largest_weight` of the table

    @classmethod
    def of(cls, dataset: Dataset, config: FitConfig, fits: Sequence[FitConfig] = ()) -> "TrainingData":
        """`fits` are those that will be made on it, if that is more than `config` itself."""
        scores, given, test, heaviest = dataset.trials.scores, dataset, None, None
        if np.isnan(scores[0]).all() and np.isnan(scores).all():
            raise InputError("every score is missing")
        if config.certifies or not dataset.streamed:
            dataset = dataset.distinct()
        table = dataset.trials
        if config.certifies and (requirement := config.task.requirement):
            from scorefuse.training import holdout  # loads SciPy, which other fits can do without

            heaviest = holdout.heaviest_in(given, requirement)
            if share := holdout.share_to_hold_back(dataset, config, heaviest, fits or [config]):
                dataset, test = holdout.hold_back(dataset, share, config)
                if config.task.requirement and config.task.requirement.budgets:
                    test = Dataset(test.trials)  # a stream's counts of scores do not tell its calls
        fitting = dataset.sample(partial(_pilot, config), config.task.seed)
        return cls(
            fitting, test, given.trials, duplicates_note(table), table if config.certifies else None, heaviest
        )

    @property
    def parts(self) -> list[Trials]:
        return [each.trials for each in (self.fitting, self.test) if each]


def _pilot(config: FitConfig, trials: Trials) -> Scorer:
    """A quick score that tells hard trials from easy ones."""
    quick = replace(config.with_task(requirement=None), method=create("logistic"))
    return partial(fused_scores, fuse(trials, quick).draft)


def fused_scores(model: Model, trials: Trials, threads: int = 1) -> Floats:
    """Fused scores, with the trials that have no usable score beyond every threshold."""
    scores, usable = model.run(trials, ("score", "usable"), threads).T
    return np.where(usable, scores, np.inf if model.on_missing == "accept" else -np.inf)


class Fusion(NamedTuple):
    """What a method fitted, and the model that gives its score but has no threshold or calibration yet."""

    fit: Fit
    draft: Model

    def refitted(self, fit: Fit) -> "Fusion":
        """Another fit on the same columns in the same directions."""
        return Fusion(fit, replace(self.draft, forms=fit.forms, notes=fit.notes))

    def hardened(self, threshold: float) -> "Fusion":
        """The plain decision that accepts from `threshold` up, if the method can make one."""
        return self.refitted(self.fit.harden(threshold)) if self.fit.harden else self

    def scored(self, trials: Trials, threads: int = 1) -> Trials:
        """The trials with one column, the fused score."""
        return without_zero_weights(trials.with_scores(fused_scores(self.draft, trials, threads)))


@serial_algebra
def fuse(trials: Trials, config: FitConfig) -> Fusion:
    """Settle the directions, and run the method on the oriented trials."""
    task = config.task
    trials = trials.named(config.detectors or trials.detectors)
    method, chooses = config.method, False
    if (most := config.max_detectors) and most < len(trials.detectors):
        own = None if trials.roles.names else method.with_at_most(most)
        method, chooses = own or method, own is None
        trials = trials.select(most_useful(trials, most)) if chooses else trials
    lower = learn_lower(trials) if config.lower is None else config.lower
    method = adapted(method, trials.roles if config.adapts else replace(trials.roles, user=None, quality=()))
    oriented = task.costs.remixed(trials).oriented(lower)
    aim = task.requirement.for_methods(trials) if task.requirement and not config.reviews else None
    task = replace(task, requirement=aim, graded=config.reviews, learns_directions=config.lower is None)
    task = replace(task, limits=config.task.requirement.limits if config.task.requirement else ())
    has_context = trials.roles.segment or trials.roles.amount
    fit = in_context(method, oriented, task) if has_context else method.fit(oriented, task)
    fit = with_spans(fit, oriented)
    if chooses or not method.cross_validates:  # a method's own folds would not repeat the choice
        fit = replace(fit, fold_fits=None)
    return as_fusion(fit, trials, lower, config)


def as_fusion(fit: Fit, trials: Trials, lower: tuple[str, ...], config: FitConfig) -> Fusion:
    draft = Model(
        method=name_of(config.method),
        detectors=trials.detectors,
        lower=tuple(name for name in lower if name in trials.detectors),
        roles=trials.roles,
        forms=fit.forms,
        policy=Policy(0.0, config.task.on_missing, words=config.words),
        costs=config.task.costs,
        requirement=config.task.requirement,
        notes=fit.notes,
    )
    return Fusion(fit, draft)


@dataclass(frozen=True, eq=False)
class FoldScores:
    """A cross-validation, with every fold's score of every trial, whether the fold saw it or not."""

    splits: Splits  # of the fitting trials, or of a sample of them
    fusions: list[Fusion]
    scores: Floats  # folds x trials

    @cached_property
    def out_of_fold(self) -> Trials:
        """The tested trials, with the score of the fold that did not see them."""
        pairs = zip(self.scores, self.splits.folds, strict=True)
        scores = np.concatenate([each[fold.test_counts > 0] for each, fold in pairs])
        return self.splits.tested.with_scores(scores)

    def outcomes(self, policies: Sequence[Policy]) -> Ints:
        """Folds x trials, each fold under its own policy."""
        pairs = zip(policies, self.scores, strict=True)
        return np.array(
            [each.outcomes(scores, self.splits.folds[0].trials) for each, scores in pairs], np.int8
        )


def cross_validate(
    fusion: Fusion, trials: Trials, config: FitConfig, count: int = FOLDS, repeat: int = 0
) -> FoldScores | None:
    """Refit in folds, unless the method has done so itself. None if too few trials can be held out."""
    task = config.task
    if fusion.fit.fold_fits is not None:
        made = fusion.fit.fold_fits()
        rows = made.splits.folds[0].trials.rows
        assert rows is not None
        own = trials.take(rows)  # as the user gave them, where the method saw them oriented
        splits = Splits([Fold(own, fold.train_counts, fold.test_counts) for fold in made.splits.folds])
        fusions = [fusion.refitted(fit) for fit in made.fits]
    else:
        splits = k_fold(
            trials if flatters(fusion.fit, config) else for_folds(trials), count, task.seed + repeat
        )
        each = config.with_task(threads=max(1, task.threads // count))
        fusions = list(cross_fit(splits, lambda train: fuse(train, each), task.threads).fits)
    if not splits.folds:
        return None
    scores = thread_map(lambda each: fused_scores(each.draft, splits.folds[0].trials), fusions, task.threads)
    return FoldScores(splits, fusions, np.array(scores))


def for_folds(trials: Trials) -> Trials:
    """Enough of the trials to measure a fit's optimism on. A sample would break accesses and queries."""
    return trials if trials.roles.pool is not None else subsample(trials, _FOLD_ROWS)


def flatters(fit: Fit, config: FitConfig) -> bool:
    """Whether the threshold needs out-of-fold scores."""
    # A limit is set by the tail of the scores, which even a well calibrated method has fitted too closely.
    return fit.overfits or (fit.calibrated and config.task.requirement is not None)


class Unseen(NamedTuple):
    """What a certificate on all the trials counted: each one's answer from a fit that had not seen it."""

    outcomes: Ints
    scores: Floats  # moved to the scale and threshold of the saved model


@dataclass(frozen=True, eq=False)
class Trained:
    """A model, with what it takes to measure it."""

    model: Model
    fusion: Fusion
    data: TrainingData
    config: FitConfig
    folds: FoldScores | None = None  # if the threshold needed them
    seconds: float = 0.0
    unseen: Unseen | None = None  # if its certificate used all the trials
    totals: Floats | None = None  # `tally_decisions` of the stream that set its threshold, if they are known

    @property
    def details(self) -> Mapping[str, Any]:
        """The method's by-products."""
        return self.fusion.fit.details

    @property
    def unmeasured_model(self) -> Model:
        """For a caller who takes no figures: the model, with the method's own verdict among its notes."""
        verdict = self.fusion.fit.verdict
        return replace(self.model, notes=(*self.model.notes, verdict)) if verdict else self.model


def fit_model(trials: Trials, config: FitConfig) -> Trained:
    """`train` on trials in memory."""
    return train(TrainingData.of(Dataset(trials), config), config)


@serial_algebra
def train(data: TrainingData, config: FitConfig, fusion: Fusion | None = None, folds: int = FOLDS) -> Trained:
    """Fuse, unless `fusion` is given; calibrate; set the threshold; and certify it if `config` asks.

    Raises
    ------
    RequirementError
        If the requirement cannot be met or certified, or only by a constant answer.
    """
    start = time.perf_counter()
    with progress.step("Fitting"):
        trained = (
            _certified(data, config, folds) if config.certifies else _estimated(data, config, fusion, folds)
        )
    trials, notes = data.fitting.trials, (*trained.model.notes, *data.notes)
    if data.fitting.streamed and len(trials) < data.fitting.rows:
        notes += (f"Fitted on a weighted sample of {len(trials):,} of the {data.fitting.rows:,} rows.",)
    parts = data.parts
    share = sum(each.positives for each in parts) / sum(each.positives + each.negatives for each in parts)
    model, method = replace(trained.model, notes=notes, prevalence=config.prevalence or share), config.method
    if not isinstance(method, GivenRule):
        model = readable(model, list(filter(None, (data.fitting, data.test))), config.threshold is None)
    if config.max_detectors or (isinstance(method, RuleOptions) and method.max_detectors):
        model = narrowed(model)
    draft = trained.fusion.draft
    as_drafted = (draft.forms, draft.detectors) == (model.forms, model.detectors)
    # Without a certificate, a rounded threshold was checked on a stream's sample alone.
    unchecked = model.policy != trained.model.policy and not model.certificate
    if unchecked or not as_drafted or trained.fusion.fit.harden:
        trained = replace(trained, totals=None)
    needed = (draft if as_drafted else model).needed_detectors  # the draft has been traced already
    fingerprint = None if data.given is None else Fingerprint.of(data.given.named(needed))
    model = replace(model, profile=Profile.of(trials.named(model.detectors)), fingerprint=fingerprint)
    model, spending = with_spending(model, trials, trained.details)
    fusion = trained.fusion._replace(fit=replace(trained.fusion.fit, details={**trained.details, **spending}))
    return replace(trained, model=model, fusion=fusion, seconds=time.perf_counter() - start)


def _estimated(data: TrainingData, config: FitConfig, fusion: Fusion | None, count: int) -> Trained:
    dataset, trials, threads = data.fitting, data.fitting.for_fitting, config.task.threads
    fusion = fusion or fuse(trials, config)
    fit, requirement = fusion.fit, config.task.requirement
    counts = dataset.streamed and trials.told_by_strata and _gains_from_counting(fit, config)
    folds = cross_validate(fusion, trials, config, count) if flatters(fit, config) and not counts else None
    scored = _unflattered(fusion, folds, trials, threads) if folds else fusion.scored(trials, threads)
    candidates = _Candidates.counted(dataset, fusion, scored) if counts else _Candidates(scored)
    policy = candidates.nearest(estimate_policy(fit, candidates.trials, config))
    own = fusion.scored(trials, threads) if folds and (requirement or fit.harden) else scored
    if requirement is not None:
        _refuse_constant(own, policy, config, "meets")
    scored = own if fit.harden else scored
    model = freeze(fusion, policy, trials, scored, config)
    return Trained(model, fusion, data, config, folds, totals=candidates.totals(policy))


def _gains_from_counting(fit: Fit, config: FitConfig) -> bool:
    """Whether the threshold is best found by counting errors, on a table that holds the fit's own trials."""
    if fit.overfits or config.threshold not in (None, "eer"):
        return False
    by_cost = config.threshold is None and config.task.requirement is None
    return not (by_cost and (fit.calibrated or fit.threshold is not None))


def _unflattered(fusion: Fusion, folds: FoldScores, trials: Trials, threads: int) -> Trials:
    """Out-of-fold scores. A class that the folds only sampled keeps the fit's own, which show its tail."""
    sample, scored = folds.splits.folds[0].trials, folds.out_of_fold
    if len(sample) == len(trials):
        return without_zero_weights(scored)
    sampled = np.bincount(sample.labels, minlength=2) < np.bincount(trials.labels, minlength=2)
    scores = fused_scores(fusion.draft, trials, threads)
    assert scored.rows is not None
    whole = ~sampled[scored.labels.view(np.int8)]
    scores[scored.rows[whole]] = scored.scores[whole, 0]
    return without_zero_weights(trials.with_scores(scores))


def _certified(data: TrainingData, config: FitConfig, count: int) -> Trained:
    from scorefuse.policy.guarantee import certify_policy
    from scorefuse.policy.plan import aim
    from scorefuse.policy.trend import trend_notes
    from scorefuse.training import holdout

    requirement, confidence, task = config.task.requirement, config.confidence, config.task
    assert requirement is not None and confidence is not None
    trials, test = data.fitting.for_fitting, data.test or data.fitting
    counts = test.streamed and test.independent  # otherwise the test needs real rows: the sample's
    terms: dict[str, Any] = {"assume": config.assume, "heaviest": data.heaviest}
    aimed = config.with_task(
        requirement=aim(
            requirement, confidence, without_zero_weights(holdout.as_tested(test, requirement)), **terms
        )
    )
    fusion = fuse(trials, aimed)
    policy = replace(fusion.draft.policy, required=_without_gaps(data, fusion.draft.detectors))
    fusion = fusion._replace(draft=replace(fusion.draft, requirement=requirement, policy=policy))
    own = scored = fusion.scored(test.trials, task.threads)
    cross_fits = data.test is None and not holdout.fits_nothing(trials, config)
    if cross_fits:
        if (folds := cross_validate(fusion, trials, aimed, count)) is None:
            raise holdout.no_split(trials, config)
        scorers = [partial(fused_scores, each.draft, threads=task.threads) for each in folds.fusions]
        scored = own.with_scores(holdout.unseen_scores(own.scores[:, 0], trials, folds.splits, scorers))
    candidates = _Candidates(scored)
    if counts:
        candidates = _Candidates.counted(test, fusion, fusion.scored(trials, task.threads))
    if requirement.budgets:
        last = fusion.fit.forms[-1] if fusion.fit.forms else None
        terms["gates"] = len(last.members) if isinstance(last, GatedMargin) else 1
        terms["calls"] = lambda policy: calls_of(fusion.hardened(policy.threshold).draft, test.trials)
    sizes, tested = [each.positives + each.negatives for each in data.parts], candidates.trials
    share, cheapest = sizes[-1] / sum(sizes), partial(cost_threshold, fusion.fit, tested, task)
    policy, certificate = certify_policy(
        requirement.units(tested),
        requirement,
        confidence,
        task.costs,
        share,
        config.reviews,
        cheapest,
        **terms,
    )
    policy = candidates.nearest(policy)
    _refuse_constant(own if cross_fits else tested, policy, config, "can be certified for")
    model = freeze(fusion, policy, test.trials, own if fusion.fit.harden else scored, config)
    if cross_fits:
        assumptions = (*certificate.assumptions, "the fit on all the trials does no worse than its folds")
        certificate = replace(certificate, exact=False, cross_fitted=True, assumptions=assumptions)
    if data.table is not None:
        table = fitting_rows(data.table)
        outcomes = model.run(table, ("outcome",), task.threads)[:, 0].astype(np.int64)
        certificate = replace(certificate, notes=trend_notes(outcomes, table, requirement))
    scores = scored.scores[:, 0]
    moved = scores + (model.threshold - policy.threshold)
    unseen = None if data.test else Unseen(policy.outcomes(scores, scored), moved)
    model = replace(model, certificate=certificate)
    return Trained(model, fusion, data, config, unseen=unseen, totals=candidates.totals(policy))


def _without_gaps(data: TrainingData, detectors: tuple[str, ...]) -> tuple[str, ...]:
    """Those of `detectors` that scored every trial."""
    parts = data.parts if data.table is None else [data.table, *data.parts]
    gaps = np.any([np.isnan(part.scores).any(axis=0) for part in parts], axis=0)
    gappy = {name for name, has_gap in zip(parts[0].detectors, gaps, strict=True) if has_gap}
    return tuple(name for name in detectors if name not in gappy)


class _Candidates(NamedTuple):
    """Scored trials among which to place a threshold. For a stream, each row is a cell of scores."""

    trials: Trials
    bounds: Floats | None = None  # the only thresholds at which a stream's counts are exact

    @classmethod
    def counted(cls, dataset: Dataset, fusion: Fusion, sample: Trials) -> "_Candidates":
        """Count every trial, in cells whose bounds lie in gaps of the scored `sample`."""
        gaps = Gaps.between(np.sort(sample.scores[:, 0]))
        middles = (gaps.lows / 2 + gaps.highs / 2)[1:-1]
        inner = np.unique(middles[:: len(middles) // _STREAM_THRESHOLDS + 1])
        bounds = np.concatenate([[-np.inf, ALWAYS], inner, [NEVER]])
        tally = partial(count_by_stratum, partial(fused_scores, fusion.draft), bounds)
        totals = dataset.count(tally, fusion.draft.needed_detectors)
        # Each cell stands at its lower bound. The first finite one has none, and takes the lowest score.
        scores = np.concatenate([[-np.inf, gaps.highs[0] if gaps.highs[0] < NEVER else 0.0], inner, [np.inf]])
        return cls(merged_trials(totals, scores, sample, dataset.independent), inner)

    def totals(self, policy: Policy) -> Floats | None:
        """A stream's `tally_decisions` under a `nearest` policy, which saves reading it again."""
        if self.bounds is None:
            return None
        scores = self.trials.scores[:, 0]
        return tally_decisions(self.trials, policy.outcomes(scores, self.trials), np.isfinite(scores))

    def nearest(self, policy: Policy) -> Policy:
        """A policy that gives the real trials the answers that `policy` gives these."""

        def moved(threshold: float) -> float:
            if self.bounds is None or abs(threshold) >= NEVER:
                return threshold
            return float(np.append(self.bounds, NEVER)[self.bounds.searchsorted(threshold)])

        review = None if policy.review is None else moved(policy.review)
        return replace(policy, threshold=moved(policy.threshold), review=review)


def _refuse_constant(scored: Trials, policy: Policy, config: FitConfig, verb: str) -> None:
    """A model that gives every trial the same answer meets a limit without detecting anything."""
    scores = scored.scores[:, 0]
    outcomes = policy.outcomes(scores, scored)[np.isfinite(scores)]
    highest = outcomes.max(initial=REJECT)
    by_query = config.task.requirement and config.task.requirement.of_queries
    if by_query and highest == ACCEPT:  # each query still gets an answer of its own
        return
    if outcomes.min(initial=ACCEPT) >= highest:
        answer = config.words[ACCEPT - highest]
        raise RequirementError(
            f"only a constant answer {verb} {config.task.requirement}: {answer} every trial. "
            "Loosen the limit, add trials, or try another method or better detectors"
        )


def freeze(fusion: Fusion, policy: Policy, trials: Trials, scored: Trials, config: FitConfig) -> Model:
    """The calibrated model with the thresholds of `policy`: a plain decision, if the method can make one.

    `scored` are `trials` with the fused score to calibrate on.
    """
    if fusion.fit.harden is not None and policy.has_one_threshold:
        hard = fusion.hardened(policy.threshold)
        assert hard.fit.threshold is not None
        votes = hard.scored(trials, config.task.threads)
        # A shorter rule may read fewer detectors, and so differ on which trials have no usable score.
        if np.array_equal(votes.scores >= hard.fit.threshold, scored.scores >= policy.threshold):
            fusion, policy, scored = hard, Policy(hard.fit.threshold), votes
    elif isinstance(margin := fusion.fit.forms[-1] if fusion.fit.forms else None, StagesMargin):
        stages = Stages(stages=margin.stages, threshold=max(policy.highs), review=min(policy.lows))
        fusion = fusion.refitted(replace(fusion.fit, forms=(*fusion.fit.forms[:-1], stages)))
    calibration = fit_calibration(fusion.fit, config.task.costs.remixed(scored), policy.threshold, config)
    own = replace(
        fusion.draft.policy, threshold=policy.threshold, review=policy.review, segments=policy.segments
    )
    return replace(fusion.draft, policy=own, calibration=calibration)
