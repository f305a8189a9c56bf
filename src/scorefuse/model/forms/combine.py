"""Forms that make one column of the columns that are present."""

import math
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from scorefuse.model import graph
from scorefuse.model.forms.base import Form, Number, Term, Vector
from scorefuse.model.graph import LARGEST, Value

_NO_WEIGHT = 1e-100  # stands for a total weight of 0, which could not divide


def share_present(weights: Sequence[float], columns: Sequence[Value]) -> Value:
    """The summed weight of the columns that are present, kept above 0 so that it can divide."""
    pairs = zip(weights, columns, strict=True)
    return graph.maximum(
        graph.total(graph.where(graph.present(x), w, 0.0) for w, x in pairs if w), _NO_WEIGHT
    )


def _signed(column: Term) -> str:
    return f"-{column.text}" if column.negated else column.text


class WeightedMean(Form):
    """The weighted mean of the finite columns that are present, or 0 if none is."""

    kind = "weighted-mean"
    weights: tuple[Annotated[Number, Field(ge=0)], ...]

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        total = graph.dot(self.weights, [graph.fill(x, 0.0) for x in columns])
        return [total / share_present(self.weights, columns)]

    def describe(self, columns: Sequence[Term]) -> list[Term] | None:
        if any(column.condition for column in columns):
            return None
        if len(set(self.weights)) == 1:
            return [Term(f"mean({', '.join(map(_signed, columns))})")]
        total = sum(self.weights)
        parts = (f"{w / total:.6g} * {_signed(x)}" for w, x in zip(self.weights, columns, strict=True) if w)
        return [Term(" + ".join(parts))]


class OrderStatistic(Form):
    """The least, greatest or middle one of the finite columns that are present, or 0 if none is."""

    kind = "order-statistic"
    name: Literal["min", "max", "median"]

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        filled = [graph.fill(x, -LARGEST if self.name == "max" else LARGEST) for x in columns]
        if self.name == "median":
            result = _median(filled, share_present([1.0] * len(columns), columns))
        else:
            result = graph.maximum(*filled) if self.name == "max" else graph.minimum(*filled)
        return [graph.where(graph.any_of(map(graph.present, columns)), result, 0.0)]

    def describe(self, columns: Sequence[Term]) -> list[Term] | None:
        if any(column.condition for column in columns):
            return None
        return [Term(f"{self.name}({', '.join(map(_signed, columns))})")]


def _median(values: list[Value], count: Value) -> Value:
    """The median of the lowest `count` values."""
    for i, j in _sorting_network(len(values)):
        values[i], values[j] = graph.minimum(values[i], values[j]), graph.maximum(values[i], values[j])
    lower = upper = values[0]
    for at in range(1, len(values) // 2 + 1):
        lower = graph.where(count >= 2.0 * at + 1, values[at], lower)
        upper = graph.where(count >= 2.0 * at, values[at], upper)
    return lower if lower is upper else (lower + upper) * 0.5


def _sorting_network(size: int) -> Iterator[tuple[int, int]]:
    """The pairs that Batcher's odd-even merge sort exchanges, whatever the values."""
    for level in range((size - 1).bit_length()):
        run = 1 << level
        for gap in (run >> halvings for halvings in range(level + 1)):
            for start in range(gap % run, size - gap, 2 * gap):
                for i in range(start, min(start + gap, size - gap)):
                    if i // (2 * run) == (i + gap) // (2 * run):
                        yield i, i + gap


class AgainstKinds(Form):
    """From a log-likelihood ratio against each kind of negative, the ratio against their mixture."""

    kind = "against-kinds"
    shares: tuple[Annotated[Number, Field(gt=0)], ...]

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        terms = [math.log(share) - llr for share, llr in zip(self.shares, columns, strict=True)]
        return [-graph.log_sum_exp(terms)]


Measure: TypeAlias = Literal["euclidean", "s1", "s2", "s3", "s4", "dempster-shafer"]


class Prototypes(Form):
    """Likeness to the positive prototype minus likeness to the negative one, over the columns present.

    Every measure but the Euclidean one takes a column p as the pair of memberships (p, 1 - p). Over the
    memberships a and the prototype's b, s1 is sum(min(a, b)) / sum(max(a, b)), s2 is 1 - mean|a - b|, s3 is
    1 - mean(max(min(a, 1 - b), min(1 - a, b))), and s4 is 1 - max|a - b| (Kuncheva et al., 2001).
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
