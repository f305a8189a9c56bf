"""Forms that bound, scale, fill and rearrange columns."""

from collections.abc import Sequence

from scorefuse.model import graph
from scorefuse.model.forms.base import Chain, Form, Index, Term, Vector, apply_chain
from scorefuse.model.graph import Value


class Clip(Form):
    """Keeps each column within bounds, which makes infinite scores safe for arithmetic."""

    kind = "clip"
    low: Vector
    high: Vector

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        return [graph.clip(*each) for each in zip(columns, self.low, self.high, strict=True)]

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
