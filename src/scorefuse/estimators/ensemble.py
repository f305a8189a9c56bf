"""From features to a fused decision: train several estimators, and fuse their out-of-fold scores."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted, column_or_1d, has_fit_parameter

from scorefuse.base.arrays import Floats, Ints
from scorefuse.base.errors import InputError
from scorefuse.estimators.classifier import FusionClassifier, label_column
from scorefuse.io.dataset import Dataset
from scorefuse.methods.method import Method
from scorefuse.policy.requirement import Assumption, Requirement
from scorefuse.training.config import FitConfig, Names, Threshold, stated
from scorefuse.training.holdout import heaviest_in, hold_back, share_to_hold_back
from scorefuse.training.pipeline import Trained, TrainingData, fit_model, train
from scorefuse.trials.splits import CrossFit, Fold, Splits, k_fold
from scorefuse.trials.table import Inputs, Trials

_RESPONSES = ("decision_function", "predict_proba", "score_samples", "predict")


class EnsembleFusionClassifier(FusionClassifier):
    """Train scikit-learn estimators on features, and fuse their scores into one yes/no decision.

    The fusion is fitted on out-of-fold scores. A requirement is certified on trials that neither the
    estimators nor the fusion have seen, scored by the very estimators that are kept.

    Parameters
    ----------
    estimators
        Pairs of a name and an estimator. One in a `sklearn.frozen.FrozenEstimator` is not trained again.
    cv
        The number of folds, which are stratified and keep subjects whole; or a scikit-learn splitter or
        list of splits; or "prefit" if all the estimators are fitted, on other trials than these.
    n_jobs
        Given a number, estimators are trained in that many processes. It is also the fusion's threads.
    random_state
        Seeds the folds, the fusion, and each estimator that has no seed of its own.
    method, require, confidence, assume, cost_fp, cost_fn, prior, lower, positive, on_missing, threshold
        As for `FusionClassifier`.
    prevalence
        As for `FusionClassifier`.

    Attributes
    ----------
    estimators_ : dict
        The fitted estimators by name.
    model_ : scorefuse.Model
        The fusion, which reads the columns of `detector_scores`.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> clf = sf.EnsembleFusionClassifier([("bayes", GaussianNB())], "logistic").fit(table[:, :2], y)
    >>> clf.model_.detectors
    ('bayes',)
    """

    def __init__(
        self,
        estimators: Sequence[tuple[str, Any]],
        method: str | Method = "auto",
        *,
        cv: Any = 5,
        require: str | Requirement | None = None,
        confidence: float | None = 0.95,
        cost_fp: float = 1.0,
        cost_fn: float = 1.0,
        prior: float | str | None = None,
        lower: Names | None = None,
        positive: object = None,
        on_missing: Literal["reject", "accept"] = "reject",
        random_state: Any = 0,
        n_jobs: int | None = None,
        threshold: Threshold = None,
        prevalence: float | None = None,
        assume: Assumption | None = None,
    ) -> None:
        self.estimators = estimators
        self.method = method
        self.cv = cv
        self.require = require
        self.confidence = confidence
        self.cost_fp = cost_fp
        self.cost_fn = cost_fn
        self.prior = prior
        self.lower = lower
        self.positive = positive
        self.on_missing = on_missing
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.threshold = threshold
        self.prevalence = prevalence
        self.assume = assume

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        sample_weight: Any = None,
        kinds: Any = None,
        counts: Any = None,
        time: Any = None,
    ) -> Self:
        """Fit on features in any form that the estimators take. The rest is as for `FusionClassifier`.

        Weights go to every estimator, and `groups` to each that can use them, in pipelines and searches too.
        """
        names, labels = self._checked_names(), self._read_labels(*label_column(y))
        X, y = indexable(X, column_or_1d(y))
        options = self._options()
        del options["estimators"], options["cv"]
        # Until there are scores, every column holds the row's number, which so survives each split.
        numbers = dict.fromkeys(names, np.arange(len(y)))
        trials, config = stated(
            numbers,
            labels,
            groups,
            sample_weight=sample_weight,
            kinds=kinds,
            counts=counts,
            time=time,
            **options,
        )
        self._keep(self._fit_all(X, y, trials.take(trials.row_weights > 0), config, groups), labels)
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(self.estimators_[names[0]], name):
                setattr(self, name, getattr(self.estimators_[names[0]], name))
            elif hasattr(self, name):  # from an earlier fit
                delattr(self, name)
        return self

    def detector_scores(self, X: Any) -> Floats:
        """Each estimator's score, signed toward the positive class: trials x estimators."""
        check_is_fitted(self, "model_")
        return self._scores(self.estimators_, X)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, with each estimator's as `name__parameter`."""
        params: dict[str, Any] = super().get_params(deep)
        for name, estimator in self._members().items() if deep else ():
            inner = estimator.get_params() if hasattr(estimator, "get_params") else {}
            params |= {name: estimator} | {f"{name}__{key}": value for key, value in inner.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. An estimator's name replaces that estimator."""
        self.estimators = params.pop("estimators", self.estimators)
        if params.keys() & self._members().keys():
            self.estimators = [(name, params.pop(name, estimator)) for name, estimator in self.estimators]
        super().set_params(**params)
        return self

    def _members(self) -> dict[str, Any]:
        """The estimators by name, or none if they are malformed: scikit-learn leaves errors to `fit`."""
        pairs = self.estimators if isinstance(self.estimators, list | tuple) else ()
        named = (
            isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str) for pair in pairs
        )
        return dict(pairs) if all(named) else {}

    def _checked_names(self) -> list[str]:
        members = self._members()
        if not members or len(members) < len(self.estimators):
            raise InputError("estimators must be a list of (name, estimator) pairs, each with its own name")
        for name, estimator in members.items():
            if "__" in name or name in self.get_params(deep=False):
                raise InputError(f"an estimator cannot be named {name!r}: it would read as a parameter")
            if not hasattr(estimator, "fit"):
                raise InputError(f"{name!r} is not an estimator: it has no fit method")
        return list(members)

    def _fit_all(self, X: Any, y: Any, trials: Trials, config: FitConfig, groups: Any) -> Trained:
        def scored(members: dict[str, Any], part: Trials) -> Trials:
            return replace(part, scores=self._scores(members, _safe_indexing(X, _rows(part))))

        if isinstance(self.cv, str) and self.cv == "prefit":
            self.estimators_ = self._members()
            return fit_model(scored(self.estimators_, trials), config)
        kept, task, heaviest = None, config.task, heaviest_in(whole := Dataset(trials))
        if config.certifies:  # the estimators are fitted too, so some trials are always held back
            share = share_to_hold_back(whole, config, heaviest, fits=())
            trials, kept = (each.trials for each in hold_back(whole, share, config))
        parts = self._folds(X, y, trials, config, groups)
        # Estimators hold the GIL, so their folds go to scikit-learn's processes and not to our threads.
        rounds = Parallel(self.n_jobs, return_as="generator")(
            delayed(_trained)(self._members(), X, y, groups, part, task.seed)
            for part in (trials, *(fold.train for fold in parts.folds))
        )
        self.estimators_ = next(rounds)
        scores = CrossFit(parts, list(rounds)).out_of_fold(lambda members, test: scored(members, test).scores)
        fitting = TrainingData.of(
            Dataset(replace(parts.tested, scores=scores)), replace(config, confidence=None)
        ).fitting
        test = None if kept is None else Dataset(scored(self.estimators_, kept))
        return train(TrainingData(fitting, test, heaviest=heaviest), config)

    def _folds(self, X: Any, y: Any, trials: Trials, config: FitConfig, groups: Any) -> Splits:
        if isinstance(self.cv, str) or (isinstance(self.cv, Integral) and int(self.cv) < 2):
            raise InputError(f"cv must be 2 or more folds, a splitter or 'prefit', not {self.cv!r}")
        if isinstance(self.cv, Integral):
            parts = k_fold(trials, int(self.cv), config.task.seed)
        else:
            splits = check_cv(self.cv, y, classifier=True).split(X, y, groups)
            masks = ([np.isin(_rows(trials), rows) for rows in split] for split in splits)
            parts = Splits([Fold(trials, train, test) for train, test in masks if test.any()])
        if not parts.folds or not (parts.tested.positives and parts.tested.negatives):
            raise InputError(
                "out-of-fold scores need each class in at least two trials, of different subjects"
            )
        return parts

    def _scores(self, members: dict[str, Any], X: Any) -> Floats:
        positive = self.classes_[int(self._accepts_last)]
        return np.column_stack([_response(name, member, X, positive) for name, member in members.items()])

    def _inputs(self, X: Any) -> Inputs:
        return Inputs(scores=self.detector_scores(X), detectors=self.model_.detectors)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        inputs = [get_tags(each).input_tags for each in self._members().values() if hasattr(each, "fit")]
        tags.input_tags.allow_nan = all(each.allow_nan for each in inputs)
        tags.input_tags.sparse = all(each.sparse for each in inputs)
        return tags


def _rows(trials: Trials) -> Ints:
    return trials.scores[:, 0].astype(np.int64)


def _trained(members: dict[str, Any], X: Any, y: Any, groups: Any, part: Trials, seed: int) -> dict[str, Any]:
    rows, trained = _rows(part), {}
    for number, (name, member) in enumerate(members.items()):
        estimator = clone(member)
        params = estimator.get_params()
        unseeded = [key for key in params if key.split("__")[-1] == "random_state" and params[key] is None]
        if unseeded:
            estimator.set_params(**dict.fromkeys(unseeded, (seed + number) % 2**32))
        routed: dict[str, Any] = {}
        if part.weights is not None:
            if not _routes(_final_step(estimator), "sample_weight"):
                raise InputError(f"the estimator {name!r} cannot be trained with sample_weight")
            routed |= dict.fromkeys(_routes(estimator, "sample_weight"), part.weights)
        if groups is not None:
            routed |= dict.fromkeys(_routes(estimator, "groups"), _safe_indexing(groups, rows))
        with config_context(enable_metadata_routing=False):  # it would ask each step for a request
            trained[name] = estimator.fit(_safe_indexing(X, rows), y[rows], **routed)
    return trained


def _final_step(estimator: Any) -> Any:
    return _final_step(estimator.steps[-1][1]) if isinstance(estimator, Pipeline) else estimator


def _routes(estimator: Any, parameter: str) -> list[str]:
    """The keywords of `estimator.fit` by which `parameter` reaches every step that takes it."""
    if isinstance(estimator, Pipeline):
        steps = [(name, step) for name, step in estimator.steps if hasattr(step, "fit")]
        return [f"{name}__{route}" for name, step in steps for route in _routes(step, parameter)]
    if has_fit_parameter(estimator, parameter):
        return [parameter]
    if not any(has_fit_parameter(estimator, each) for each in ("kwargs", "params", "fit_params")):
        return []
    if parameter == "groups":  # a search, whose splitter may keep subjects whole
        return list(get_routing_for_object(getattr(estimator, "cv", None)).consumes("split", ["groups"]))
    inner = getattr(estimator, "estimator", None)
    return _routes(inner, parameter) if isinstance(inner, Pipeline) else [parameter]


def _response(name: str, estimator: Any, X: Any, positive: object) -> Floats:
    """The finest score that the estimator gives. Without classes, its direction is left to be learned."""
    response = next((each for each in _RESPONSES if hasattr(estimator, each)), None)
    if response is None:
        raise InputError(f"the estimator {name!r} gives no score: it needs one of {', '.join(_RESPONSES)}")
    values, classes = np.asarray(getattr(estimator, response)(X)), list(getattr(estimator, "classes_", ()))
    if classes and (len(classes) > 2 or positive not in classes):
        raise InputError(f"the estimator {name!r} was fitted on other labels than these")
    if classes and response == "predict":
        values = values == positive
    elif classes and values.ndim == 2:
        values = values[:, classes.index(positive)]
    elif classes and classes[0] == positive:
        values = -values
    return np.asarray(column_or_1d(values), dtype=np.float64)
