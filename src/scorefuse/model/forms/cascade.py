"""Detectors that run one after another until the score is clear."""

import math
from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from scorefuse.model import graph
from scorefuse.model.forms.base import Chain, Form, Index, Number, Precision, Term, apply_chain, comparison
from scorefuse.model.forms.linear import Linear
from scorefuse.model.graph import Condition, Value

MAX_STAGES = 100  # each scores all the detectors before it, so the graph grows with their square
_SETTLED = 100.0  # the margin of a trial that an anchored stage decides: beyond any useful likelihood ratio
_UNDER = 1e-3  # how far below the threshold its rejects are kept, which no runtime's rounding can cross


class Stage(BaseModel):
    """Runs one more detector, and scores all those run so far with `forms`.

    It stops at a score of `above` or more over the threshold, or more than `below` under it. None never
    stops. A stage whose own detector gave no score has learned nothing, and never stops.

    With `anchor`, the exits lie around that instead, so the same trials go on whatever the threshold.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
    column: Index
    forms: Chain
    above: Annotated[Number, Field(ge=0)] | None = None
    below: Annotated[Number, Field(ge=0)] | None = None
    anchor: Number | None = None

    def exits(self, low: float, high: float) -> tuple[float | None, float | None]:
        """The score from which it accepts and that under which it rejects, for thresholds in this range."""
        low, high = (low, high) if self.anchor is None else (self.anchor, self.anchor)
        return (
            None if self.above is None else high + self.above,
            None if self.below is None else low - self.below,
        )

    def answers(self, score: Value, low: float, high: float) -> tuple[Condition, Condition]:
        """Whether its score is past the exit that accepts, and past the one that rejects."""
        top, bottom = self.exits(low, high)
        return top is not None and score >= top, bottom is not None and score < bottom


class _Serial(Form):
    stages: Annotated[tuple[Stage, ...], Field(min_length=1, max_length=MAX_STAGES)]

    @property
    def order(self) -> list[int]:
        return [stage.column for stage in self.stages]

    def scores(self, columns: Sequence[Value]) -> list[Value]:
        """Each stage's score. Its forms see the detectors run so far, in running order."""
        run = [columns[column] for column in self.order]
        outputs = (apply_chain(stage.forms, run[: at + 1]) for at, stage in enumerate(self.stages))
        return [score for [score] in outputs]


class StagesMargin(_Serial):
    """The highest threshold at which `Stages` accepts, so that one score orders the whole family."""

    kind = "stages-margin"

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        *early, margin = self.scores(columns)
        for stage, score in reversed(list(zip(self.stages, early, strict=False))):
            margin = _held(stage, columns, score, margin)
        return [margin]


class GatedMargin(Form):
    """The margin of a family whose anchored stages change with the threshold. It is never saved.

    Each of `members` serves the thresholds from its own anchor to the next one's. No exit may fall from one
    member to the next, or a higher threshold could accept more.
    """

    members: tuple[StagesMargin, ...]
    anchors: tuple[float, ...]

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        [margin] = self.members[0].apply(columns)
        for member, anchor in zip(self.members[1:], self.anchors[1:], strict=True):
            [own] = member.apply(columns)
            margin = graph.where(own >= anchor, own, graph.minimum(margin, math.nextafter(anchor, -math.inf)))
        return [margin]


def _held(stage: Stage, columns: Sequence[Value], score: Value, later: Value) -> Value:
    """The margin of the later stages, kept as near to this one's `score` as its exits require."""
    if stage.anchor is None:
        held = later if stage.below is None else graph.minimum(later, score + stage.below)
        held = held if stage.above is None else graph.maximum(held, score - stage.above)
    else:
        accepts, rejects = stage.answers(score, stage.anchor, stage.anchor)
        held = graph.where(accepts, _SETTLED, graph.where(rejects, -_SETTLED, later))
    return graph.where(graph.present(columns[stage.column]), held, later)


class Stages(_Serial):
    """The score of the first stage that stops, or else of the last.

    With `review`, the lower of two thresholds, it stops only beyond both, and decides as its margin does.
    """

    kind = "stages"
    threshold: Number
    review: Number | None = None
    precision: Precision | None = None  # of the first detector, only to print its cut-offs

    @property
    def lowest(self) -> float:
        return self.threshold if self.review is None else self.review

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        *early, result = self.scores(columns)
        for stage, stops, score in reversed(list(zip(self.stages, self.stops(columns), early, strict=False))):
            going_on = result if self.review is None else _held(stage, columns, score, result)
            result = graph.where(stops, self._final(stage, score), going_on)
        return [result]

    def stops(self, columns: Sequence[Value]) -> list[Condition]:
        """Whether each stage before the last would stop."""
        return [
            graph.all_of(
                [
                    graph.present(columns[stage.column]),
                    graph.any_of(stage.answers(score, self.lowest, self.threshold)),
                ]
            )
            for stage, score in zip(self.stages[:-1], self.scores(columns), strict=False)
        ]

    def _final(self, stage: Stage, score: Value) -> Value:
        """The score of a trial that stops. If a threshold has passed an anchored exit, the exit prevails."""
        if stage.anchor is None:
            return score
        least, most = (min(max(each, -_SETTLED), _SETTLED) for each in (self.threshold, self.lowest - _UNDER))
        return graph.where(
            score >= stage.anchor, graph.clip(score, least, _SETTLED), graph.clip(score, -_SETTLED, most)
        )

    def describe(self, columns: Sequence[Term]) -> list[Term]:
        lines, graded = [], self.review is not None
        for at, stage in enumerate(self.stages):
            run, last = [columns[column] for column in self.order[: at + 1]], at == len(self.stages) - 1
            top, bottom = (self.threshold, None) if last else stage.exits(self.lowest, self.threshold)
            tests = [
                f"{'stop' if graded else answer} when "
                + _in_words(stage, run, cut, answer == "yes", self.precision)
                for answer, cut in (("yes", top), ("no", bottom))
                if cut is not None
            ]
            if last:
                tests = [] if graded else [*tests, "else no"]
            lines.append(f"\n  {at + 1}. run {run[-1].text}" + ": " * bool(tests) + "; ".join(tests))
        if graded:
            return [Term("the fusion of the detectors that have run:" + "".join(lines))]
        return [Term("the first of these stages to answer says yes:" + "".join(lines), condition=True)]


def _in_words(
    stage: Stage, run: list[Term], threshold: float, reaches: bool, precision: Precision | None
) -> str:
    """That a stage's score reaches `threshold`, or is under it; for one detector, in its own units."""
    terms: list[Term] | None = run
    ends_linear = isinstance(stage.forms[-1] if stage.forms else None, Linear)
    for form in stage.forms:
        if ends_linear and terms and len(terms) == 1 and isinstance(form, Linear) and form.weights[0]:
            [term], [weight] = terms, form.weights
            threshold = (threshold - form.bias) / abs(weight)
            terms = [term._replace(negated=term.negated != (weight < 0))]
        else:
            terms = terms and form.describe(terms)
    [term] = terms or [Term(f"the score of {', '.join(each.text for each in run)}")]
    signs = ("<=", ">") if term.negated else (">=", "<")
    if precision and [term.text] == [each.text for each in run] and math.isfinite(threshold):
        return comparison(term, precision.rounded_up(threshold), reaches)
    return f"{term.text} {signs[not reaches]} {(-threshold if term.negated else threshold) + 0.0:.6g}"
