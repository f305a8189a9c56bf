"""The weighted sum, and the terms of Toh's reduced polynomial for it to weigh."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from scorefuse.model import graph
from scorefuse.model.forms.base import Form, Index, Number, Term, Vector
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
            f"{-weight if column.negated else weight:.6g} * "
            + (f"({column.text})" if " * " in column.text and column.text[0] not in '["' else column.text)
            for weight, column in zip(self.weights, columns, strict=True)
            if weight
        ]
        if self.bias or not parts:
            parts.append(f"{self.bias:.6g}")
        return [Term(" ".join([parts[0], *(f"- {p[1:]}" if p[0] == "-" else f"+ {p}" for p in parts[1:])]))]


MAX_ORDER = 10  # higher powers only overfit, and could overflow


class PolynomialTerms(Form):
    """With m the mean of the columns: `x**k` and `m**k` for k up to the order, and `x * m**k` below it."""

    kind = "polynomial-terms"
    order: Annotated[Index, Field(ge=1, le=MAX_ORDER)]

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        mean = graph.total(columns) / len(columns)
        powers = [*columns, mean]
        terms = list(powers)
        for _ in range(self.order - 1):
            terms += [x * powers[-1] for x in columns]
            powers = [power * x for power, x in zip(powers, [*columns, mean], strict=True)]
            terms += powers
        return terms
