"""Fits each class's density to finite scores, and turns it into forms."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from scorefuse.base.arrays import Bools, Floats, Ints, row_blocks, take_rows
from scorefuse.base.threads import thread_map
from scorefuse.methods.score.solvers.em import (
    Block,
    Components,
    CovariancePrior,
    Mixture,
    Rows,
    expect,
    factorised,
    fit_components,
    in_blocks,
    maximise,
    run_em,
    single_component,
)
from scorefuse.methods.score.solvers.weighting import Scaling, balanced, scored_in_both
from scorefuse.model.forms import Chain
from scorefuse.model.forms.columns import Select
from scorefuse.model.forms.densities import Gaussian, MixtureRatio
from scorefuse.model.forms.linear import Linear
from scorefuse.trials.splits import subsample
from scorefuse.trials.table import Trials

_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)  # of components to try; near counts fit alike
MAX_COMPONENTS = _COUNTS[-1]
_SEARCH_ROWS = 4000  # of a class: enough to find its clusters
_REFINING_ROWS = 32_000  # enough to place them, so that one step on all the rows finishes the fit
_RESTARTS = 2  # few, since spare components already avoid most local optima
_HOPELESS = 0.6  # of a second component's penalty: if it falls so far short, there are no clusters

_SAMPLE = 4000  # rows of each class, for the scaling and the prior covariance
_MOST_KINDS, _LEAST_OF_KIND = 8, 30  # with more kinds of negative, or fewer trials of one, they are pooled
_LEAST_VARIANCE = 1e-8  # of a standardised column; keeps a covariance invertible
_LEAST_COMPONENT_VARIANCE = 1e-4  # keeps a component from collapsing onto a few rows


def fit_mixture(rows: Rows, prior: CovariancePrior, components: Components, most: int, seed: int) -> Mixture:
    """The mixture of so many components, or of the best number up to `most`.

    The search runs on a sample. A larger one refines its result, and all the rows give the last step.
    """
    rng = np.random.default_rng(seed)
    sample = rows.preferably_complete().resampled(_SEARCH_ROWS, rng)
    if components == "validation":
        components = _validated_count(sample, prior, most, rng)
    blocks = list(in_blocks(*sample))
    if components == "bic":
        mixture = _lowest_bic(sample, blocks, prior, most, rng)
    else:
        fits = [
            fit_components(sample, blocks, prior, components, rng) for _ in range(min(components, _RESTARTS))
        ]
        mixture = max(fits, key=lambda each: each[1])[0]
    if sample is rows:
        return mixture
    if len(mixture.shares) == 1 and (single := single_component([rows], prior)) is not None:
        return single
    sample = rows.resampled(_REFINING_ROWS, rng)
    mixture = run_em(mixture, list(in_blocks(*sample)), prior)[0]
    return mixture if sample is rows else maximise(expect(mixture, in_blocks(*rows)), prior)


def _counts(most: int) -> list[int]:
    return [*(count for count in _COUNTS if count < most), most]


def _lowest_bic(
    rows: Rows, blocks: list[Block], prior: CovariancePrior, most: int, rng: np.random.Generator
) -> Mixture:
    """The mixture with the best Bayesian information criterion."""
    trials = rows.weights.sum()
    # A sample's weights count trials that it has not seen, and those are no evidence.
    seen = min(trials, _SEARCH_ROWS) if len(rows.weights) == _SEARCH_ROWS else trials
    mixtures: list[Mixture] = []
    criteria, last_penalty = [], 0.0
    for count in _counts(most):
        if mixtures and prior.parameters(count) > seen:
            break
        mixture, likelihood = fit_components(rows, blocks, prior, count, rng)
        penalty = prior.parameters(count) * math.log(max(seen, 2)) / 2
        mixtures.append(mixture)
        criteria.append(likelihood * seen - penalty)
        hopeless = count == 2 and criteria[-2] - criteria[-1] > _HOPELESS * (penalty - last_penalty)
        if hopeless or _has_peaked(criteria):
            break
        last_penalty = penalty
    return mixtures[int(np.argmax(criteria))]


def _validated_count(rows: Rows, prior: CovariancePrior, most: int, rng: np.random.Generator) -> int:
    """The number of components under which each half of the rows finds the other likeliest."""
    order = rng.permutation(len(rows.weights))
    if len(order) < 4:
        return 1
    halves = [Rows(rows.table[part], rows.weights[part]) for part in (order[::2], order[1::2])]
    blocks = [list(in_blocks(*half)) for half in halves]
    criteria: list[float] = []
    for count in _counts(most):
        if _has_peaked(criteria):
            break
        fits = [fit_components(halves[side], blocks[side], prior, count, rng)[0] for side in (0, 1)]
        criteria.append(expect(fits[0], blocks[1]).likelihood + expect(fits[1], blocks[0]).likelihood)
    return _counts(most)[int(np.argmax(criteria))]


def _has_peaked(criteria: list[float]) -> bool:
    """One worse count may be a poor local optimum, but two in a row are taken as the end."""
    return len(criteria) > 2 and max(criteria[-2:]) < max(criteria[:-2])


@dataclass(frozen=True, eq=False)
class ClassData:
    """Trials in the columns that both classes have and that vary, ready for density fits."""

    trials: Trials  # in those columns, and in their own units
    sample: Trials  # subsampled and standardised
    scaling: Scaling
    selection: Chain  # picks those columns

    @classmethod
    def of(cls, trials: Trials) -> Self | None:
        """None if no column can tell the classes apart."""
        sample = subsample(trials, _SAMPLE)
        scaling = Scaling.of(sample.scores, balanced(sample))
        useful = np.isfinite(scaling.spread) & scored_in_both(sample)
        if not useful.any():
            return None
        selection: Chain = ()
        if not useful.all():
            columns = np.flatnonzero(useful).tolist()
            trials, sample = trials.select(columns), sample.select(columns)
            selection = (Select(columns=tuple(columns)),)
            scaling = Scaling(scaling.centre[useful], scaling.spread[useful])
        return cls(trials, sample.with_scores(scaling.standard(sample.scores)), scaling, selection)

    @property
    def width(self) -> int:
        return len(self.scaling.centre)

    @cached_property
    def within(self) -> Floats:
        """A cautious covariance: the mean of both classes', drawn toward its diagonal when trials are few."""
        sample = self.sample
        total = np.zeros((self.width, self.width))
        for side in (sample.labels, ~sample.labels):
            table, weights = sample.scores[side], sample.row_weights[side]
            seen = ~np.isnan(table)
            offsets = np.where(seen, table - Scaling.of(table, weights).centre, 0) / np.sqrt(weights @ seen)
            total += (offsets.T * weights) @ offsets / 2
        rarer = min(sample.positives, sample.negatives)
        own_share = rarer / (rarer + self.width)
        return own_share * total + (1 - own_share) * np.diag(np.diag(total) + 1 / (1 + rarer))

    def prior(self, components: Components, strength: float, rank: int | None) -> CovariancePrior:
        """Several components could each shrink onto a tied score, so they stay wider than its rounding."""
        floor = np.full(self.width, _LEAST_VARIANCE)
        if components != 1:
            steps = np.diff(np.sort(self.sample.scores, axis=0), axis=0)
            finest = np.where(steps > 0, steps, np.inf).min(axis=0)
            floor = np.maximum(finest**2 / 12, _LEAST_COMPONENT_VARIANCE)
        return CovariancePrior(floor, self.within, strength, rank)

    def mixture(
        self, members: Bools, prior: CovariancePrior, components: Components = 1, most: int = 8, seed: int = 0
    ) -> Mixture:
        """The density of some of the trials, in standardised units."""
        rows = np.flatnonzero(members)
        blocks = (self._standard(rows[each]) for each in row_blocks(len(rows)))  # so the class is not copied
        if components == 1 and (single := single_component(blocks, prior)) is not None:
            return single
        return fit_mixture(self._standard(rows), prior, components, most, seed)

    def _standard(self, rows: Ints) -> Rows:
        table = np.asfortranarray(take_rows(self.trials.scores, rows))
        table -= self.scaling.centre
        table /= self.scaling.spread
        return Rows(table, self.trials.row_weights[rows])

    def gaussians(self, mixture: Mixture, rank: int | None, share: float = 1.0) -> list[Gaussian]:
        """A mixture's components in the scores' own units."""
        centre, spread = self.scaling
        return [
            as_gaussian(centre + mean * spread, covariance * np.outer(spread, spread), rank, share * weight)
            for weight, mean, covariance in zip(*mixture, strict=True)
        ]


def as_gaussian(mean: Floats, covariance: Floats, rank: int | None = None, weight: float = 1.0) -> Gaussian:
    """With a full covariance, or with a diagonal one plus `rank` factors."""
    if rank is None:
        return Gaussian(
            weight=weight, mean=mean.tolist(), covariance=((covariance + covariance.T) / 2).tolist()
        )
    noise, factors = factorised(covariance, rank)
    return Gaussian(weight=weight, mean=mean.tolist(), noise=noise.tolist(), factors=factors.tolist())


def negative_kinds(trials: Trials) -> list[tuple[Bools, float]]:
    """The rows and the share of each kind of negative, or of all as one if a kind is too rare to fit."""
    if trials.kinds is not None:
        counts = np.bincount(trials.kinds.codes + 1, trials.row_weights)[1:]
        codes = np.flatnonzero(counts)
        if 1 < len(codes) <= _MOST_KINDS and counts[codes].min() >= _LEAST_OF_KIND:
            return [(trials.kinds.codes == code, float(counts[code] / counts.sum())) for code in codes]
    return [(~trials.labels, 1.0)]


def fit_mixture_ratio(
    trials: Trials,
    components: Components = "bic",
    *,
    most: int = 8,
    rank: int | None = None,
    strength: float | None = None,
    seed: int = 0,
    threads: int = 1,
) -> Chain:
    """Forms from finite scores, which may be missing, to the log of the ratio of the classes' mixtures.

    Each covariance is full, or diagonal plus `rank` factors. It is drawn toward the covariance within classes
    as if by `strength` trials: by default, two more than there are columns.
    """
    classes = ClassData.of(trials)
    if classes is None:
        return (Linear(weights=(0.0,) * len(trials.detectors)),)
    prior = classes.prior(components, classes.width + 2 if strength is None else strength, rank)

    def density(part: tuple[Bools, float]) -> list[Gaussian]:
        return classes.gaussians(classes.mixture(part[0], prior, components, most, seed), rank, part[1])

    parts = [(trials.labels, 1.0), *negative_kinds(trials)]
    positives, *kinds = thread_map(density, parts, threads if len(trials) > 10 * _SAMPLE else 1)
    negatives = tuple(component for kind in kinds for component in kind)
    return (*classes.selection, MixtureRatio(positives=tuple(positives), negatives=negatives))
