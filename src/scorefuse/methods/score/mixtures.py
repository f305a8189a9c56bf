"""Likelihood ratios of Gaussian mixtures (Nandakumar et al., 2008)."""

from dataclasses import dataclass
from typing import Literal

from scorefuse.base.errors import InputError
from scorefuse.methods.method import Fit, Method, Task
from scorefuse.methods.normalize import calibrators
from scorefuse.methods.normalize.bounds import fit_bounds
from scorefuse.methods.normalize.catalog import Normalize, fit_normalizer, normalized
from scorefuse.methods.options import check_choice, check_number
from scorefuse.methods.score.gaussian import is_scarce
from scorefuse.methods.score.solvers.components import MAX_COMPONENTS
from scorefuse.methods.score.solvers.densities import fit_mixture_ratio
from scorefuse.methods.score.solvers.em import Components
from scorefuse.model.forms import Chain
from scorefuse.model.forms.columns import Fill
from scorefuse.model.forms.densities import MAX_FULL, MixtureRatio
from scorefuse.model.forms.linear import Linear
from scorefuse.trials.table import Trials

_MOST_FULL = 10  # detectors; the steps that leave out missing ones grow with their cube
_WIDE_RANK = 3


@dataclass(frozen=True)
class _Mixtures(Method):
    components: Components = "bic"
    max_components: int = 8
    normalize: Normalize = "none"

    def __post_init__(self) -> None:
        check_number("components", self.components, 1, MAX_COMPONENTS, words=("bic", "validation"))
        check_number("max_components", self.max_components, 1, MAX_COMPONENTS)
        check_choice("normalize", self.normalize, Normalize)


@dataclass(frozen=True)
class Gmm(_Mixtures):
    """The likelihood ratio of two Gaussian mixtures over all the detectors.

    Parameters
    ----------
    components
        How many each class has, or how to choose: "bic" by description length, or "validation".
    max_components
        The most to choose.
    normalize
        The scale on which the mixtures are fitted.
    rank
        Each covariance is diagonal plus this many factors, or "full". "auto" is full for up to 10 detectors,
        and 3 for more.
    """

    rank: int | Literal["auto", "full"] = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("rank", self.rank, 0, MAX_FULL, words=("auto", "full"))

    def fit(self, trials: Trials, task: Task) -> Fit:
        width = len(trials.detectors)
        forms = self._front(trials)
        ratio = fit_mixture_ratio(
            normalized(forms, trials, task.threads),
            self.components,
            most=self.max_components,
            rank=self._rank(width),
            seed=task.seed,
            threads=task.threads,
        )
        last = ratio[-1]
        counts = (len(last.positives), len(last.negatives)) if isinstance(last, MixtureRatio) else (0, 0)
        rarer = counts[trials.negatives < trials.positives]
        scarce = is_scarce(trials, rarer * width * (width + 3) / 2)
        return Fit((*forms, *ratio), overfits=scarce, details={"components": counts})

    def _front(self, trials: Trials) -> Chain:
        if self.normalize == "none":  # beyond the scores seen, the wider tail would win
            return (fit_bounds(trials, margin=0.0),)
        return fit_normalizer(self.normalize, trials)

    def _rank(self, width: int) -> int | None:
        if self.rank == "auto":
            return None if width <= _MOST_FULL else _WIDE_RANK
        if self.rank == "full" and width > MAX_FULL:
            raise InputError(
                f"full covariances take up to {MAX_FULL} detectors, not {width}: give rank a number"
            )
        return None if self.rank == "full" else self.rank


@dataclass(frozen=True)
class NaiveBayes(_Mixtures):
    """The sum of each detector's own mixture log-likelihood ratio, as if they were independent.

    Parameters
    ----------
    components, max_components, normalize
        As for `Gmm`, for each detector.
    """

    max_components: int = 4

    def fit(self, trials: Trials, task: Task) -> Fit:
        width = len(trials.detectors)
        forms = () if self.normalize == "none" else fit_normalizer(self.normalize, trials)
        scaled = normalized(forms, trials, task.threads) if forms else trials
        ratios = calibrators.mixture(scaled, self.components, self.max_components, task.seed)
        total = Fill(values=(0.0,) * width), Linear(weights=(1.0,) * width)
        return Fit((*forms, *ratios, *total), overfits=is_scarce(trials, 2 * width))
