"""A graph laid out as a list of steps, which is what engines and exporters take."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from scorefuse.model.graph import Node, Op, Value

Operand: TypeAlias = int | float  # an int is the position of an earlier step, a float is a constant
Formula: TypeAlias = Callable[[list[Value]], Sequence[Value]]


class Step(NamedTuple):
    op: Op
    args: tuple[Operand, ...]
    data: Any


@dataclass(frozen=True, eq=False)
class Program:
    """Steps in running order, each needed and none repeated. A constant condition is 1.0 or 0.0."""

    steps: tuple[Step, ...]
    outputs: tuple[Operand, ...]

    @classmethod
    def trace(cls, formula: Formula, width: int, gaps: bool = True) -> "Program":
        """Record `formula` on `width` scores. With `gaps=False` it is for trials that miss none: shorter."""
        results = formula([Node("score", data=column, gaps=gaps) for column in range(width)])
        steps: list[Step] = []
        known: dict[tuple[Any, ...], int] = {}
        placed: dict[Node, int] = {}

        def operand(value: Value) -> Operand:
            return placed[value] if isinstance(value, Node) else float(value)

        pending = [value for value in reversed(results) if isinstance(value, Node)]
        while pending:  # depth first without recursion, as graphs can be deep
            node = pending[-1]
            waiting = [arg for arg in reversed(node.args) if isinstance(arg, Node) and arg not in placed]
            if waiting:
                pending += waiting
            elif pending.pop() not in placed:
                step = Step(node.op, tuple(map(operand, node.args)), node.data)
                placed[node] = known.setdefault((step, *map(type, step.args)), len(steps))
                if placed[node] == len(steps):
                    steps.append(step)
        return cls(tuple(steps), tuple(map(operand, results)))

    @cached_property
    def columns(self) -> tuple[int, ...]:
        """The score columns that it reads."""
        return tuple(sorted(step.data for step in self.steps if step.op == "score"))

    @cached_property
    def last_use(self) -> list[int]:
        """For each step, the last step that reads it; `len(steps)` for an output."""
        last = [0] * len(self.steps)
        readers = [*(step.args for step in self.steps), self.outputs]
        for position, operands in enumerate(readers):
            for operand in operands:
                if isinstance(operand, int):
                    last[operand] = position
        return last
