"""The sum of decision trees."""

from collections.abc import Sequence
from typing import Self

from pydantic import BaseModel, ConfigDict, model_validator

from scorefuse.model import graph
from scorefuse.model.forms.base import Form, Index, Number, Vector
from scorefuse.model.graph import Value


class Tree(BaseModel):
    """Nodes in pre-order, the `below` side first. A split sends `column >= threshold` to its other side."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
    columns: tuple[Index | None, ...]  # None at a leaf
    values: Vector  # a split's threshold, or a leaf's output

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if not len(self.values) == len(self.columns) == 2 * self.columns.count(None) - 1:
            raise ValueError("a tree needs one more leaf than splits, and a value for each")
        return self

    def output(self, columns: Sequence[Value]) -> Value:
        done: list[Value] = []
        for column, value in zip(reversed(self.columns), reversed(self.values), strict=True):
            if column is None:
                done.append(value)
            else:
                below, above = done.pop(), done.pop()
                done.append(graph.where(columns[column] >= value, above, below))
        return done[0]


class Trees(Form):
    """A constant plus the outputs of trees, on columns that are present."""

    kind = "trees"
    trees: tuple[Tree, ...]
    bias: Number = 0.0

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        return [graph.total(tree.output(columns) for tree in self.trees) + self.bias]
