"""The expectation step of a Gaussian mixture, on rows with or without gaps."""

from collections.abc import Iterable, Iterator
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from scorefuse.base.arrays import Floats, Ints

_CELLS = 1 << 18  # in the largest array of one block of rows
_MOST_EXPANDED = 24  # columns; with more, their products take longer to form than they save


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
    peaks = np.log(mixture.shares) - 0.5 * np.linalg.slogdet(mixture.covariances)[1]
    precisions = _Precisions(mixture.means, np.asarray(np.linalg.inv(mixture.covariances), np.float64), peaks)
    return reduce(_added, (block.moments(precisions) for block in blocks))


def _added(a: Moments, b: Moments) -> Moments:
    return Moments(a.likelihood + b.likelihood, a.counts + b.counts, a.sums + b.sums, a.products + b.products)


def in_blocks(table: Floats, weights: Floats) -> "Iterator[Block]":
    """Lay out standardised rows for `expect`."""
    width = table.shape[1]
    gaps = np.isnan(table)
    if width <= _MOST_EXPANDED:
        complete = ~gaps.any(axis=1) if gaps.any() else np.ones(len(table), np.bool_)
        rows, counts = (table, weights) if complete.all() else (table[complete], weights[complete])
        size = 2 * _CELLS // ((width + 1) * (width + 2) + 16)
        for start in range(0, len(rows), size):
            yield _Complete(rows[start : start + size], counts[start : start + size])
        table, weights, gaps = table[~complete], weights[~complete], gaps[~complete]
    absent = gaps.sum(axis=1)
    for count in np.unique(absent):
        members = np.flatnonzero(absent == count)
        size = _CELLS // max(4 * width, count * count) + 1
        for start in range(0, len(members), size):
            yield _Gappy(table[members[start : start + size]], weights[members[start : start + size]])


def _share_out(logs: Floats, weights: Floats) -> tuple[float, Floats]:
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


class _Complete:
    """Rows with no gaps. A log density is linear in their products, so each step is two matrix products."""

    def __init__(self, table: Floats, weights: Floats) -> None:
        width = table.shape[1]
        self.weights = weights
        self.terms = np.empty(((width + 1) * (width + 2) // 2, len(table)))
        self.terms[0], self.terms[1 : width + 1] = 1.0, table.T
        columns, end = self.terms[1 : width + 1], width + 1
        for at in range(width):
            np.multiply(columns[at], columns[at:], out=self.terms[end : end + width - at])
            end += width - at

    def moments(self, precisions: _Precisions) -> Moments:
        means, matrices, peaks = precisions
        width = means.shape[1]
        first, second, factor, place = _pairs(width)
        linear = (matrices @ means[:, :, None])[:, :, 0]
        constant = peaks - 0.5 * (linear * means).sum(axis=1)
        slopes = np.concatenate((constant[:, None], linear, matrices[:, first, second] * factor), axis=1)
        likelihood, parts = _share_out(slopes @ self.terms, self.weights)
        sums = parts @ self.terms.T
        return Moments(likelihood, sums[:, 0], sums[:, 1 : width + 1], sums[:, place + width + 1])


class _Gappy:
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
        doubts = np.linalg.inv(inner)  # the covariance of what is missing, given the rest
        offsets = (self.table - means[:, None]) * self.seen
        pulls = offsets @ matrices
        pulled = pulls.reshape(count, -1)[:, self.cells]
        guesses = np.einsum("knij,knj->kni", doubts[:, self.pattern], pulled)
        distances = np.einsum("knd,knd->kn", offsets, pulls) - np.einsum("kni,kni->kn", guesses, pulled)
        logs = (peaks[:, None] - 0.5 * np.linalg.slogdet(inner)[1])[:, self.pattern] - 0.5 * distances
        likelihood, parts = _share_out(logs, self.weights)
        offsets.reshape(count, -1)[:, self.cells] = -guesses
        completed = np.add(offsets, means[:, None], out=offsets)
        products = (completed * parts[:, :, None]).transpose(0, 2, 1) @ completed
        for product, part, doubt in zip(products, parts, doubts, strict=True):
            weighted = np.bincount(self.pattern, part)[:, None, None] * doubt
            product += np.bincount(self.entries.ravel(), weighted.ravel(), width**2).reshape(width, width)
        return Moments(likelihood, parts.sum(axis=1), (parts[:, None] @ completed)[:, 0], products)


Block = _Complete | _Gappy
