"""Forms that bound, scale, fill, map and rearrange columns."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Literal, Self

from pydantic import model_validator

from scorefuse.base.arrays import Floats
from scorefuse.model import graph
from scorefuse.model.forms.base import Chain, Form, Index, Matrix, Term, Vector, apply_chain
from scorefuse.model.graph import Value


class Clip(Form):
    """Keeps each column within bounds, which makes infinite scores safe for arithmetic."""

    kind = "clip"
    low: Vector
    high: Vector

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        return [graph.clip(*each) for each in zip(columns, self.low, self.high, strict=True)]

    def apply_to_table(self, table: Floats) -> Floats:
        return table.clip(self.low, self.high)

    def describe(self, columns: Sequence[Term]) -> list[Term]:
        return list(columns)


class Scale(Form):
    """`(x - centre) * factor` for each column."""

    kind = "scale"
    centre: Vector
    factor: Vector

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        return [
            (x - centre) * factor for x, centre, factor in zip(columns, self.centre, self.factor, strict=True)
        ]

    def apply_to_table(self, table: Floats) -> Floats:
        return (table - self.centre) * self.factor

    def describe(self, columns: Sequence[Term]) -> list[Term] | None:
        if any(self.centre) or not set(self.factor) <= {1, -1}:
            return None
        signs = zip(columns, self.factor, strict=True)
        return [term._replace(negated=term.negated != (sign < 0)) for term, sign in signs]


class Fill(Form):
    """Puts a value in place of each missing one."""

    kind = "fill"
    values: Vector

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        return [graph.fill(*each) for each in zip(columns, self.values, strict=True)]

    def describe(self, columns: Sequence[Term]) -> list[Term]:
        return list(columns)


class Select(Form):
    """Keeps the columns at these positions."""

    kind = "select"
    columns: tuple[Index, ...]

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        return [columns[position] for position in self.columns]

    def describe(self, columns: Sequence[Term]) -> list[Term]:
        return [columns[position] for position in self.columns]


class Branches(Form):
    """Runs several chains on the same columns and sets their outputs side by side."""

    kind = "branches"
    chains: tuple[Chain, ...]

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        return [output for chain in self.chains for output in apply_chain(chain, columns)]


_SMALLEST, _NEAR_ONE = 1e-300, 1 - 2.0**-53  # keep a log and a logit finite

_FUNCTIONS: dict[str, Callable[[Value], Value]] = {
    "absolute": graph.absolute,
    "missing": lambda x: graph.where(graph.missing(x), 1.0, 0.0),
    "sigmoid": graph.sigmoid,
    "log": lambda x: graph.log(graph.clip(x, _SMALLEST, graph.LARGEST)),
    "logit": lambda x: graph.log((p := graph.clip(x, _SMALLEST, _NEAR_ONE)) / (1.0 - p)),
}


class Function(Form):
    """One function of every column. Arguments outside its domain count as the nearest inside."""

    kind = "function"
    name: Literal["absolute", "missing", "sigmoid", "log", "logit"]

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        return [_FUNCTIONS[self.name](x) for x in columns]


class Piecewise(Form):
    """For each column, straight lines through (knot, value) pairs, and level beyond the ends."""

    kind = "piecewise"
    knots: Matrix
    values: Matrix

    @model_validator(mode="after")
    def _ascending(self) -> Self:
        if not all(knots and all(a < b for a, b in pairwise(knots)) for knots in self.knots):
            raise ValueError("each column needs knots in ascending order")
        return self

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        return [_interpolate(*each) for each in zip(columns, self.knots, self.values, strict=True)]


def _interpolate(x: Value, knots: Sequence[float], values: Sequence[float]) -> Value:
    x = graph.clip(x, knots[0], knots[-1])
    slopes = [(y1 - y0) / (x1 - x0) for (x0, y0), (x1, y1) in pairwise(zip(knots, values, strict=True))]
    piece = graph.locate(x, knots[1:])
    return graph.take(piece, values) + (x - graph.take(piece, knots)) * graph.take(piece, [*slopes, 0.0])


class EachColumn(Form):
    """Runs each finite column through a chain of its own."""

    kind = "each-column"
    chains: tuple[Chain, ...]

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        outputs = []
        for x, chain in zip(columns, self.chains, strict=True):
            [output] = apply_chain(chain, [graph.fill(x, 0.0)])
            outputs.append(output + 0.0 * x)  # the product is missing where x is
        return outputs
