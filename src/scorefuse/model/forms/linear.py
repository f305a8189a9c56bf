"""The weighted sum."""

from collections.abc import Sequence

from scorefuse.model import graph
from scorefuse.model.forms.base import Form, Number, Term, Vector
from scorefuse.model.graph import Value


class Linear(Form):
    """`weights . x + bias`, of columns that are finite and present."""

    kind = "linear"
    weights: Vector
    bias: Number = 0.0

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        return [graph.dot(self.weights, columns) + self.bias]

    def describe(self, columns: Sequence[Term]) -> list[Term] | None:
        if any(column.condition for column in columns):
            return None
        parts = [
            f"{-weight if column.negated else weight:.6g} * {column.text}"
            for weight, column in zip(self.weights, columns, strict=True)
            if weight
        ]
        if self.bias or not parts:
            parts.append(f"{self.bias:.6g}")
        return [Term(" ".join([parts[0], *(f"- {p[1:]}" if p[0] == "-" else f"+ {p}" for p in parts[1:])]))]
