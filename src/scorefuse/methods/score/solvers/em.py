"""Fits a Gaussian mixture to standardised rows by expectation-maximisation."""

import math
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.methods.score.solvers.moments import Block, Mixture, Moments, expect

Components: TypeAlias = int | Literal["bic", "validation"]

_LEAST_COMPLETE = 40  # rows a column
_TOLERANCE = 1e-3  # nats a trial, for every four columns
_MOST_STEPS = 60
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

    def easiest(self) -> "Rows":
        """The rows with no gap, if they are enough to search on: they take a tenth of the time."""
        if not np.isnan(self.table.min()):
            return self
        complete = np.flatnonzero(~np.isnan(self.table).any(axis=1))
        if len(complete) < max(_LEAST_COMPLETE * self.table.shape[1], len(self.weights) / 4):
            return self
        return Rows(self.table[complete], self.weights[complete])

    def sample(self, size: int, rng: np.random.Generator) -> "Rows":
        """About `size` rows that stand for all."""
        if len(self.weights) <= size:
            return self
        running = np.cumsum(self.weights)
        spots = (np.arange(size) + rng.random(size)) * (running[-1] / size)
        rows = np.minimum(running.searchsorted(spots), len(running) - 1)
        return Rows(self.table[rows], np.full(size, running[-1] / size))


def single_component(rows: Rows, shape: Shape) -> Mixture | None:
    """One component in closed form, or None if there are gaps."""
    table, weights = rows
    sums = weights @ table
    if np.isnan(sums).any():
        return None
    products = (table.T * weights) @ table
    return maximise(Moments(0.0, weights.sum(keepdims=True), sums[None], products[None]), shape)


def searched(
    rows: Rows, blocks: list[Block], shape: Shape, count: int, rng: np.random.Generator
) -> tuple[Mixture, float]:
    """Spare components at the start leave no cluster without one, which EM alone could not mend."""
    spare = min(count, _MOST_SPARE) if count > 2 else 0
    mixture = _seeded(rows, shape, count + spare, rng)
    for _ in range(_SETTLING_STEPS if spare else 0):
        mixture = maximise(expect(mixture, blocks), shape)
    while len(mixture.shares) > count:
        mixture = _merged(mixture)
    return climb(mixture, blocks, shape)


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


def climb(mixture: Mixture, blocks: list[Block], shape: Shape) -> tuple[Mixture, float]:
    """The local optimum, and its log-likelihood a trial."""
    last = -math.inf
    for _ in range(_MOST_STEPS):
        moments = expect(mixture, blocks)
        mixture, likelihood = maximise(moments, shape), moments.likelihood / moments.counts.sum()
        if abs(likelihood - last) < _TOLERANCE * max(1, len(shape.floor) / 4):
            break
        last = likelihood
    return mixture, likelihood


def maximise(moments: Moments, shape: Shape) -> Mixture:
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
    return maximise(Moments(0.0, parts.sum(axis=1), parts @ table, products), shape)
