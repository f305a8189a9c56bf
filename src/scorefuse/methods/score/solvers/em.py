"""Fits a Gaussian mixture to standardised rows by expectation-maximisation."""

import math
from collections.abc import Iterable, Iterator
from functools import cache, reduce
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from scorefuse.base.arrays import Floats, Ints

Components: TypeAlias = int | Literal["bic", "validation"]

_CELLS = 1 << 18  # in the largest array of one block of rows, so that it stays in the cache
_MOST_EXPANDED = 24  # columns; with more, their products take longer to form than they save
_ROWS_PER_PATTERN = 24  # on average; with fewer, completing each row is quicker than each pattern of gaps
_LEAST_COMPLETE = 40  # rows a column: enough to find the clusters without the incomplete rows
_TOLERANCE = 1e-3  # nats a trial for every four columns; smaller gains do not show on new trials
_MOST_STEPS = 60  # EM that is still gaining by then is creeping along a ridge
_MOST_SPARE = 8  # surplus components at the start; each makes the first steps slower
_SETTLING_STEPS = 5  # enough for the surplus components to show which of them overlap
_PAIRS_TRIED = 32  # the nearest pairs; far ones are never the best to merge
_MOST_DECOMPOSED = 150  # columns; beyond them, finding every eigenvector to keep one takes most of a fit
_POWER_STEPS = 30  # a factor that has not emerged by then explains hardly more than the next


class Mixture(NamedTuple):
    shares: Floats  # components
    means: Floats  # components x columns
    covariances: Floats  # components x columns x columns


class Moments(NamedTuple):
    """Weighted sums over the rows, shared out among the components."""

    likelihood: float  # the log-likelihood, without the powers of 2 pi
    counts: Floats
    sums: Floats
    products: Floats


class _Precisions(NamedTuple):
    means: Floats
    matrices: Floats
    peaks: Floats  # each weighted component's log density at its mean


def expect(mixture: Mixture, blocks: "Iterable[Block]") -> Moments:
    """The E step. Missing values count as their conditional expectation under each component."""
    peaks = np.log(mixture.shares) - 0.5 * np.linalg.slogdet(mixture.covariances)[1]
    precisions = _Precisions(mixture.means, np.asarray(np.linalg.inv(mixture.covariances), np.float64), peaks)
    return reduce(_added, (block.moments(precisions) for block in blocks))


def _added(a: Moments, b: Moments) -> Moments:
    return Moments(a.likelihood + b.likelihood, a.counts + b.counts, a.sums + b.sums, a.products + b.products)


def in_blocks(table: Floats, weights: Floats) -> "Iterator[Block]":
    """Lay out standardised rows for `expect`, each in the kind of block that is quickest for it."""
    width, gaps = table.shape[1], np.isnan(table)
    if width <= _MOST_EXPANDED:
        keys = gaps @ (1 << np.arange(width)) if gaps.any() else np.zeros(len(table), np.int64)
        order = np.argsort(keys, kind="stable")
        incomplete = np.count_nonzero(keys)
        if incomplete < _ROWS_PER_PATTERN * np.count_nonzero(np.diff(keys[order])):
            order, rest = np.split(order, [len(order) - incomplete])
        else:
            rest = order[:0]
        size = 2 * _CELLS // ((width + 1) * (width + 2) + 16)
        for start in range(0, len(order), size):
            rows = order[start : start + size]
            yield _ByPattern(table.T.take(rows, axis=1), weights[rows], keys[rows])
        table, weights, gaps = table[rest], weights[rest], gaps[rest]
    absent = gaps.sum(axis=1)
    for count in np.flatnonzero(np.bincount(absent)):
        members = np.flatnonzero(absent == count)
        size = _CELLS // max(4 * width, count * count) + 1
        for start in range(0, len(members), size):
            yield _ByRow(table[members[start : start + size]], weights[members[start : start + size]])


def _responsibilities(logs: Floats, weights: Floats) -> tuple[float, Floats]:
    """The log-likelihood and each component's part of each weight, from logs that it overwrites."""
    top = logs.max(axis=0)
    logs -= top
    parts = np.exp(np.maximum(logs, -100, out=logs), out=logs)
    total = parts.sum(axis=0)
    parts *= weights / total
    return float(weights @ (top + np.log(total))), parts


@cache
def _pairs(width: int) -> tuple[Ints, Ints, Floats, Ints]:
    """Each pair of columns once, its factor in a log density, and each matrix entry's pair."""
    first, second = np.triu_indices(width)
    place = np.empty((width, width), np.int64)
    place[first, second] = place[second, first] = np.arange(len(first))
    return first, second, np.where(first == second, -0.5, -1.0), place


class _ByPattern:
    """Rows sorted by which columns they miss, and expanded into the products of z = (1, row).

    Within one pattern of gaps a log density is a quadratic form in z, and the completed row is linear in z.
    So each pattern takes two matrix products, and the rest of the work does not grow with the rows.
    """

    def __init__(self, columns: Floats, weights: Floats, keys: Ints) -> None:
        z = np.vstack((np.ones(len(weights)), columns))
        edges = np.flatnonzero(np.diff(keys, prepend=-1, append=-1))
        self.weights, self.spans = weights, [slice(*span) for span in pairwise(edges.tolist())]
        gaps = np.isnan(z[:, edges[:-1]].T)
        self.missing = gaps[:, None, :, None] & gaps[:, None, None, :]  # patterns x 1 x z x z
        z[np.isnan(z)] = 0.0
        self.terms, end = np.empty((len(z) * (len(z) + 1) // 2, len(weights))), 0
        for at in range(len(z)):
            np.multiply(z[at], z[at:], out=self.terms[end : end + len(z) - at])
            end += len(z) - at

    def moments(self, precisions: _Precisions) -> Moments:
        means, matrices, peaks = precisions
        count, width = means.shape
        first, second, factor, place = _pairs(width + 1)
        identity, centring = np.eye(width + 1), np.empty((count, width, width + 1))
        centring[:, :, 0], centring[:, :, 1:] = -means, identity[1:, 1:]
        forms = (centring.mT @ matrices @ centring)[None]  # z @ form @ z is the squared distance
        if incomplete := self.missing.any():
            inner = np.where(self.missing, forms, identity)
            conditional = np.linalg.inv(inner) * self.missing  # the covariance of what is missing
            completion = identity - conditional @ forms
            forms, peaks = forms @ completion, peaks - 0.5 * np.linalg.slogdet(inner)[1]
        coefficients = forms[..., first, second] * factor
        coefficients[..., 0] += peaks
        logs = np.empty((count, len(self.weights)))
        for rows, own in zip(self.spans, coefficients, strict=True):
            np.matmul(own, self.terms[:, rows], out=logs[:, rows])
        likelihood, parts = _responsibilities(logs, self.weights)
        sums = np.array([parts[:, rows] @ self.terms[:, rows].T for rows in self.spans])[..., place]
        if incomplete:
            sums = completion @ sums @ completion.mT + sums[..., :1, :1] * conditional
        total = sums.sum(axis=0)
        return Moments(likelihood, total[:, 0, 0], total[:, 0, 1:], total[:, 1:, 1:])


class _ByRow:
    """Rows that each miss the same number of columns. Each component completes them by its own regression."""

    def __init__(self, table: Floats, weights: Floats) -> None:
        gaps = np.isnan(table)
        self.table, self.seen, self.weights = np.where(gaps, 0.0, table), 1.0 - gaps, weights
        self.cells = np.flatnonzero(gaps).reshape(len(table), -1)
        packed = np.ascontiguousarray(np.packbits(gaps, axis=1))
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        _, examples, self.pattern = np.unique(keys, return_index=True, return_inverse=True)
        absent = self.cells[examples] % table.shape[1]
        self.entries = absent[:, :, None] * table.shape[1] + absent[:, None, :]  # of each pattern's submatrix

    def moments(self, precisions: _Precisions) -> Moments:
        means, matrices, peaks = precisions
        count, width = means.shape
        inner = matrices.reshape(count, -1)[:, self.entries]
        conditionals = np.linalg.inv(inner)  # the covariance of what is missing, given the rest
        offsets = (self.table - means[:, None]) * self.seen
        gradients = offsets @ matrices
        at_gaps = gradients.reshape(count, -1)[:, self.cells]
        shifts = np.einsum("knij,knj->kni", conditionals[:, self.pattern], at_gaps)
        distances = np.einsum("knd,knd->kn", offsets, gradients) - np.einsum("kni,kni->kn", shifts, at_gaps)
        logs = (peaks[:, None] - 0.5 * np.linalg.slogdet(inner)[1])[:, self.pattern] - 0.5 * distances
        likelihood, parts = _responsibilities(logs, self.weights)
        offsets.reshape(count, -1)[:, self.cells] = -shifts
        completed = np.add(offsets, means[:, None], out=offsets)
        products = (completed * parts[:, :, None]).transpose(0, 2, 1) @ completed
        for product, part, conditional in zip(products, parts, conditionals, strict=True):
            weighted = np.bincount(self.pattern, part)[:, None, None] * conditional
            product += np.bincount(self.entries.ravel(), weighted.ravel(), width**2).reshape(width, width)
        return Moments(likelihood, parts.sum(axis=1), (parts[:, None] @ completed)[:, 0], products)


Block = _ByPattern | _ByRow


class CovariancePrior(NamedTuple):
    """What a covariance may be, and what it is drawn toward."""

    floor: Floats  # added to each column's variance
    target: Floats  # a covariance that counts as `strength` trials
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

    def preferably_complete(self) -> "Rows":
        """The rows with no gap, if they are enough to search on: they take a tenth of the time."""
        if not np.isnan(self.table.min()):
            return self
        complete = np.flatnonzero(~np.isnan(self.table).any(axis=1))
        if len(complete) < max(_LEAST_COMPLETE * self.table.shape[1], len(self.weights) / 4):
            return self
        return Rows(self.table[complete], self.weights[complete])

    def resampled(self, size: int, rng: np.random.Generator) -> "Rows":
        """`size` equally weighted rows, drawn at random by weight, so that seeds differ in them too."""
        if len(self.weights) <= size:
            return self
        running = np.cumsum(self.weights)
        spots = (np.arange(size) + rng.random(size)) * (running[-1] / size)
        rows = np.minimum(running.searchsorted(spots), len(running) - 1)
        return Rows(self.table[rows], np.full(size, running[-1] / size))


def single_component(parts: Iterable[Rows], prior: CovariancePrior) -> Mixture | None:
    """One component in closed form, or None if there are gaps."""
    width = len(prior.floor)
    count, sums, products = np.zeros(1), np.zeros((1, width)), np.zeros((1, width, width))
    for table, weights in parts:
        count += weights.sum()
        sums += weights @ table
        if np.isnan(sums).any():
            return None
        products += (table.T * weights) @ table
    return maximise(Moments(0.0, count, sums, products), prior)


def fit_components(
    rows: Rows, blocks: list[Block], prior: CovariancePrior, count: int, rng: np.random.Generator
) -> tuple[Mixture, float]:
    """Start with spare components and merge them down, as EM cannot move one to a cluster that has none."""
    spare = min(count, _MOST_SPARE) if count > 2 else 0
    mixture = _seeded(rows, prior, count + spare, rng)
    for _ in range(_SETTLING_STEPS if spare else 0):
        mixture = maximise(expect(mixture, blocks), prior)
    while len(mixture.shares) > count:
        mixture = _merged(mixture)
    return run_em(mixture, blocks, prior)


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


def run_em(mixture: Mixture, blocks: list[Block], prior: CovariancePrior) -> tuple[Mixture, float]:
    """The local optimum, and its mean log-likelihood."""
    last = -math.inf
    for _ in range(_MOST_STEPS):
        moments = expect(mixture, blocks)
        mixture, likelihood = maximise(moments, prior), moments.likelihood / moments.counts.sum()
        if abs(likelihood - last) < _TOLERANCE * max(1, len(prior.floor) / 4):
            break
        last = likelihood
    return mixture, likelihood


def maximise(moments: Moments, prior: CovariancePrior) -> Mixture:
    """The M step. Components with no weight left are dropped."""
    _, counts, sums, products = moments
    if not (alive := counts > 1e-9 * counts.sum()).all():
        counts, sums, products = counts[alive], sums[alive], products[alive]
    means = sums / counts[:, None]
    scatter = products - sums[:, :, None] * means[:, None, :]
    volume_share = len(counts) ** (2 / len(prior.floor))  # several components each fill a part of the class
    target = prior.target * (prior.strength / volume_share)
    covariances = (scatter + target) / (counts + prior.strength)[:, None, None] + np.diag(prior.floor)
    if prior.rank is not None:
        noise, factors = factorised(covariances, prior.rank)
        covariances = noise[:, None] * np.eye(len(prior.floor)) + factors.mT @ factors
    return Mixture(counts / counts.sum(), means, covariances)


def factorised(covariance: Floats, rank: int) -> tuple[Floats, Floats]:
    """Noise and factors with the same variances and the leading correlations (Tipping and Bishop, 1999).

    It takes one covariance or a stack of them.
    """
    variances = covariance.diagonal(axis1=-2, axis2=-1)
    rank = min(rank, variances.shape[-1] - 1)
    if not rank:
        return variances.copy(), covariance[..., :0, :]
    deviations = np.sqrt(variances)[..., None, :]
    correlations = covariance / (deviations.mT * deviations)
    if rank == 1 and covariance.ndim == 2 and len(covariance) > _MOST_DECOMPOSED:
        values, vectors = _leading(correlations)
    else:
        values, vectors = np.linalg.eigh(correlations)
    residual = np.maximum(values[..., :-rank].mean(axis=-1, keepdims=True), 1e-6)
    factors = vectors[..., -rank:].mT * np.sqrt(np.maximum(values[..., -rank:] - residual, 0))[..., None]
    return variances * np.maximum(1 - (factors**2).sum(axis=-2), 1e-6), factors * deviations


def _leading(correlations: Floats) -> tuple[Floats, Floats]:
    """The mean of the lesser eigenvalues and the greatest one, and its vector, by power iteration."""
    vector = correlations[np.abs(correlations).sum(axis=1).argmax()]
    for _ in range(_POWER_STEPS):
        vector = correlations @ (vector / np.linalg.norm(vector))
    value = np.linalg.norm(vector)
    return np.array([(len(vector) - value) / (len(vector) - 1), value]), (vector / value)[:, None]


def _seeded(rows: Rows, prior: CovariancePrior, count: int, rng: np.random.Generator) -> Mixture:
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
    return maximise(Moments(0.0, parts.sum(axis=1), parts @ table, products), prior)
