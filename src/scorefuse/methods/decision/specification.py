"""A detector known by the distributions of its scores, instead of by a table of them."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.base.errors import InputError
from scorefuse.trials.arrays import as_trials


@dataclass(frozen=True, kw_only=True)
class Specification:
    """How one detector scores positives and negatives.

    Parameters
    ----------
    positive, negative
        Any SciPy distributions of one number, continuous or discrete, such as `scipy.stats.norm(2, 1)`.
    """

    positive: Any
    negative: Any

    def __post_init__(self) -> None:
        for name, distribution in vars(self).items():
            try:
                median = distribution.median()
            except (AttributeError, TypeError):
                median = np.nan
            if np.ndim(median) or not np.isfinite(median):
                raise InputError(
                    f"{name} must be one SciPy distribution with valid parameters, "
                    "such as scipy.stats.norm(2, 1)"
                )

    @classmethod
    def from_rates(cls, *, fpr: float, fnr: float) -> Self:
        """A detector that only votes, 1 or 0, with these error rates."""
        from scipy.stats import bernoulli

        for name, rate in (("fpr", fpr), ("fnr", fnr)):
            if not isinstance(rate, Real) or not 0 <= rate <= 1:
                raise InputError(f"{name} must be a rate from 0 to 1, not {rate!r}")
        return cls(positive=bernoulli(1 - fnr), negative=bernoulli(fpr))

    @classmethod
    def fitted(cls, y: Any, scores: Any, family: Any = None, *, positive: object = None) -> Self:
        """Fit a continuous SciPy family, the normal by default, to each class's finite scores."""
        from scipy.stats import FitError, norm

        family = norm if family is None else family
        if not (callable(family) and hasattr(family, "fit")):
            raise InputError("family must be a continuous SciPy family, such as scipy.stats.gamma")
        trials = as_trials(scores, y, positive=positive)
        if len(trials.detectors) != 1:
            raise InputError(f"a specification is of one detector, not {len(trials.detectors)}")
        column, found = trials.scores[:, 0], {}
        for name, rows in (("positive", trials.labels), ("negative", ~trials.labels)):
            values = column[rows & np.isfinite(column)]
            if not len(values) or values.min() == values.max():
                raise InputError(f"fitting a distribution takes at least two different {name} scores")
            try:
                found[name] = family(*family.fit(values))
            except (FitError, ValueError) as error:
                raise InputError(f"cannot fit that family to the {name} scores: {error}") from error
        return cls(**found)

    def below(self, thresholds: Floats) -> Floats:
        """The chance of a score under each threshold: one row for negatives, one for positives."""
        under = np.nextafter(thresholds, -np.inf)
        return np.array([_at_most(each, under) for each in (self.negative, self.positive)])

    def quantiles(self, shares: Floats) -> Floats:
        """The distinct finite scores, ascending, at these shares of either class."""
        both = [(getattr(each, "ppf", None) or each.icdf)(shares) for each in (self.negative, self.positive)]
        scores = np.unique(np.asarray(both, dtype=np.float64))
        return scores[np.isfinite(scores)]


def _at_most(distribution: Any, scores: Floats) -> Floats:
    # SciPy's newer discrete distributions, which have `icdf`, interpolate between whole numbers.
    interpolates = hasattr(distribution, "icdf") and distribution.pmf(distribution.median()) > 0
    return np.asarray(distribution.cdf(np.floor(scores) if interpolates else scores))
