"""Likeness to each class's typical scores: Kuncheva's decision templates."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from scorefuse.model import graph
from scorefuse.model.forms.base import Form, Vector
from scorefuse.model.forms.combine import share_present
from scorefuse.model.graph import Value

Measure: TypeAlias = Literal["euclidean", "s1", "s2", "s3", "s4", "dempster-shafer"]


class Prototypes(Form):
    """Likeness to the positive prototype minus likeness to the negative one, over the columns present.

    Every measure but the Euclidean one takes a column p as the pair of memberships (p, 1 - p).
    """

    kind = "prototypes"
    measure: Measure
    positive: Vector
    negative: Vector

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        if self.measure == "dempster-shafer":
            beliefs = (_belief(*each) for each in zip(columns, self.positive, self.negative, strict=True))
            return [_sum_present(list(beliefs))]
        return [self._likeness(columns, self.positive) - self._likeness(columns, self.negative)]

    def _likeness(self, columns: Sequence[Value], prototype: Vector) -> Value:
        pairs = list(zip(columns, prototype, strict=True))
        if self.measure == "euclidean":
            return -graph.sqrt(_sum_present([(x - t) * (x - t) for x, t in pairs]))
        count = share_present([1.0] * len(pairs), columns)
        if self.measure == "s3":  # both memberships give the same term
            terms = [_larger(graph.clip(x, 0.0, 1 - t), graph.clip(1.0 - x, 0.0, t)) for x, t in pairs]
            return 1.0 - _sum_present(terms) / count
        gaps = [graph.fill(graph.absolute(x - t), 0.0) for x, t in pairs]
        if self.measure == "s4":
            return 1.0 - graph.maximum(*gaps)
        gap = graph.total(gaps) / count
        # The lesser memberships of a pair add up to 1 - gap, and the greater ones to 1 + gap.
        return 1.0 - gap if self.measure == "s2" else (1.0 - gap) / (1.0 + gap)


def _sum_present(values: Sequence[Value]) -> Value:
    return graph.total(graph.fill(value, 0.0) for value in values)


def _larger(a: Value, b: Value) -> Value:
    return graph.where(a >= b, a, b)


def _belief(x: Value, positive: float, negative: float) -> Value:
    """The log of the ratio of the two beliefs, which comes to twice that of the two proximities."""
    far_positive, far_negative = (1.0 + 2.0 * (x - t) * (x - t) for t in (positive, negative))
    return 2.0 * graph.log(far_negative / far_positive)
