"""Measures detectors, and a model, on a table that is too large to sort.

One pass counts the scores between bounds that the sample chose. Another fetches the few scores that could
still change an EER or a least cost, which makes those exact.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from scorefuse.base.arrays import Bools, Floats, Ints, row_blocks
from scorefuse.io.stream import Part, Stream
from scorefuse.metrics import score_counts
from scorefuse.metrics.calibration import softplus
from scorefuse.metrics.costs import Costs
from scorefuse.metrics.evaluation import Evaluation
from scorefuse.metrics.score_counts import Cells, Counts, StreamedEvaluation, cells_to_refine
from scorefuse.model.model import Model
from scorefuse.selection.figures import Evaluations
from scorefuse.training.outcomes import tally_decisions
from scorefuse.trials.table import Trials

POINTS = 1 << 16  # sampled scores that bound one column's cells
_ALL_POINTS = 1 << 20  # of all columns together
_FEW_POINTS = 1024  # for the ratios
MOST_FETCHED = 4_000_000  # scores in one pass, which take about 100 MB with their weights


@dataclass(frozen=True, eq=False)
class _Columns:
    """Gives each detector's oriented scores by its position, and after them the fused score and its llr."""

    lower: tuple[str, ...]
    model: Model | None
    prices: Floats | None  # how many times each kind of negative counts, where kinds have their own costs

    def scores(self, trials: Trials, column: int) -> Floats:
        if self.model is not None and column >= len(trials.detectors):
            return self.model.run(trials, ("llr" if column > len(trials.detectors) else "score",), n_jobs=1)[
                :, 0
            ]
        return (
            -trials.scores[:, column] if trials.detectors[column] in self.lower else trials.scores[:, column]
        )

    def classes(self, trials: Trials) -> list[tuple[Bools, Floats | None]]:
        """The rows and the weights of the positives, the negatives and perhaps the priced negatives."""
        counted = True if trials.weights is None else trials.weights > 0
        classes = [(trials.labels & counted, trials.weights), (~trials.labels & counted, trials.weights)]
        if self.prices is None or trials.kinds is None:
            return classes
        return [*classes, (classes[1][0], trials.row_weights * self.prices[trials.kinds.codes])]


class _Tally(NamedTuple):
    """What a pass counts of one column."""

    weights: Counts
    rows: Counts
    losses: Floats  # of the positives and the negatives, with the scores as log-likelihood ratios
    missing: float

    def plus(self, other: "_Tally") -> "_Tally":
        return _Tally(
            self.weights + other.weights,
            self.rows + other.rows,
            self.losses + other.losses,
            self.missing + other.missing,
        )


def evaluate_stream(
    stream: Stream, lower: tuple[str, ...], costs: Costs, model: Model | None, thresholds: Sequence[float]
) -> tuple[Evaluations, Floats]:
    """Each score's figures, with exact counts at `thresholds` too; and the model's `count_decisions`."""
    sample = stream.trials
    columns = _Columns(lower, model, _prices(sample, costs))
    width = len(sample.detectors) + (model is not None)
    marks = [
        costs.bayes_threshold,
        *thresholds,
        *(-each for each in thresholds),
        model.threshold if model else 0.0,
        0.0,  # where evidence starts to mislead
    ]
    points = min(POINTS, _ALL_POINTS // width)
    bounds = {at: _first_bounds(columns.scores(sample, at), sample, points, marks) for at in range(width)}
    if model is not None:  # the ratios need few cells, as no figure of theirs depends on order
        bounds[width] = _first_bounds(columns.scores(sample, width), sample, _FEW_POINTS, marks)
    tallies, decisions = _count(stream, columns, bounds)
    found = {
        at: Cells(bounds[at], *each[:2]) for at, each in tallies.items() if each.weights[:2].any(axis=1).all()
    }
    found |= _refined(stream, columns, {at: each for at, each in found.items() if at < width}, costs)

    def evaluation(at: int) -> StreamedEvaluation:
        is_lower = at < len(sample.detectors) and sample.detectors[at] in lower
        resampled = not stream.independent or columns.prices is not None  # weights are not counts
        trials = sample.with_scores(columns.scores(sample, at)) if resampled else None
        return StreamedEvaluation.of_cells(
            found[at], tallies[at].losses, costs, is_lower, tallies[at].missing, trials
        )

    detectors: dict[str, Evaluation] = {
        name: evaluation(at) for at, name in enumerate(sample.detectors) if at in found
    }
    fused, ratios = (evaluation(width - 1), evaluation(width)) if model else (None, None)
    return Evaluations(detectors, fused, ratios), decisions


def _prices(sample: Trials, costs: Costs) -> Floats | None:
    remixed = costs.remixed(sample)
    if remixed is sample or sample.kinds is None:
        return None
    priced, plain = (np.bincount(sample.kinds.codes + 1, each.row_weights)[1:] for each in (remixed, sample))
    return np.divide(priced, plain, out=np.ones(len(plain)), where=plain > 0)


def _first_bounds(scores: Floats, sample: Trials, points: int, marks: Sequence[float]) -> Floats:
    """Evenly spaced ranks of each class, so that a rare one is resolved as finely as a common one."""
    classes = [np.sort(scores[rows]) for rows in (sample.labels, ~sample.labels)]
    spaced = [each[:: math.ceil(2 * len(each) / points)] for each in classes if len(each)]
    return score_counts.around(np.concatenate([*spaced, marks]))


def _count(
    stream: Stream, columns: _Columns, bounds: Mapping[int, Floats]
) -> tuple[dict[int, _Tally], Floats]:
    totals = dict.fromkeys(bounds, _Tally(np.zeros(1), np.zeros(1, dtype=np.int64), np.zeros(2), 0.0))
    decisions = np.zeros(())
    for tallies, decided in stream.map("Counting", partial(_count_part, columns, bounds)):
        decisions = decisions + decided
        totals = {at: totals[at].plus(tally) for at, tally in tallies.items()}
    return totals, decisions


def _count_part(
    columns: _Columns, bounds: Mapping[int, Floats], part: Part
) -> tuple[dict[int, _Tally], Floats]:
    trials, decisions = part.trials, np.zeros(())
    classes = [(np.flatnonzero(rows), weights) for rows, weights in columns.classes(trials)]
    known: dict[int, Floats] = {}
    if columns.model is not None and (fused := len(trials.detectors)) in bounds:  # one run gives them all
        *scores, outcomes, usable = columns.model.run(
            trials, ("score", "llr", "outcome", "usable"), n_jobs=1
        ).T
        known, decisions = dict(enumerate(scores, fused)), tally_decisions(trials, outcomes, usable > 0)
    return {
        at: _tally(own, known[at] if at in known else columns.scores(trials, at), classes)
        for at, own in bounds.items()
    }, decisions


def _tally(bounds: Floats, scores: Floats, classes: Sequence[tuple[Ints, Floats | None]]) -> _Tally:
    counts, losses, missing = [], [], []
    for sign, (rows, weights) in zip((-1, 1, 1), classes, strict=False):
        values, own = scores.take(rows), None if weights is None else weights[rows]
        gaps = np.isnan(values)
        missing.append(float(np.count_nonzero(gaps) if own is None else own[gaps].sum()))
        if missing[-1]:
            values, own = values[~gaps], None if own is None else own[~gaps]
        losses.append(_summed_loss(sign, values, own))
        counts.append(score_counts.count(bounds, values, own))
    totals, held = np.array([each for each, _ in counts]), counts[0][1] + counts[1][1]
    return _Tally(
        score_counts.compact(totals), score_counts.compact(held), np.array(losses[:2]), sum(missing[:2])
    )


def _summed_loss(sign: int, llr: Floats, weights: Floats | None) -> float:
    total = 0.0
    for rows in row_blocks(len(llr)):
        loss = softplus(sign * llr[rows])
        total += float((loss if weights is None else loss * weights[rows]).sum())
    return total


def _refined(stream: Stream, columns: _Columns, found: dict[int, Cells], costs: Costs) -> dict[int, Cells]:
    """Open the cells that are in doubt. Those that hold too many scores are cut finer first."""
    found, most = dict(found), MOST_FETCHED // max(len(found), 1)
    unsettled = list(found)
    while unsettled := [at for at in unsettled if cells_to_refine(found[at], costs, margin=False).any()]:
        chosen = {at: cells_to_refine(found[at], costs, margin=True) for at in unsettled}
        if crowded := [at for at in unsettled if found[at].rows[chosen[at]].sum() > most]:
            chosen |= {at: cells_to_refine(found[at], costs, margin=False) for at in crowded}
        if crowded := [at for at in crowded if found[at].rows[chosen[at]].sum() > most]:
            bounds = {at: found[at].finer_bounds(chosen[at], POINTS) for at in crowded}
            found |= {
                at: Cells(bounds[at], *each[:2]) for at, each in _count(stream, columns, bounds)[0].items()
            }
            continue
        ranges = {at: found[at].ranges(chosen[at]) for at in unsettled}
        fetched = list(stream.map("Refining", partial(_fetch_part, columns, ranges)))
        for at in unsettled:
            scores, *weights = np.concatenate([each[at] for each in fetched], axis=1)
            found[at] = found[at].opened(chosen[at], scores, np.array(weights))
    return found


def _fetch_part(columns: _Columns, ranges: Mapping[int, Floats], part: Part) -> dict[int, Floats]:
    """For each column, the scores within its ranges, and under them their weight in each class."""
    fetched = {}
    for at in ranges:
        scores = columns.scores(part.trials, at)
        rows = score_counts.within(ranges[at], scores)
        near = part.trials.take(rows)
        weights = [members * (1.0 if each is None else each) for members, each in columns.classes(near)]
        fetched[at] = np.array([scores[rows], *weights])[:, near.row_weights > 0]
    return fetched
