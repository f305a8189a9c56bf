"""The curves that the page's slider moves along. Each stop is worked out here; the script only shows it."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypedDict

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.base.words import percent
from scorefuse.metrics.curve import NEVER
from scorefuse.metrics.evaluation import Evaluation
from scorefuse.model.forms.base import Term, comparison, quoted
from scorefuse.plot.points import Sweep, round_points
from scorefuse.policy.decision import Policy
from scorefuse.report.gallery import Gallery
from scorefuse.trials.table import Trials

_STOPS = 50  # per class
_LONGEST_RULE, _LONGEST_FORMULA, _LONGEST_NAME = 1000, 120, 80


class Stop(TypedDict):
    rule: str
    tpr: str
    fpr: str
    cost: str
    values: dict[str, float | None]  # the rates in percent and the threshold, for what a reader types
    det: list[float]  # the place in each picture
    roc: list[float]


class Track(TypedDict):
    name: str
    note: str  # on which trials the figures were measured
    start: int
    stops: list[Stop]  # from accepting every trial to accepting none


def tracks(gallery: Gallery) -> list[Track]:
    """The model's own curve if it has one, then each detector's."""
    run, found = gallery.run, list[Track]()
    if swept := gallery.sweep:
        priced = _priced(swept.evaluation, swept.trials, swept.trials.scores[:, 0])
        stops, start = _stops(
            gallery, swept.evaluation, priced, swept.threshold, partial(_variant, swept), not swept.of_rule
        )
        assert run.outcome
        rates, cost = run.outcome.rates, run.outcome.cost
        tpr, fpr = (percent(each, brief=True) for each in (rates.tpr, rates.fpr))
        [det], [roc] = (
            gallery.det.places([rates.fpr], [rates.fnr]),
            gallery.roc.places([rates.fpr], [rates.tpr]),
        )
        own = stops[start]["values"] | {"tpr": 100 * rates.tpr, "fpr": 100 * rates.fpr}
        stops[start].update(
            {"tpr": tpr, "fpr": fpr, "cost": _cost(cost), "values": own, "det": det, "roc": roc}
        )
        found.append(Track(name="the fused model", note=_fused_note(gallery), start=start, stops=stops))
    for name in gallery.systems.ranked:
        alone, costs = run.detectors[name], run.costs
        priced = _priced(alone, run.trials, run.trials.scores[:, run.trials.position(name)])
        cheapest = priced.best_point(1 - costs.effective_prior).threshold * (-1 if alone.lower else 1)
        given = None if run.threshold is None else run.threshold * (-1 if alone.lower else 1)
        stops, start = _stops(
            gallery,
            alone,
            priced,
            cheapest if given is None else given,
            partial(_cut, run.policy, Term(quoted(name[:_LONGEST_NAME]), alone.lower)),
        )
        note = (
            f"Counted on the {alone.positives + alone.negatives:,.0f} trials that this detector scored. "
        ) + (
            "It starts at the cheapest threshold for these very trials, which flatters it." * (given is None)
        )
        found.append(Track(name=f"{name[:_LONGEST_NAME]} alone", note=note, start=start, stops=stops))
    return found


def _priced(evaluation: Evaluation, trials: Trials, scores: Floats) -> Evaluation:
    """The evaluation in which a positive weighs its amount over the mean, as it does in the cost."""
    costs = evaluation.costs
    if not costs.mean_amount:
        return evaluation
    stakes = np.where(trials.labels, trials.amounts(costs.mean_amount) / costs.mean_amount, 1.0)
    weighted = replace(trials, weights=trials.row_weights * stakes)
    return Evaluation.of(weighted, scores, costs, lower=evaluation.lower)


def _cost(cost: float) -> str:
    return f"{cost:.3g}" if cost < 100 else f"{cost:.0f}"


def _cut(policy: Policy, term: Term, threshold: float) -> str:
    return f"{policy.word('accept')} when {comparison(term, threshold)}"


def _variant(swept: Sweep, threshold: float) -> str:
    """The model at this threshold in words. A long formula would only hide the one number that moves."""
    words = str(model := swept.model_at(threshold))
    if swept.of_rule:
        return words if len(words) <= _LONGEST_RULE else f"{words[:_LONGEST_RULE]}…"
    return words if len(words) <= _LONGEST_FORMULA else _cut(model.policy, Term("the fused score"), threshold)


def _fused_note(gallery: Gallery) -> str:
    swept, outcome = gallery.sweep, gallery.run.outcome
    assert swept and outcome
    note = f"Counted on {outcome.unseen.source}."
    if gallery.sweep_is_training:
        note = "Training figures: the final rule on the trials that it was fitted on, so they flatter it."
    elif outcome.out_of_fold:
        note += " Each fold's own threshold moves as far as the one shown."
    if outcome.out_of_fold:
        note += " The starting point has the saved model's own figures."
    return (
        note + " The rule's thresholds move together; a refit for another cost may do better." * swept.of_rule
    )


def _stops(
    gallery: Gallery,
    evaluation: Evaluation,
    priced: Evaluation,
    start: float,
    worded: Callable[[float], str],
    typed: bool = True,
) -> tuple[list[Stop], int]:
    """The stops, and which of them has the threshold `start`. `typed`: whether a threshold is one number."""
    points, stakes = round_points(evaluation.curve, _STOPS, start), priced.priced or priced.curve
    places = gallery.det.places(points.fpr, points.fnr), gallery.roc.places(points.fpr, points.tpr)
    stops, sign = [], -1 if evaluation.lower else 1
    for threshold, fpr, fnr, det, roc in zip(*(each.tolist() for each in points), *places, strict=True):
        rule = (
            worded(threshold)
            if abs(threshold) < NEVER
            else f"{gallery.run.policy.word('accept' if threshold < 0 else 'reject')} every trial"
        )
        at = stakes.rates_at(threshold)
        fp, fn = (0, stakes.positives.total) if threshold == math.inf else (at.fpr, at.fn)
        cost = evaluation.costs.of(fp, fn / evaluation.positives)
        stops.append(
            Stop(
                rule=rule,
                tpr=percent(1 - fnr, brief=True),
                fpr=percent(fpr, brief=True),
                cost=_cost(cost),
                values={
                    "tpr": round(100 * (1 - fnr), 9),
                    "fpr": round(100 * fpr, 9),
                    "threshold": sign * threshold if typed and abs(threshold) < NEVER else None,
                },
                det=det,
                roc=roc,
            )
        )
    return stops, int(points.thresholds.searchsorted(start))
