"""Fusion as a scikit-learn classifier."""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from scorefuse.base.arrays import Bools, Floats
from scorefuse.base.errors import InputError
from scorefuse.base.words import choices, listed
from scorefuse.estimators.multiclass import as_wide, class_inputs, is_array_list, labelled_by_class
from scorefuse.methods.method import Method
from scorefuse.methods.registry import create, name_of
from scorefuse.model.model import Labelling
from scorefuse.policy.requirement import Assumption, Requirement
from scorefuse.training.config import Names, Threshold, stated
from scorefuse.training.pipeline import Trained, fit_model
from scorefuse.trials.arrays import by_column, check_no_label_copy, column_names, position_names
from scorefuse.trials.coding import Coding, without_failure_codes
from scorefuse.trials.columns import as_codes, as_text
from scorefuse.trials.labels import Labels, is_known, read_labels
from scorefuse.trials.queries import wide_detectors
from scorefuse.trials.table import Codes, Inputs, SideRoles


class FusionClassifier(ClassifierMixin, BaseEstimator):
    """Fuse several detectors' scores into one yes/no decision, or several classifiers' into one class.

    For three classes or more, X has a column for each classifier and class, such as `cnn.cat`, or is a list
    of arrays like those of `predict_proba`. "auto" gives any other column a weight for each class.

    Parameters
    ----------
    method
        One of `scorefuse.methods.names()`, or a method object such as `scorefuse.methods.Rule()`.
        `set_params` reaches its options, as in `method__restarts`.
    require
        Limits that must hold on new trials, such as "tpr>=0.98" or "precision>=90%", or a `Requirement`.
    confidence
        The confidence at which `require` is certified. None gives a best estimate with no guarantee.
    cost_fp, cost_fn
        The costs of a false positive and a false negative. Unequal costs need a `prior`.
        `cost_fp` and `prior` also take a number per kind of negative: "spoof=20,nontarget=10".
    prior
        The share of positives to plan for, or "data" for the training table's. 0.5 by default.
    lower
        The detectors on which lower means positive. Giving it, even empty, fixes every direction;
        otherwise directions are learned from the training trials.
    positive
        The label of the class to accept, where the labels are not a known pair such as 1/0.
    on_missing
        What a missing vote counts as, and what a trial with no usable score gets.
    random_state
        Seeds splits and searches.
    n_jobs
        The number of threads; all cores by default. It does not change the result.
    user, quality, access
        Columns of X that are not scores: the claimed user, one or more quality measures, and the access
        that a sample belongs to.
    query, candidate
        Columns of X that group its rows as the candidates of queries, for `model_.rank`.
    threshold
        A fused score to accept from, or "eer" for equal error rates, instead of the cheapest threshold.
    prevalence
        The share of positives in use, for precision, volumes and `predict_proba`. By default the table's.
    segment
        A column of X whose values, such as languages, each get their own thresholds. Limits may name them.
    amount
        A column of X. A miss costs `cost_fn` times it, and `prior` defaults to the prevalence.
    review, cost_review
        Give a third outcome, as seldom as the limits allow, or at this cost. A limit on review does so too.
        `model_.outcome` has all three, and `predict` gives the positive label only to accepted trials.
    outcomes
        Words for accept, review and reject, such as "block,review,allow".
    assume
        "normal-subjects" states that no rare type of subject fails far more often than the others, so that
        fewer subjects can certify `require`. By default the test holds for any subjects.
    exact
        Certify only on trials that are held back from fitting, never by cross-fitting.
    bound_llr
        Cap the likelihood ratio at what the training trials can support, as forensic reports do.
    max_detectors
        Use at most this many detectors. `model_` lists no others, and the classifier still takes all of X.

    Attributes
    ----------
    model_ : scorefuse.Model
        The frozen model, which can be printed, saved and exported.
    details_ : dict
        The method's by-products, such as a search's history or its proven bound.
    classes_ : ndarray
        The labels, sorted.

    Examples
    --------
    >>> clf = sf.FusionClassifier("logistic", require="tpr>=0.9").fit(X, y)
    >>> clf.model_.certificate.holds
    True
    """

    def __init__(
        self,
        method: str | Method = "auto",
        require: str | Requirement | None = None,
        confidence: float | None = 0.95,
        cost_fp: float | str = 1.0,
        cost_fn: float = 1.0,
        prior: float | str | None = None,
        lower: Names | None = None,
        positive: object = None,
        on_missing: Literal["reject", "accept"] = "reject",
        random_state: Any = 0,
        n_jobs: int | None = None,
        user: str | int | None = None,
        quality: Names | None = None,
        access: str | int | None = None,
        threshold: Threshold = None,
        prevalence: float | None = None,
        query: str | int | None = None,
        candidate: str | int | None = None,
        assume: Assumption | None = None,
        exact: bool = False,
        bound_llr: bool = False,
        max_detectors: int | None = None,
        segment: str | int | None = None,
        amount: str | int | None = None,
        review: bool = False,
        cost_review: float | None = None,
        outcomes: str | Sequence[str] | None = None,
    ) -> None:
        self.method = method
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
        self.user = user
        self.quality = quality
        self.access = access
        self.query = query
        self.candidate = candidate
        self.threshold = threshold
        self.prevalence = prevalence
        self.max_detectors = max_detectors
        self.segment = segment
        self.amount = amount
        self.review = review
        self.cost_review = cost_review
        self.outcomes = outcomes
        self.assume = assume
        self.exact = exact
        self.bound_llr = bound_llr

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
        """Fit on a table of trials x detectors.

        `groups` are subject ids, in two columns where both people of a pair recur. `sample_weight` says how
        much a row matters, and `counts` how many independent trials it stands for. `kinds` names each
        negative's kind, for costs and limits per kind. With `time`, dates or numbers, splits run forward.
        """
        rows = {
            "groups": groups,
            "sample_weight": sample_weight,
            "kinds": kinds,
            "counts": counts,
            "time": time,
        }
        X = X if is_array_list(X) else self._checked(X, reset=True)
        y, column = label_column(y)
        if self._has_classes(X, y, column.levels):
            X, y, rows = self._by_class(X, y, column, rows)
            labels = read_labels(y)
        else:
            labels = self._read_labels(y, column)
        trials, config = stated(X, labels, **rows, **self._options())
        if not trials.roles.classes:  # where one classifier may well be always right
            check_no_label_copy(trials)
        scores, codings = without_failure_codes(trials.scores, trials.detectors)
        self._keep(fit_model(replace(trials, scores=scores) if codings else trials, config), labels, codings)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The label of each trial."""
        if self._classes:
            return np.asarray(
                self.classes_.take(
                    self.model_.rank(self._inputs(X)).reshape(-1, len(self.classes_)).argmin(axis=1)
                )
            )
        accepted = self._run(X, "decision") > 0
        labels: NDArray[Any] = self.classes_.take(accepted == self._accepts_last)
        return labels

    def decision_function(self, X: Any) -> Floats:
        """The fused score minus the threshold, signed toward `classes_[1]`; or each class's score."""
        if self._classes:
            scores = self._run(X, "score").reshape(-1, len(self.classes_))
            return scores if len(self.classes_) > 2 else scores[:, 1] - scores[:, 0]
        margin = self._run(X, "margin")
        margin[margin == 0] = np.finfo(np.float64).tiny  # a tie accepts, but scikit-learn tests for > 0
        return margin if self._accepts_last else -margin

    def predict_proba(self, X: Any) -> Floats:
        """The chance of each of `classes_`, at `prevalence`.

        `predict` follows the costs or the requirement, so it need not pick the likelier class.
        """
        check_is_fitted(self, "model_")
        chance = self.model_.probability(self._inputs(X), self.model_.prevalence)
        if self._classes:
            chances = np.maximum(chance, np.finfo(np.float64).tiny).reshape(-1, len(self.classes_))
            return np.asarray(chances / chances.sum(axis=1, keepdims=True))
        return np.column_stack([1 - chance, chance] if self._accepts_last else [chance, 1 - chance])

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, with the options of a method object as `method__option`."""
        params: dict[str, Any] = super().get_params(deep)
        return params | _nested_options("method", self.method) if deep else params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. `method__option` sets an option of the method, even of one given by name."""
        options = {name: params.pop(name) for name in list(params) if name.startswith("method__")}
        super().set_params(**params)
        for name, value in options.items():
            self.method = _with_option(create(self.method), name.split("__")[1:], value)
        return self

    def _options(self) -> dict[str, Any]:
        """The parameters, with a whole number for a seed."""
        options: dict[str, Any] = self.get_params(deep=False)
        if not isinstance(self.random_state, Integral):
            options["random_state"] = check_random_state(self.random_state).randint(2**31 - 1)
        return options

    def _keep(self, trained: Trained, labels: Labels, codings: tuple[Coding, ...] = ()) -> None:
        model = trained.unmeasured_model
        notes = (*model.notes, *(f"In {each}." for each in codings))
        self.model_ = replace(
            model, labelling=Labelling(positive=labels.positive), codings=codings, notes=notes
        )
        self.details_ = dict(trained.details)

    def _run(self, X: Any, output: Literal["score", "margin", "decision"]) -> Floats:
        return self.model_.run(self._inputs(X), (output,), self.n_jobs)[:, 0]

    def _inputs(self, X: Any) -> Inputs:
        model = self.model_
        if classes := model.roles.classes:
            if is_array_list(X) and len(X) != len(model.detectors):
                raise InputError(f"X has {len(X)} arrays, but the model fuses {len(model.detectors)}")
            X = as_wide(X, classes) if is_array_list(X) else by_column(X)
            if column_names(X) is None:
                X = np.asarray(self._checked(X, reset=False))
                X = dict(
                    zip(getattr(self, "feature_names_in_", position_names(X.shape[1])), X.T, strict=True)
                )
            return class_inputs(X, classes, model.detectors)
        X = by_column(X, model.columns)
        if column_names(X) is None:
            X = self._checked(X, reset=False)
            names = getattr(self, "feature_names_in_", None)
            if (model.roles.names and names is not None) or len(model.columns) < self.n_features_in_:
                names = position_names(self.n_features_in_) if names is None else names
                X = dict(zip(names, np.asarray(X).T, strict=True))
        return model.inputs(X)

    def _checked(self, X: Any, reset: bool) -> Any:
        """scikit-learn's checks of shape. Frames are left whole, as they may hold ids and categories."""
        if type(X) is dict:  # one of SciPy's sparse formats is a subclass
            if reset:
                self.n_features_in_ = len(X)
                self.feature_names_in_ = np.array(list(map(str, X)), dtype=object)
            return X
        if (plain := _is_plain(X, 2)) and not hasattr(self, "feature_names_in_"):
            if reset:
                self.n_features_in_ = X.shape[1]
            if getattr(self, "n_features_in_", None) == X.shape[1]:
                return X
        if not (plain or hasattr(X, "columns")):
            has_side = any(getattr(self, role.name, None) is not None for role in fields(SideRoles))
            try:
                X = check_array(X, dtype=None if has_side else "numeric", ensure_all_finite=False)
            except ValueError as error:
                raise InputError(str(error)) from error
        return validate_data(self, X, reset=reset, skip_check_array=True)

    @property
    def _classes(self) -> tuple[str, ...]:
        check_is_fitted(self, "model_")
        return self.model_.roles.classes

    def _has_classes(self, X: Any, values: NDArray[Any], levels: tuple[str, ...]) -> bool:
        """Whether the job is to pick a class, and not to accept or reject."""
        if is_array_list(X):
            return True
        if (
            len(levels) < 3
            or self.positive is not None
            or (values.dtype.kind == "f" and np.any(values % 1 > 0))
        ):
            return False
        return bool(wide_detectors(column_names(X) or (), levels)) or (
            self._weighs_any_column and not is_known(levels)
        )

    @property
    def _weighs_any_column(self) -> bool:
        name = name_of(self.method) if isinstance(self.method, Method) else self.method
        return (
            name in ("auto", "conditional-logit") and self.positive is None and not self._positive_matters()
        )

    def _by_class(
        self, X: Any, y: NDArray[Any], column: Codes, rows: dict[str, Any]
    ) -> tuple[Inputs, Bools, dict[str, Any]]:
        """The table, the labels and the `rows`' other columns, with a row for each class."""
        if any(
            each is not None
            for each in (self.user, self.quality, self.access, self.query, self.positive, rows["kinds"])
        ):
            raise InputError("a choice among classes takes no side columns, positive or kinds")
        if column.codes.min() < 0:
            raise InputError(f"row {column.codes.argmin() + 1}: the label is empty")
        self.classes_, truth = np.unique(y, return_inverse=True)
        classes = tuple(map(as_text, self.classes_))
        inputs = class_inputs(as_wide(X, classes) if is_array_list(X) else X, classes)
        return labelled_by_class(inputs, truth, rows)

    def _read_labels(self, values: NDArray[Any], column: Codes) -> Labels:
        if len(column.levels) > 2:
            what = "continuous: " if values.dtype.kind == "f" and np.any(values % 1 > 0) else ""
            raise InputError(
                f"Only binary classification is supported. The labels are {what}{listed(column.levels)}. "
                "For several kinds of negative, pass yes/no labels and `kinds`. To fuse classifiers, name "
                "their columns like cnn.cat, or pass a list of arrays."
            )
        positive = self.positive
        if positive is None and not is_known(column.levels) and not self._positive_matters():
            positive = values[column.codes >= 0].max() if values.dtype.kind in "iuf" else column.levels[-1]
        labels = read_labels(column, positive)
        if labels.kinds is not None:
            raise InputError(f"no positive trials: both {listed(column.levels)} are labels of negatives")
        pair = values[[labels.is_positive.argmin(), labels.is_positive.argmax()]]
        self._accepts_last = bool(pair[0] < pair[1])
        self.classes_ = np.sort(pair)
        return labels

    def _positive_matters(self) -> bool:
        given: tuple[object, ...] = (self.require, self.prior, self.lower, self.threshold)
        given += tuple(getattr(self, name, None) for name in ("amount", "cost_review", "outcomes"))
        return (
            any(x is not None for x in given) or self.cost_fp != self.cost_fn or self.on_missing != "reject"
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self._weighs_any_column
        tags.input_tags.allow_nan = True
        return tags


def label_column(y: Any) -> tuple[NDArray[Any], Codes]:
    """The labels as they were given, and as text."""
    if y is None:
        raise InputError("FusionClassifier requires y to be passed, but the target y is None")
    values = y if _is_plain(y, 1) else column_or_1d(y, warn=True)
    return values, as_codes(values, "the labels")


def _is_plain(values: Any, dimensions: int) -> bool:
    """Whether scikit-learn's checks, which show in a small fit, would hand this array back as it is."""
    is_array = type(values) is np.ndarray and values.ndim == dimensions
    return is_array and values.size > 0 and values.dtype.kind in "biuf"


def _nested_options(prefix: str, settings: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for each in fields(settings) if is_dataclass(settings) and not isinstance(settings, type) else ():
        name, value = f"{prefix}__{each.name}", getattr(settings, each.name)
        found |= {name: value} | _nested_options(name, value)
    return found


def _with_option(settings: Any, path: list[str], value: Any) -> Any:
    """A copy of a method, or of a group of its settings, with one option changed."""
    name, known = path[0], [each.name for each in fields(settings)] if is_dataclass(settings) else []
    if name not in known:
        raise InputError(f"{type(settings).__name__} has no option {name!r}: {choices(name, known)}")
    return replace(
        settings, **{name: _with_option(getattr(settings, name), path[1:], value) if path[1:] else value}
    )
