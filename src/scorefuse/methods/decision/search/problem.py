"""The rule search as an optimisation problem: sorted scores, each row's effect on the rates, solutions."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorefuse.base.arrays import Bools, Floats, Ints, dense
from scorefuse.base.threads import thread_map
from scorefuse.methods.method import Task
from scorefuse.trials.splits import importance_sample
from scorefuse.trials.table import Trials

FNR, FPR = 0, 1  # the first two rates; FPRs of single kinds of negative follow
LOWEST = -sys.float_info.max  # thresholds are raised to this, so that a score of -inf never votes yes
UNIT = 2.0**-58  # kernels add gains as whole numbers of it: moves undo exactly, and ties are ties
ROUNDING = 1e-10  # a rate this far over its limit meets it
PENALTY = 1e4  # the price of exceeding a limit, per unit of rate: far more than any objective can gain
# Prices of FPR in units of FNR to try when a limit leaves the costs open. Of equals, the first wins.
PRICES = np.exp(sorted(np.arange(-10, 11) * 0.75, key=abs))
THREADED_ROWS = 20_000  # below this, starting threads costs more than they save
_DECIMALS, _NOISE = 8, 2.0**-46  # what arithmetic leaves on a decimal, relative to it
_GLANCE = 200  # rows that show whether a detector has such noise
SAMPLE_ROWS = 1000  # of the smallest sample: a descent on fewer is no quicker
SAMPLE_GROWTH = 16  # from one sample to the next, so that all samples together cost little beside the table


class Ranking(NamedTuple):
    """A cut is a position in a detector's order: the rows from there on vote yes."""

    order: NDArray[np.uint32]  # detectors x rows, lowest score first
    values: Floats  # detectors x (rows + 2): the sorted scores, between -inf and inf
    cuttable: Bools  # detectors x (rows + 1): whether a cut lies between unequal scores

    def cuts(self, thresholds: Floats) -> Ints:
        """The cuts of thresholds, which hold one detector per entry of their last axis."""
        finite = np.maximum(thresholds, LOWEST)
        cuts = np.empty(thresholds.shape, dtype=np.int64)
        for detector, values in enumerate(self.values):
            cuts[..., detector] = values.searchsorted(finite[..., detector]) - 1
        return cuts

    def thresholds(self, cuts: Ints) -> Floats:
        """The lowest score that votes yes at each cut, or inf."""
        return self.values[np.arange(len(self.values)), cuts + 1]

    def at_quantiles(self, quantiles: Floats) -> Floats:
        """Thresholds to start from. Each lies above the lowest score, however many rows tie on that.

        A vote that is always yes is a plateau, which no sweep leaves if it takes two such votes to gain.
        """
        rows = self.order.shape[1]
        least = np.minimum(self.cuttable[:, 1:].argmax(axis=1) + 1, rows - 1)
        return self.thresholds(np.maximum((quantiles * rows).astype(np.int64), least))

    def select(self, columns: list[int]) -> "Ranking":
        return Ranking(self.order[columns], self.values[columns], self.cuttable[columns])


def rank(scores: Floats, threads: int = 1) -> Ranking:
    """Sort each row of `scores`, which is detectors x rows and holds no NaN."""
    detectors, rows = scores.shape
    order = np.empty((detectors, rows), dtype=np.uint32)
    values = np.empty((detectors, rows + 2))
    values[:, 0], values[:, -1] = -np.inf, np.inf

    numbers, mask = np.arange(rows), (1 << rows.bit_length()) - 1

    def sort(detector: int) -> None:
        # Sorting whole numbers that carry their row in the lowest bits is three times faster than argsort.
        bits, found = scores[detector].view(np.int64), values[detector, 1:-1]
        keys = bits >> 63
        keys &= (1 << 63) - 1
        keys ^= bits
        keys &= ~mask
        keys |= numbers
        keys.sort()
        keys &= mask
        scores[detector].take(keys, out=found, mode="clip")
        if (found[1:] < found[:-1]).any():  # some scores differ only in those bits
            reordered = found.argsort(kind="stable")
            keys, found[:] = keys[reordered], found[reordered]
        order[detector] = keys

    thread_map(sort, range(detectors), threads if rows >= THREADED_ROWS else 1)
    return Ranking(order, values, values[:, :-1] < values[:, 1:])


def _snap_to_decimals(scores: Floats) -> None:
    """In a detector's row of decimals, make 0.1 + 0.2 equal 0.3, so that no threshold falls between them."""
    with np.errstate(over="ignore", invalid="ignore"):
        glance = scores[:, :: scores.shape[1] // _GLANCE + 1]
        noise = np.nan_to_num(np.abs(glance - glance.round(_DECIMALS)) / np.maximum(np.abs(glance), 1))
        for at in np.flatnonzero((noise < _NOISE).all(axis=1) & noise.any(axis=1)):
            rounded = scores[at].round(_DECIMALS)
            np.copyto(scores[at], rounded, where=np.isclose(rounded, scores[at], _NOISE, 0))


def in_units(gains: Floats) -> Ints:
    """Whole numbers in proportion to `gains`, whose sizes add up to at most 1 / UNIT."""
    size = np.abs(gains).sum()
    return (gains / (size or 1) / UNIT).astype(np.int64)


class Solution(NamedTuple):
    """A rule on some of a problem's detectors. A detector votes yes from its threshold up."""

    columns: tuple[int, ...]
    thresholds: Floats  # may be infinite
    # The answer to each vote pattern or, with one more entry than columns, to each number of yes votes.
    table: Bools

    @property
    def by_count(self) -> bool:
        """Whether the table answers each number of yes votes. For up to one detector, both are the same."""
        return len(self.table) != 1 << len(self.columns)

    @property
    def steps(self) -> Ints:
        """How far down the table each yes vote moves."""
        count = len(self.columns)
        return np.ones(count, dtype=np.int64) if self.by_count else 1 << np.arange(count - 1, -1, -1)

    def among(self, columns: Sequence[int]) -> "Solution":
        """The same rule for the problem from which these columns were selected."""
        return self._replace(columns=tuple(columns[at] for at in self.columns))

    @classmethod
    def constant(cls, answer: bool) -> "Solution":
        return cls((), np.empty(0), np.array([answer]))


@dataclass(frozen=True, eq=False)
class Problem:
    """Choose rows to accept so that `weights @ rates` is lowest and no rate is above its `most`.

    Each error rate is its `base` plus the `effects` of the accepted rows.
    """

    scores: Floats  # detectors x rows; a missing score is the infinity that votes as the task says
    effects: Floats  # rates x rows
    base: Floats
    weights: Floats
    most: Floats  # inf where a rate has no limit
    task: Task

    @classmethod
    def of(cls, trials: Trials, task: Task) -> "Problem":
        """The task's cost or, under a limit on just one of FNR and FPR, the other rate."""
        limits = task.requirement.limits if task.requirement else ()
        kinds = [limit for limit in limits if limit.kind is not None]
        classes = [trials.labels, ~trials.labels, *(_of_kind(trials, str(limit.kind)) for limit in kinds)]
        effects = np.array(classes, dtype=np.float64)
        if trials.weights is not None:
            effects *= trials.weights
        totals = effects.sum(axis=1)
        totals[FNR] *= -1
        effects /= np.where(totals == 0, 1, totals)[:, None]
        base, weights, most = np.zeros(len(classes)), np.zeros(len(classes)), np.full(len(classes), np.inf)
        base[FNR] = 1
        weights[:2] = task.costs.fnr_weight, task.costs.fpr_weight
        most[2:] = [limit.most for limit in kinds]
        for limit in limits:
            if limit.kind is None:
                most[FNR if limit.rate == "fnr" else FPR] = limit.most
        if np.isinf(most[:2]).sum() == 1:
            weights[:2] = np.isinf(most[:2])

        scores = np.array(trials.scores.T, order="C")
        _snap_to_decimals(scores)
        missing = np.isnan(scores)
        if missing.any():
            np.putmask(scores, missing, np.inf if task.on_missing == "accept" else -np.inf)
            unscored = missing.all(axis=0)  # the model answers for these, whatever the rule
            if task.on_missing == "accept":
                base += effects @ unscored
            effects *= ~unscored
        return cls(scores, effects, base, weights, most, task)

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(range(len(self.scores)))

    @property
    def rows(self) -> int:
        return int(self.scores.shape[1])

    @property
    def limited(self) -> bool:
        return bool(np.isfinite(self.most).any())

    @property
    def loss_scale(self) -> float:
        """What a loss of 1 at equal costs amounts to under these weights."""
        return float(np.sqrt(self.weights[:2].min() * self.weights[:2].mean()))

    @cached_property
    def gains(self) -> Floats:
        """What accepting each row takes off the objective."""
        return -self.weights @ self.effects

    @cached_property
    def unit_gains(self) -> Ints:
        return in_units(self.gains)

    @cached_property
    def unit_effects(self) -> Ints:
        return (self.effects / UNIT).astype(np.int64)

    @cached_property
    def noise(self) -> float:
        """How far chance moves the sum of all gains, as a share of their total size."""
        shares = self.unit_gains * UNIT
        return float(np.sqrt(shares @ shares))

    @cached_property
    def ranking(self) -> Ranking:
        return rank(self.scores, self.task.threads)

    @cached_property
    def sample(self) -> "Problem | None":
        """A smaller problem with nearly the same good rules, if this one is large."""
        if self.rows < 4 * SAMPLE_ROWS:
            return None
        size = self.rows // SAMPLE_GROWTH
        return self.hard_sample(SAMPLE_ROWS if size < 4 * SAMPLE_ROWS else size)

    def hard_sample(self, size: int) -> "Problem":
        """About `size` rows, mostly hard ones, weighted to stand for the rest."""
        from scorefuse.methods.decision.search.hardness import importance

        rows, chances = importance_sample(importance(self.scores, self.effects[:2]), size)
        return self.with_rows(self.scores.take(rows, 1), self.effects.take(rows, 1) / chances)

    def with_rows(self, scores: Floats, effects: Floats) -> "Problem":
        """The same goal on other rows. FNR counts those that are missed, whatever all of them add up to."""
        base = self.base.copy()
        base[FNR] += self.effects[FNR].sum() - effects[FNR].sum()
        return replace(self, scores=scores, effects=effects, base=base)

    def select(self, columns: Sequence[int]) -> "Problem":
        """Keep only these detectors. Their order and the rows' gains are not worked out again."""
        chosen = list(columns)
        if tuple(chosen) == self.columns:
            return self
        narrow = replace(self, scores=self.scores[chosen])
        if "ranking" in vars(self):
            vars(narrow)["ranking"] = self.ranking.select(chosen)
        vars(narrow).update(gains=self.gains, unit_gains=self.unit_gains, noise=self.noise)
        if vars(self).get("sample") and self.sample:
            vars(narrow)["sample"] = self.sample.select(chosen)
        return narrow

    def priced(self, weights: Floats) -> "Problem":
        """The same rows under another objective, and without limits."""
        other = replace(self, weights=weights, most=np.full(len(weights), np.inf))
        vars(other).update(ranking=self.ranking, sample=self.sample and self.sample.priced(weights))
        return other

    def patterns(self, solution: Solution) -> NDArray[np.uint16]:
        """Each row's position in the solution's table."""
        patterns = np.zeros(self.rows, dtype=np.uint16)
        steps = solution.steps.astype(np.uint16)
        thresholds = np.maximum(solution.thresholds, LOWEST)
        for column, threshold, step in zip(solution.columns, thresholds, steps, strict=True):
            patterns += (self.scores[column] >= threshold) * step
        return patterns

    def pattern_effects(self, solution: Solution) -> Floats:
        """Rates x entries of the solution's table: what accepting each entry adds to each rate."""
        patterns = self.patterns(solution)
        return np.array([np.bincount(patterns, effects, len(solution.table)) for effects in self.effects])

    def rates(self, solution: Solution) -> Floats:
        """FNR, FPR, and the FPR of each kind that has a limit."""
        return self.base + self.effects @ solution.table.take(self.patterns(solution))

    def excess(self, rates: Floats) -> Floats:
        """How far rates (along the last axis) are over their limits, in all."""
        return np.asarray(np.maximum(rates - self.most - ROUNDING, 0).sum(axis=-1))

    def loss(self, rates: Floats) -> Floats:
        """The objective of rates (along the last axis), raised steeply where they exceed a limit."""
        excess = self.excess(rates)
        return np.asarray(rates @ self.weights + self.weights.sum() * ((excess > 0) + PENALTY * excess))

    def loss_of(self, solution: Solution) -> float:
        return float(self.loss(self.rates(solution)))

    def with_best_table(self, thresholds: Floats, monotone: bool) -> Solution:
        """The rule with the lowest objective at these thresholds. Limits are not looked at."""
        from scorefuse.methods.decision.search.closure import best_table

        blank = Solution(self.columns, thresholds, np.zeros(1 << len(thresholds), dtype=np.bool_))
        sums = np.bincount(self.patterns(blank), self.gains, len(blank.table))
        return blank._replace(table=best_table(in_units(dense(sums, np.float64)), monotone))


def _of_kind(trials: Trials, kind: str) -> Bools:
    if trials.kinds is None:
        return ~trials.labels
    return np.asarray(trials.kinds.among([kind]) == 0)
