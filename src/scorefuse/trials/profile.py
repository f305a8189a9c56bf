"""The reference profile: how each detector scored in fitting.

Each detector's range is cut into bins at its classes' quantiles, and each class is counted in them.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from scorefuse.base.arrays import Bools, Floats, Ints, take_rows
from scorefuse.trials.table import SideRoles, Trials

_PER_CLASS = 2_000  # sampled trials: a bin's share is then known to about 0.01, in well under a millisecond
PER_PART = 20_000  # sampled rows of each part of a batch, which shows a share of 1% clearly
LEVELS = np.linspace(0, 1, 9)  # of each class's quantiles; finer bins would be noise in a small table
_MOST_KINDS = 4  # more kinds of negative are pooled, as each adds its own edges
_MOST_EDGES = 255  # a byte counts them, and a fit makes at most 48
_AT_ONCE = 1 << 18  # comparisons, whose answers then stay in the cache
_MOST_CORRELATED = 48  # detectors; the pairs of more would outgrow the rest of the model's file
_HUGE = 1e150  # edges stay within this, so they are finite and can be subtracted
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread evenly, and follow no period in the rows


@dataclass(frozen=True)
class Histogram:
    """One detector's scores. A score's bin is the number of `edges` at or below it; gaps have the last.

    `edges[1]` is the least score seen and `edges[-2]` is just above the greatest. The outermost edges lie
    half that range further out.
    """

    detector: str
    edges: tuple[float, ...]
    counts: tuple[tuple[int, ...], ...]  # classes x bins
    clustering: tuple[tuple[float, float], ...] = ()  # each class's within a subject: of scores, and of gaps

    def __post_init__(self) -> None:
        if not 4 <= len(self.edges) <= _MOST_EDGES or list(self.edges) != sorted(self.edges):
            raise ValueError(f"a histogram needs 4 to {_MOST_EDGES} edges, in ascending order")
        if not self.counts or any(
            len(row) != len(self.edges) + 2 or min(row) < 0 or not 0 < sum(row) < 2**53 for row in self.counts
        ):
            raise ValueError("a histogram needs each class's count in every bin")
        if len(self.clustering) not in (0, len(self.counts)):
            raise ValueError("a histogram needs the clustering of each class, or of none")

    @property
    def scored(self) -> Floats:
        """How many trials of each class had a score."""
        return np.array([sum(row[:-1]) for row in self.counts], dtype=np.float64)

    @property
    def shares(self) -> Floats:
        """Of those trials, in each bin: classes x bins, without the bin of gaps."""
        shares: Floats = np.array(self.counts)[:, :-1] / self.scored.clip(1)[:, None]
        return shares

    def __str__(self) -> str:
        return f"in fitting it ran from {self.edges[1]:.4g} to {self.edges[-3]:.4g}"


def bins(scores: Floats, edges: Floats) -> Ints:
    """Each score's bin, for one detector or for a row of each, whose `edges` are then padded with NaN.

    An infinite score is beyond those seen, but no sign of another scale.
    """
    scores, passed = np.ascontiguousarray(scores), np.zeros(scores.shape, np.uint8)
    step = _AT_ONCE // max(scores.size, 1) + 1
    for start in range(0, edges.shape[-1], step):  # edges are so few that this beats a binary search
        reached = scores[..., None, :] >= edges[..., start : start + step, None]
        passed += reached.view(np.uint8).sum(axis=-2, dtype=np.uint8)
    if not np.isfinite(scores).all():
        count = np.count_nonzero(edges == edges, axis=-1, keepdims=True)
        odd = [np.isnan(scores), scores == np.inf, scores == -np.inf]
        passed = np.select(odd, [count + 1, count - 1, 1], passed)
    return passed.astype(np.int64)


def grades(found: Ints, edges: int | Ints) -> Floats:
    """A number from 0 to 1 for each bin of so many `edges`, which rises with the score. A gap is midway."""
    return np.where(found > edges, 0.5, found / edges)


def subject_counts(weights: Floats, groups: Ints) -> tuple[float, float]:
    """Kish's effective number of subjects, and their number if all were as large as the largest."""
    shares = [
        np.bincount(np.unique(each, return_inverse=True)[1], weights / weights.sum()) for each in groups.T
    ]
    return min(float(1 / (each @ each)) for each in shares), min(float(1 / each.max()) for each in shares)


@dataclass(frozen=True)
class Subjects:
    """How the trials fell among subjects."""

    counts: tuple[tuple[float, float], ...]  # each class's `subject_counts`
    trials_each: float
    clustering: float  # of the class within a subject

    @classmethod
    def of(cls, trials: Trials, groups: Ints, classes: list[Ints]) -> Self:
        weights, every = trials.row_weights, np.sort(np.concatenate(classes))
        samples = [rows[evenly(len(rows), PER_PART)] for rows in (*classes, every)]
        *counts, (total, _) = (subject_counts(weights[rows], groups[rows]) for rows in samples)
        alike = within_subjects(trials.labels[None, samples[-1]], groups[samples[-1]])
        return cls(tuple(counts), float(max(len(every), weights.sum()) / total), float(alike[0]))


@dataclass(frozen=True, repr=False)
class Profile:
    """A summary of the trials that a model was fitted on, before any detector is negated.

    The classes are the positives, then the negatives or each of their kinds.
    """

    shares: tuple[float, ...]  # of each class in the table, by weight
    histograms: tuple[Histogram, ...]  # of the detectors that had a finite score
    correlations: tuple[tuple[float, ...], ...] = ()  # classes x pairs (`np.triu_indices`), of `grades`
    sizes: tuple[float, ...] = ()  # the independent trials that each class is worth, if they had no subjects
    subjects: Subjects | None = None
    amounts: tuple[Histogram, ...] = ()  # of the column of amounts, if there is one

    def __post_init__(self) -> None:
        if any(len(each.counts) != len(self.shares) for each in self.histograms):
            raise ValueError("each histogram needs a row for each class")
        sizes = (self.sizes or self.shares, self.subjects.counts if self.subjects else self.shares)
        if any(len(each) != len(self.shares) for each in sizes):
            raise ValueError("a profile needs the size of each class")

    @classmethod
    def of(cls, trials: Trials) -> Self:
        """Summarise a sample of each class."""
        classes, weights = _classes(trials), trials.weights
        totals = np.array([len(rows) if weights is None else weights[rows].sum() for rows in classes])
        drawn, groups = [_drawn(rows, weights) for rows in classes], _groups(trials)
        samples = [np.ascontiguousarray(take_rows(trials.scores, rows).T) for rows in drawn]
        quantiles = np.hstack([_quantiles(sample) for sample in samples]).tolist()
        edges = {at: own for at, each in enumerate(quantiles) if (own := _edges(each))}
        histograms, correlations = [], []
        if edges:
            sizes = np.array([[len(each)] for each in edges.values()])
            most = int(sizes.max())
            padded = np.array([each + (math.nan,) * (most - len(each)) for each in edges.values()])
            samples = samples if len(edges) == len(quantiles) else [each[list(edges)] for each in samples]
            binned = [bins(sample, padded) for sample in samples]
            counts = [_bin_counts(each, most + 2) for each in binned]
            for row, (at, own) in enumerate(edges.items()):
                alike = tuple(
                    _score_clustering(found[row], len(own), groups[rows])
                    for found, rows in zip(binned, drawn, strict=True)
                    if groups is not None
                )
                rows_of_counts = tuple(tuple(each[row][: len(own) + 2]) for each in counts)
                histograms.append(Histogram(trials.detectors[at], own, rows_of_counts, alike))
            if 1 < len(edges) <= _MOST_CORRELATED:
                correlations = [_correlations(grades(each, sizes)) for each in binned]
        amounts: tuple[Histogram, ...] = ()
        if name := trials.roles.amount:
            alone = replace(trials.with_scores(trials.amounts(math.nan), [name]), roles=SideRoles(), side={})
            amounts = cls.of(alone).histograms
        return cls(
            tuple((totals / totals.sum()).tolist()),
            tuple(histograms),
            tuple(correlations),
            tuple(round(_size(trials, rows), 1) for rows in classes),
            None if groups is None else Subjects.of(trials, groups, classes),
            amounts,
        )

    def __repr__(self) -> str:
        return f"<Profile of {len(self.histograms)} detectors in {len(self.shares)} classes>"


def _classes(trials: Trials) -> list[Ints]:
    """The rows of each class that has any weight."""
    kinds = trials.kinds
    members = [trials.labels, ~trials.labels]
    if kinds is not None and 1 < len(kinds.levels) <= _MOST_KINDS:
        members[1:] = [kinds.codes == code for code in range(len(kinds.levels))]
    counted = True if trials.weights is None else trials.weights > 0
    return [rows for each in members if len(rows := np.flatnonzero(each & counted))]


def _groups(trials: Trials) -> Ints | None:
    """The subjects, or else times that repeat, as the rows of one day are often alike too."""
    if trials.groups is not None or trials.time is None:
        return trials.groups
    times, codes = np.unique(trials.time, return_inverse=True)
    return codes[:, None] if 2 * len(times) <= len(codes) else None


def evenly(count: int, most: int) -> Ints:
    """All of `count` positions, or one from each of `most` equal stretches."""
    return np.arange(count) if count <= most else (_marks(most) * count).astype(np.int64)


def _marks(count: int) -> Floats:
    steps = np.arange(count, dtype=np.float64)
    return (steps + np.modf(steps * _GOLDEN + 0.5)[0]) / count


def _drawn(rows: Ints, weights: Floats | None) -> Ints:
    """A systematic sample of `rows`, in proportion to their weights."""
    if weights is None or (own := weights[rows]).min() == own.max():
        return rows[evenly(len(rows), _PER_CLASS)]
    running = own.cumsum()
    count = int(min(max(len(rows), running[-1]), _PER_CLASS))  # a row may stand for many trials
    drawn: Ints = rows[running.searchsorted(_marks(count) * running[-1])]
    return drawn


def _quantiles(sample: Floats) -> Floats:
    """Of each detector's finite scores; NaN if it has none."""
    finite = np.abs(sample) < _HUGE
    ordered = np.sort(sample if finite.all() else np.where(finite, sample, np.nan), axis=1)
    positions = np.rint((finite.sum(axis=1, keepdims=True) - 1) * LEVELS).astype(np.int64)
    return np.asarray(ordered[np.arange(len(ordered))[:, None], positions])


def _edges(quantiles: list[float]) -> tuple[float, ...]:
    if not (inner := sorted({value for value in quantiles if value == value})):
        return ()
    least, greatest = inner[0], inner[-1]
    reach = (greatest - least) / 2 or _HUGE  # a constant has no scale to be off
    above = math.nextafter(greatest, math.inf)
    return least - reach, *inner, above, above + reach


def _bin_counts(found: Ints, size: int) -> list[list[int]]:
    """For each row of `found`, how often it holds each of `size` bins."""
    cells = found + size * np.arange(len(found))[:, None]
    counts: list[list[int]] = np.bincount(cells.ravel(), None, size * len(found)).reshape(-1, size).tolist()
    return counts


def _size(trials: Trials, rows: Ints) -> float:
    if trials.weights is None:
        return float(len(rows))
    weights = trials.weights[rows] / trials.weights[rows].max()
    return float(
        weights.sum() ** 2 / (weights**2 / (1 if trials.counts is None else trials.counts[rows])).sum()
    )


def _score_clustering(found: Ints, edges: int, groups: Ints) -> tuple[float, float]:
    """Subjects may differ in the level of their scores or in the spread, and the greater counts."""
    graded, gaps = grades(found, edges), found > edges
    level, spread, gap = within_subjects(
        np.array([graded, np.abs(graded - graded.mean()), gaps]), groups
    ).tolist()
    return max(level, spread), gap


def within_subjects(values: Floats | Bools, groups: Ints) -> Floats:
    """Each row of `values`: its correlation between two trials of one subject, summed over the id columns."""
    centred = values - values.mean(axis=1, keepdims=True)
    squares, total = np.square(centred).sum(axis=1), np.zeros(len(values))
    for column in groups.T:
        _, codes, sizes = np.unique(column, return_inverse=True, return_counts=True)
        if len(sizes) == 1:  # one subject shows nothing of how another differs
            return np.ones(len(values))
        products = np.array([np.square(np.bincount(codes, each)).sum() for each in centred]) - squares
        pairs, largest = max(sizes @ (sizes - 1), 1), sizes @ sizes / len(codes) ** 2
        total += (products * len(codes) / (pairs * squares.clip(1e-9)) / (1 - largest)).clip(0)
    return total.clip(0, 1).round(3)


def _correlations(graded: Floats) -> tuple[float, ...]:
    centred = graded - graded.mean(axis=1, keepdims=True)
    products = centred @ centred.T
    lengths = np.sqrt(products.diagonal()).clip(1e-9)
    table = (products / np.outer(lengths, lengths)).round(2).tolist()
    return tuple(value for at, row in enumerate(table, 1) for value in row[at:])
