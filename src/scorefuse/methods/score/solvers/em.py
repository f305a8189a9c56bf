"""Fits a Gaussian mixture to standardised rows by expectation-maximisation."""

import math
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.methods.score.solvers.moments import Block, Mixture, Moments, expect, in_blocks

Components: TypeAlias = int | Literal["bic", "validation"]

_LADDER = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
MAX_COMPONENTS = _LADDER[-1]
_SEARCH_ROWS = 4000
_REFINING_ROWS = 32_000
_TOLERANCE = 1e-3  # nats a trial
_MOST_STEPS = 60
_RESTARTS = 2
_MOST_SPARE = 8
_SETTLING_STEPS = 5
_PAIRS_TRIED = 32


class Shape(NamedTuple):
    """What a covariance may be, and what it is drawn toward."""

    floor: Floats  # added to each column's variance
    guess: Floats  # a covariance that counts as `strength` trials
    strength: float
    rank: int | None = None  # of the part beside the diagonal, or None for a full covariance

    def parameters(self, components: int) -> int:
        width = len(self.floor)
        full = width * (width + 1) // 2
        return (
            components * (1 + width + (full if self.rank is None else min(full, width * (self.rank + 1)))) - 1
        )


class Rows(NamedTuple):
    table: Floats
    weights: Floats

    def sample(self, size: int, rng: np.random.Generator) -> "Rows":
        """About `size` rows that stand for all."""
        if len(self.weights) <= size:
            return self
        running = np.cumsum(self.weights)
        spots = (np.arange(size) + rng.random(size)) * (running[-1] / size)
        rows = np.minimum(running.searchsorted(spots), len(running) - 1)
        return Rows(self.table[rows], np.full(size, running[-1] / size))


def fit_mixture(rows: Rows, shape: Shape, components: Components, most: int, seed: int) -> Mixture:
    """The mixture of so many components, or of the best number up to `most`.

    The search runs on a sample. A larger one refines its result, and all the rows give the last step.
    """
    if components == 1 and (single := _single(rows, shape)) is not None:
        return single
    rng = np.random.default_rng(seed)
    sample = rows.sample(_SEARCH_ROWS, rng)
    if components == "validation":
        components = _validated(sample, shape, most, rng)
    blocks = list(in_blocks(*sample))
    if components == "bic":
        mixture = _shortest(sample, blocks, shape, most, rng)
    else:
        fits = [_searched(sample, blocks, shape, components, rng) for _ in range(min(components, _RESTARTS))]
        mixture = max(fits, key=lambda each: each[1])[0]
    if sample is rows:
        return mixture
    if len(mixture.shares) == 1 and (single := _single(rows, shape)) is not None:
        return single
    sample = rows.sample(_REFINING_ROWS, rng)
    mixture = _climb(mixture, list(in_blocks(*sample)), shape)[0]
    return mixture if sample is rows else _maximise(expect(mixture, in_blocks(*rows)), shape)


def _single(rows: Rows, shape: Shape) -> Mixture | None:
    """One component in closed form, or None if there are gaps."""
    table, weights = rows
    sums = weights @ table
    if np.isnan(sums).any():
        return None
    products = (table.T * weights) @ table
    return _maximise(Moments(0.0, weights.sum(keepdims=True), sums[None], products[None]), shape)


def _searched(
    rows: Rows, blocks: list[Block], shape: Shape, count: int, rng: np.random.Generator
) -> tuple[Mixture, float]:
    """Spare components at the start leave no cluster without one, which EM alone could not mend."""
    spare = min(count, _MOST_SPARE) if count > 2 else 0
    mixture = _seeded(rows, shape, count + spare, rng)
    for _ in range(_SETTLING_STEPS if spare else 0):
        mixture = _maximise(expect(mixture, blocks), shape)
    while len(mixture.shares) > count:
        mixture = _merged(mixture)
    return _climb(mixture, blocks, shape)


def _merged(mixture: Mixture) -> Mixture:
    """With one component for the two that lose least by it (Runnalls, 2007)."""
    shares, means, covariances = mixture
    first, second = np.triu_indices(len(shares), 1)
    apart = means[first] - means[second]
    sums = shares[first] + shares[second]
    pairs = np.argsort(np.square(apart).sum(axis=1) * shares[first] * shares[second] / sums)[:_PAIRS_TRIED]
    first, second, apart, sums = first[pairs], second[pairs], apart[pairs], sums[pairs]
    part = (shares[first] / sums)[:, None, None]
    joint = part * covariances[first] + (1 - part) * (
        covariances[second] + part * apart[:, :, None] * apart[:, None]
    )
    volumes = shares * np.linalg.slogdet(covariances)[1]
    best = np.argmin(sums * np.linalg.slogdet(joint)[1] - volumes[first] - volumes[second])
    new = sums[best], means[second[best]] + part[best, 0] * apart[best], joint[best]
    others = np.delete(np.arange(len(shares)), [first[best], second[best]])
    return Mixture(*(np.concatenate((old[others], [one])) for old, one in zip(mixture, new, strict=True)))


def _counts(most: int) -> list[int]:
    return [*(count for count in _LADDER if count < most), most]


def _shortest(rows: Rows, blocks: list[Block], shape: Shape, most: int, rng: np.random.Generator) -> Mixture:
    """The mixture of least description length."""
    trials = rows.weights.sum()
    # A sample's weights count trials that it has not seen, and those are no evidence.
    seen = min(trials, _SEARCH_ROWS) if len(rows.weights) == _SEARCH_ROWS else trials
    fits: list[tuple[float, Mixture]] = []
    for count in _counts(most):
        if fits and (shape.parameters(count) > seen or _has_peaked([merit for merit, _ in fits])):
            break
        mixture, likelihood = _searched(rows, blocks, shape, count, rng)
        fits.append((likelihood * seen - shape.parameters(count) * math.log(max(seen, 2)) / 2, mixture))
    return max(fits, key=lambda each: each[0])[1]


def _validated(rows: Rows, shape: Shape, most: int, rng: np.random.Generator) -> int:
    """The number of components under which each half of the rows finds the other likeliest."""
    order = rng.permutation(len(rows.weights))
    if len(order) < 4:
        return 1
    halves = [Rows(rows.table[part], rows.weights[part]) for part in (order[::2], order[1::2])]
    blocks = [list(in_blocks(*half)) for half in halves]
    merits: list[float] = []
    for count in _counts(most):
        if _has_peaked(merits):
            break
        fits = [_searched(halves[side], blocks[side], shape, count, rng)[0] for side in (0, 1)]
        merits.append(expect(fits[0], blocks[1]).likelihood + expect(fits[1], blocks[0]).likelihood)
    return _counts(most)[int(np.argmax(merits))]


def _has_peaked(merits: list[float]) -> bool:
    """One worse count may be a poor local optimum, but two in a row are taken as the end."""
    return len(merits) > 2 and max(merits[-2:]) < max(merits[:-2])


def _climb(mixture: Mixture, blocks: list[Block], shape: Shape) -> tuple[Mixture, float]:
    """The local optimum, and its log-likelihood a trial."""
    last = -math.inf
    for _ in range(_MOST_STEPS):
        moments = expect(mixture, blocks)
        mixture, likelihood = _maximise(moments, shape), moments.likelihood / moments.counts.sum()
        if abs(likelihood - last) < _TOLERANCE:
            break
        last = likelihood
    return mixture, likelihood


def _maximise(moments: Moments, shape: Shape) -> Mixture:
    _, counts, sums, products = moments
    if not (alive := counts > 1e-9 * counts.sum()).all():
        counts, sums, products = counts[alive], sums[alive], products[alive]
    means = sums / counts[:, None]
    scatter = products - sums[:, :, None] * means[:, None, :]
    guess = shape.guess * (
        shape.strength / len(counts) ** (2 / len(shape.floor))
    )  # components share the volume
    covariances = (scatter + guess) / (counts + shape.strength)[:, None, None] + np.diag(shape.floor)
    if shape.rank is not None:
        for covariance in covariances:
            noise, factors = factorised(covariance, shape.rank)
            covariance[:] = np.diag(noise) + factors.T @ factors
    return Mixture(counts / counts.sum(), means, covariances)


def factorised(covariance: Floats, rank: int) -> tuple[Floats, Floats]:
    """Noise and factors with the same variances and the leading correlations (Tipping and Bishop, 1999)."""
    variances = np.diag(covariance)
    rank = min(rank, len(variances) - 1)
    if not rank:
        return variances.copy(), np.zeros((0, len(variances)))
    deviations = np.sqrt(variances)
    values, vectors = np.linalg.eigh(covariance / np.outer(deviations, deviations))
    strengths = np.maximum(values[-rank:] - max(values[:-rank].mean(), 1e-6), 0)
    factors = (vectors[:, -rank:] * np.sqrt(strengths)).T
    return variances * np.maximum(1 - (factors**2).sum(axis=0), 1e-6), factors * deviations


def _seeded(rows: Rows, shape: Shape, count: int, rng: np.random.Generator) -> Mixture:
    """A first mixture, from the rows nearest to each of some well-spread ones (greedy k-means++)."""
    table, weights = rows
    if (gaps := np.isnan(table)).any():
        table = np.where(
            gaps, weights @ np.where(gaps, 0, table) / np.maximum(weights @ ~gaps, 1e-300), table
        )
    norms = np.einsum("nd,nd->n", table, table)
    nearest, owner = np.full(len(table), np.inf), np.zeros(len(table), np.int64)
    for component in range(count if count > 1 else 0):
        running = np.cumsum(weights * nearest if component else weights)
        tried = running.searchsorted(rng.random(4 if component else 1) * running[-1])
        distances = np.maximum(norms - 2 * table[tried] @ table.T + norms[tried, None], 0)
        best = distances[np.argmin(np.minimum(distances, nearest) @ weights)]
        owner[best < nearest] = component
        nearest = np.minimum(nearest, best)
    parts = (owner == np.arange(count)[:, None]) * weights
    products = np.array([(table.T * part) @ table for part in parts])
    return _maximise(Moments(0.0, parts.sum(axis=1), parts @ table, products), shape)
