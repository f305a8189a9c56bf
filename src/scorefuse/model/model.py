"""The frozen model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from scorefuse.base.arrays import Bools, Floats, Ints
from scorefuse.base.errors import InputError
from scorefuse.base.files import PathLike, write_text
from scorefuse.base.threads import thread_count
from scorefuse.metrics.calibration import sigmoid
from scorefuse.metrics.costs import Costs
from scorefuse.model.cascade_runtime import CascadeRuntime, StageCount
from scorefuse.model.chain import pool_samples, sections, split_at_pool
from scorefuse.model.display import as_html, in_words
from scorefuse.model.engines.runner import Runner, one_trial
from scorefuse.model.explanation import explain
from scorefuse.model.forms.base import Chain
from scorefuse.model.forms.cascade import Stages
from scorefuse.model.forms.queries import WithinQuery
from scorefuse.model.monotone import monotone_columns
from scorefuse.model.program import Output, Program, output_names
from scorefuse.model.schema import checked_metadata, to_json
from scorefuse.model.tracing import Tracer
from scorefuse.policy.certificate import Certificate
from scorefuse.policy.decision import Policy
from scorefuse.policy.requirement import Requirement
from scorefuse.trials.arrays import as_inputs, by_column, column_names
from scorefuse.trials.coding import Coding
from scorefuse.trials.duplicates import Fingerprint
from scorefuse.trials.guard import BatchCounts, Drift, count_batch, gross_drift
from scorefuse.trials.labels import FittedPositive
from scorefuse.trials.profile import Profile
from scorefuse.trials.queries import ranks
from scorefuse.trials.table import Inputs, SideRoles

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Labelling:
    """How the training table was labelled, so that a later table can be read the same way."""

    label: str | None = None
    positive: str | None = None
    groups: tuple[str, ...] = ()
    kind: str | None = None
    independent: bool = False  # the user said that there are no subjects, so none are looked for

    @property
    def fitted_positive(self) -> FittedPositive | None:
        return None if self.positive is None else FittedPositive(self.positive)


@dataclass(frozen=True, kw_only=True)
class Model:
    """A fitted fusion: it accepts a trial when `score >= threshold`.

    It never changes, so threads can share it. `sf.fit`, `FusionClassifier` and `sf.load` make one.

    Its methods take trials `X` as a frame, a dictionary of columns or a list of dictionaries, read by name,
    or as an array in the order of `columns`. A dictionary of numbers or a pandas Series is one trial.

    Attributes
    ----------
    detectors, lower : tuple of str
        The score columns, and those on which lower means positive.
    policy : Policy
        The threshold, and the answer for a trial with no usable score.
    costs, requirement, certificate
        What was asked, and what held-out trials showed.

    Examples
    --------
    >>> model = sf.load("model.json")
    >>> model.detectors
    ('face', 'voice')
    """

    method: str
    detectors: tuple[str, ...]
    lower: tuple[str, ...] = ()  # the detectors on which lower means positive; negated before `forms`
    missing_codes: tuple[float, ...] = ()  # scores that mean "failed" in every detector
    codings: tuple[Coding, ...] = ()  # of the detectors that have codes or words of their own
    roles: SideRoles = field(default_factory=SideRoles)
    forms: Chain
    policy: Policy
    calibration: Chain = ()  # from the fused score to a log-likelihood ratio
    costs: Costs = field(default_factory=Costs)
    prevalence: float | None = None  # the share of positives in the training table, if known
    requirement: Requirement | None = None
    certificate: Certificate | None = None
    fingerprint: Fingerprint | None = field(default=None, compare=False)  # of the training table
    labelling: Labelling = field(default_factory=Labelling)
    profile: Profile | None = None  # of the training table
    notes: tuple[str, ...] = ()
    metadata: dict[str, Any] = field(default_factory=dict, hash=False)  # the user's own JSON data

    def __post_init__(self) -> None:
        object.__setattr__(self, "metadata", checked_metadata(self.metadata))

    @property
    def threshold(self) -> float:
        """The least fused score that is accepted."""
        return self.policy.threshold

    @property
    def on_missing(self) -> Literal["reject", "review", "accept"]:
        """The answer for a trial with no usable score."""
        return self.policy.on_missing if self.policy.review is None else "review"

    @property
    def missing_in_words(self) -> str:
        """What happens to the trials with no usable score, such as `all rejected`."""
        return f"all {self.policy.given(self.on_missing)}"

    def with_threshold(self, threshold: float) -> "Model":
        """A copy that accepts from `threshold` in every segment. It loses the certificate, which is void.

        Examples
        --------
        >>> model.with_threshold(2.5).threshold
        2.5
        """
        if not isinstance(threshold, Real) or not math.isfinite(threshold):
            raise InputError(f"the threshold must be a finite number, not {threshold!r}")
        if threshold == self.threshold and not self.policy.segments:
            return self
        review = None if self.policy.review is None else min(self.policy.review, float(threshold))
        policy = replace(self.policy, threshold=float(threshold), review=review, segments=())
        return replace(self, policy=policy, certificate=None)

    def with_metadata(self, metadata: dict[str, Any]) -> "Model":
        """A copy with these entries added to `metadata`: JSON data of up to 1 MB, which is saved with it.

        Examples
        --------
        >>> model.with_metadata({"owner": "fraud team"}).save("model.json")
        """
        return replace(self, metadata=self.metadata | checked_metadata(metadata))

    def decide(self, X: Any) -> Bools:
        """Whether each trial is accepted.

        Examples
        --------
        >>> model.decide({"face": 3.5, "voice": 2.0})
        array([ True])
        """
        return self._run(X, ("decision",), None, np.bool_)[:, 0]

    def outcome(self, X: Any) -> NDArray[np.str_]:
        """Each trial's outcome: "accept", "review" or "reject", or the words given as `outcomes`.

        Examples
        --------
        >>> model.outcome([[3.5, 2.0], [0.1, 0.4]]).tolist()
        ['accept', 'reject']
        """
        return np.take(self.policy.words[::-1], self._run(X, ("outcome",), None, np.int8)[:, 0])

    def score(self, X: Any) -> Floats:
        """The fused score. Higher means positive.

        Examples
        --------
        >>> model.score([[3.5, 2.0], [0.1, 0.4]]) >= model.threshold
        array([ True, False])
        """
        return self.run(X, ("score",))[:, 0]

    def llr(self, X: Any) -> Floats:
        """The calibrated natural-log likelihood ratio; 0 for a trial with no usable score.

        Examples
        --------
        >>> strong_evidence = model.llr(X) > math.log(100)
        """
        return self.run(X, ("llr",))[:, 0]

    def probability(self, X: Any, prior: float | None = None) -> Floats:
        """The probability that each trial is positive.

        Parameters
        ----------
        prior : float, optional
            The share of positives where the model is used. By default `costs.prior`.

        Examples
        --------
        >>> risk = model.probability(X, prior=0.01)
        """
        prior = self.costs.prior if prior is None else prior
        if not isinstance(prior, Real) or not 0 < prior < 1:
            raise InputError(f"prior must lie between 0 and 1, not {prior!r}")
        return sigmoid(self.llr(X) + math.log(prior / (1 - prior)))

    def rank(self, X: Any) -> Ints:
        """Each candidate's place in its query, from 1 and without ties. Those with no usable score are last.

        Examples
        --------
        >>> ranker = sf.fit(table.with_columns(q=table["label"].cum_sum()), "rrf", query="q").model
        >>> ranker.rank({"q": [7, 7], "face": [0.1, 3.0], "voice": [0.4, 2.0]})
        array([2, 1])
        """
        if self.roles.query is None:
            raise InputError("only a model that was fitted with query= (--query) ranks candidates")
        inputs = self.inputs(X)
        score, usable = self.run(inputs, ("score", "usable")).T
        return ranks(np.where(usable, score, -np.inf), inputs)

    def explain(self, X: Any, reasons: bool = False) -> "pl.DataFrame":
        """Each detector's share of the fused score, as a Shapley value.

        Shares are measured from the training table's median positive and median negative, or, in a model with
        no `profile`, from a trial with no score. They are exact for up to 10 detectors, and sampled beyond.

        Parameters
        ----------
        reasons : bool, default False
            Add a rule's `deciding_terms`, and the least change of one score that would flip the outcome:
            `flip_detector` and its new score, `flip_to`.

        Returns
        -------
        polars.DataFrame
            `base` and a column for each detector, which add up to `score(X)`.

        Examples
        --------
        >>> model.explain(X).columns
        ['base', 'face', 'voice']
        """
        return explain(self, self._tracer, self.inputs(X), reasons)

    def run(self, X: Any, outputs: tuple[Output, ...], n_jobs: int | None = None) -> Floats:
        """Several outputs in one pass: trials x outputs, with conditions as 1 or 0."""
        return self._run(X, outputs, n_jobs, np.float64)

    def drift(self, X: Any) -> list[Drift]:
        """The detectors of the batch `X` that are grossly unlike the training table, as `apply` judges."""
        return self.drift_in(self.profile_counts(self.inputs(X)))

    def profile_counts(self, inputs: Inputs) -> dict[str, BatchCounts]:
        """Count a part of a batch in the profile's bins, for `drift_in`. The counts of parts add up."""
        if self.profile is None:
            return {}
        columns = dict(zip(inputs.detectors, inputs.scores.T, strict=True))
        for at, codes in self._tracer.failure_codes.items():
            if codes and (column := columns.get(self.detectors[at])) is not None:
                columns[self.detectors[at]] = np.where(np.isin(column, codes), np.nan, column)
        read = {name: columns[name] for name in self.used_detectors}
        if (name := self.used_roles.amount) and isinstance(amounts := inputs.side.get(name), np.ndarray):
            read[name] = amounts.clip(0)  # a refund is no sign of other units
        return count_batch(self.profile, read)

    def drift_in(self, batch: Mapping[str, BatchCounts]) -> list[Drift]:
        """`drift`, from a batch's counts."""
        return [] if self.profile is None else gross_drift(self.profile, batch, self.optional_detectors)

    @property
    def optional_detectors(self) -> tuple[str, ...]:
        """Those that run on some trials only: all but the first of a cascade."""
        return self._cascade.order[1:] if self.forms and isinstance(self.forms[-1], Stages) else ()

    def next_detector(self, scores: Any) -> str | None:
        """For a cascade: the detector to run next, given the scores so far by name; None once it decides.

        Examples
        --------
        >>> cascade, scores = sf.FusionClassifier("cascade").fit(X, y).model_, {}
        >>> while name := cascade.next_detector(scores):
        ...     scores[name] = X[name][0]  # in use, run that detector now
        """
        return self._cascade.next_detector(by_column(scores, self.columns))

    def detectors_run(self, X: Any) -> Ints:
        """For a cascade: how many detectors each trial needs."""
        return self._cascade.detectors_run(self.inputs(X))

    def calls(self, X: Any) -> "pl.DataFrame":
        """Whether each detector runs for each trial. Any model but a cascade runs all that it reads.

        For a cascade, the scores so far will do, by name. Those that are absent count as missing, so the
        column of the next detector says which trials of a batch to run it on.

        Examples
        --------
        >>> model.calls(X)["voice"].mean()  # the share of the trials that need it
        1.0
        """
        import polars as pl

        if self.forms and isinstance(self.forms[-1], Stages):
            order = self._cascade.order
            counts = self.detectors_run(self._cascade.padded(by_column(X, self.columns)))
        else:
            order = self.used_detectors
            counts = np.full(len(self.inputs(X)), len(order))
        places = dict.fromkeys(self.detectors, len(order)) | {name: at for at, name in enumerate(order)}
        return pl.DataFrame({name: counts > at for name, at in places.items()})

    def inputs(self, X: Any) -> Inputs:
        """`X` as a table of all `detectors`. Named columns that the model never reads may be absent."""
        X = by_column(X, self.columns)
        if self.forms and isinstance(self.forms[-1], Stages):
            X = self._cascade.completed(X)
        names = (*X.detectors, *X.side) if isinstance(X, Inputs) else column_names(X)
        if names is None or set(names).issuperset(self.columns):
            return as_inputs(X, self.detectors, self.roles, self.codings)
        used = as_inputs(X, self.used_detectors, self.used_roles, self.codings)
        scores = np.zeros((len(used), len(self.detectors)), order="F")  # a gap would take the slower program
        scores[:, [self.detectors.index(name) for name in used.detectors]] = used.scores
        return replace(used, scores=scores, detectors=self.detectors)

    @property
    def columns(self) -> tuple[str, ...]:
        """The detectors and then the side columns: the order of an array's columns."""
        return (*self.detectors, *self.roles.names)

    @cached_property
    def used_detectors(self) -> tuple[str, ...]:
        """The detectors that can change an answer. A frame, dictionary or file needs no others."""
        if split_at_pool(self.forms)[0]:
            return self.detectors
        runner = self._runner(("score", "usable"), len(self.detectors))  # all other outputs follow from these
        return tuple(self.detectors[at] for at in runner.columns)

    @cached_property
    def monotone(self) -> tuple[str, ...]:
        """The detectors in which a better score never loses an accept, as the model's forms prove."""
        columns = monotone_columns(self.forms, len(self.detectors), self.threshold)
        return tuple(self.detectors[at] for at in columns)

    @property
    def needed_detectors(self) -> tuple[str, ...]:
        """Those that a labelled table must have: `used_detectors`, or all if the answer is constant."""
        return self.used_detectors or self.detectors

    @cached_property
    def used_roles(self) -> SideRoles:
        """`roles`, without the side columns that cannot change an answer."""
        if not self.roles.names or split_at_pool(self.forms)[0]:
            return self.roles
        whole = self._runner(("score", "llr", "decision", "usable"), len(self.detectors))
        read = set().union(*whole.program.side_names)
        quality = tuple(name for name in self.roles.quality if name in read)
        user, segment = (name if name in read else None for name in (self.roles.user, self.roles.segment))
        return replace(self.roles, user=user, quality=quality, segment=segment)

    def warm_up(self) -> "Model":
        """Load the compiled kernel and prepare this model for it now, so that no later call has to.

        Examples
        --------
        >>> model = sf.load("model.json").warm_up()
        """
        trials = {name: [0.0, math.nan] for name in self.detectors}
        trials |= {name: [0.0, 1.0] for name in self.roles.names}
        for output in ("decision", "outcome", "score", "llr"):
            self.run(trials, (output,))
        for runner in (*self._sample_runners.values(), *self._runners.values()):
            runner.compile()
        return self

    def program(self, outputs: tuple[Output, ...]) -> Program:
        """The whole way from raw scores to `outputs`, for exporters."""
        return Program.trace(partial(self._tracer.outputs, self.forms, outputs), len(self.detectors))

    def pooled_programs(self, outputs: tuple[Output, ...]) -> list[Program]:
        """For a model of queries: the way to each `WithinQuery` from the last, and then to `outputs`."""
        programs, width = list[Program](), len(self.detectors)
        for *forms, pool in sections(split_at_pool(self.forms)[0]):
            if not isinstance(pool, WithinQuery):
                raise InputError("this model pools several samples per access, which no export can do")
            programs.append(
                Program.trace(partial(self._tracer.before_pool, tuple(forms), not programs), width)
            )
            width = len(programs[-1].outputs) * len(pool.comparisons)
        return [*programs, self._runner(outputs, width).program]

    def export_names(self, llr: bool) -> dict[Output, str]:
        """The outputs of an export, under names that neither an input nor the label has."""
        return output_names((*self.columns, self.labelling.label or ""), llr, self.policy.names_outcomes)

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, whole or not at all, for `sf.load`."""
        write_text(path, to_json(self))

    def __str__(self) -> str:
        return in_words(self)

    def __repr__(self) -> str:
        return f"<Model {self.method}: {self}>"

    def _repr_html_(self) -> str:
        return as_html(self)

    def __getstate__(self) -> Mapping[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}  # without the runners

    def _run(self, X: Any, outputs: tuple[Output, ...], n_jobs: int | None, dtype: type) -> NDArray[Any]:
        if self._reads_scores_only and (trial := one_trial(X, self.detectors)):
            return np.array([self._runner(outputs, len(trial)).run_one(trial)], dtype)
        inputs, threads = self.inputs(X), thread_count(n_jobs)
        for at, section in enumerate(sections(split_at_pool(self.forms)[0])):
            if at not in self._sample_runners:
                formula = partial(self._tracer.before_pool, section[:-1], at == 0)
                self._sample_runners[at] = Runner(formula, len(inputs.detectors))
            inputs = replace(inputs, scores=self._sample_runners[at].run(inputs, threads))
            inputs = pool_samples(section[-1], inputs)
        return self._runner(outputs, len(inputs.detectors)).run(inputs, threads, dtype)

    @cached_property
    def _cascade(self) -> CascadeRuntime:
        stages = self.forms[-1] if self.forms else None
        if not isinstance(stages, Stages):
            raise InputError(f"only a cascade runs its detectors one by one, and this is {self.method!r}")
        forms = (*self.forms[:-1], StageCount(cascade=stages))
        counter = replace(self, forms=forms, policy=replace(self.policy, required=()))
        order = tuple(self.detectors[at] for at in stages.order)
        count_stages = partial(counter.run, outputs=("score", "usable"))
        return CascadeRuntime(order, self.roles.names, self.detectors, count_stages)

    @cached_property
    def _reads_scores_only(self) -> bool:
        return not self.roles.names and not split_at_pool(self.forms)[0]

    @cached_property
    def _runners(self) -> dict[tuple[Output, ...], Runner]:
        return {}

    def _runner(self, outputs: tuple[Output, ...], width: int) -> Runner:
        if outputs not in self._runners:
            front, back = split_at_pool(self.forms)
            tracer = self._tracer.after_pool() if front else self._tracer
            self._runners[outputs] = Runner(partial(tracer.outputs, back, outputs), width)
        return self._runners[outputs]

    @cached_property
    def _sample_runners(self) -> dict[int, Runner]:
        """The steps before each pool, which work on single rows."""
        return {}

    @cached_property
    def _tracer(self) -> Tracer:
        own = {each.detector: each.missing_codes for each in self.codings}
        codes = {at: self.missing_codes + own.get(name, ()) for at, name in enumerate(self.detectors)}
        return Tracer(self.detectors, self.lower, codes, self.calibration, self.policy, self.roles.segment)
