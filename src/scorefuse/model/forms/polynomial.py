"""The terms of Toh's reduced multivariate polynomial."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from scorefuse.model import graph
from scorefuse.model.forms.base import Form, Index
from scorefuse.model.graph import Value

MAX_ORDER = 10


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
