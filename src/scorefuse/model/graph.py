"""The few operations that all scoring is written in.

A form computes on `Value`s as if on one trial. That builds a graph, which each engine and exporter runs by
implementing only `Op`. Plain floats are values too, so whatever does not depend on the trial is worked out
while the graph is built.

Every target must give the same answer, which takes three rules:

- A missing score passes through arithmetic and `clip`, and fails every comparison. There is no `not`, on
  which SQL would disagree. `minimum`, `maximum` and `take` need values that are present.
- Raw scores may be infinite: compare or `clip` them before any arithmetic.
- No step may overflow, divide by zero or take the log of zero, even in the branch that `where` drops.
"""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from typing import Any, Literal, TypeAlias

from scorefuse.base.errors import InputError
from scorefuse.model import elementary

Op: TypeAlias = Literal[
    "score",  # data: the column's position
    "measure",  # data: the name of a numeric side column
    "category",  # data: (name of a text side column, levels). The level's position, or len(levels)
    "add", "sub", "mul", "div", "neg", "exp", "log", "sqrt", "min", "max",
    "clip",  # (x, low, high), the bounds being constants
    "blank",  # (x, code): missing where x equals the constant
    "ge", "gt", "and", "or", "missing", "present",  # conditions, which only `and`, `or` and `where` take
    "where",
    "locate",  # data: ascending knots. How many are at or below x; 0 if x is missing
    "take",  # data: a table. Its entry at a whole-number position, the nearest one if out of range
]  # fmt: skip

CONDITIONS = frozenset(("ge", "gt", "and", "or", "missing", "present"))
LARGEST = 1e150  # no fused score is larger, so squares and thresholds beyond it stay finite
_EXP_RANGE = 600.0  # PostgreSQL refuses to underflow
MAX_STEPS = 2_000_000  # tracing this many takes seconds, so a damaged file is refused soon

_allowance: ContextVar[list[int] | None] = ContextVar("allowance", default=None)


@contextmanager
def bounded() -> Iterator[None]:
    """Refuse a graph as soon as it outgrows `MAX_STEPS`: a short, damaged file can describe a vast one."""
    token = _allowance.set([MAX_STEPS])
    try:
        yield
    finally:
        _allowance.reset(token)


def spend(steps: int) -> None:
    """Count work toward the limit of the graph that is being built."""
    if allowance := _allowance.get():
        allowance[0] -= steps
        if allowance[0] < 0:
            raise InputError(f"the model takes more than {MAX_STEPS:,} steps to score one trial")


class Node:
    """A value that depends on the trial."""

    __slots__ = ("args", "data", "gaps", "op")

    def __init__(self, op: Op, *args: "Value", data: Any = None, gaps: bool | None = None) -> None:
        spend(1)
        self.op, self.args, self.data = op, args, data
        self.gaps: bool = bool(gaps)
        if gaps is None:
            for arg in args:  # a plain loop, as tracing consists of little else
                if isinstance(arg, Node) and arg.gaps:
                    self.gaps = True

    def __add__(self, other: "Value") -> "Value":
        return self if _is(other, 0) else Node("add", self, other)

    def __sub__(self, other: "Value") -> "Value":
        return self if _is(other, 0) else Node("sub", self, other)

    def __rsub__(self, other: float) -> "Value":
        return -self if other == 0 else Node("sub", other, self)

    def __mul__(self, other: "Value") -> "Value":
        if _is(other, 0) and not self.gaps:
            return 0.0
        return self if _is(other, 1) else Node("mul", self, other)

    def __truediv__(self, other: "Value") -> "Value":
        return self if _is(other, 1) else Node("div", self, other)

    def __rtruediv__(self, other: float) -> "Value":
        return Node("div", other, self)

    def __neg__(self) -> "Value":
        return self.args[0] if self.op == "neg" else Node("neg", self)

    def __ge__(self, other: "Value") -> "Condition":
        return _compare("ge", self, other)

    def __gt__(self, other: "Value") -> "Condition":
        return _compare("gt", self, other)

    def __le__(self, other: "Value") -> "Condition":
        return _compare("ge", other, self)

    def __lt__(self, other: "Value") -> "Condition":
        return _compare("gt", other, self)

    def __bool__(self) -> bool:
        raise TypeError("a value that depends on the trial cannot steer Python: use graph.where")

    __radd__ = __add__
    __rmul__ = __mul__
    __array_ufunc__ = None  # NumPy scalars defer to the methods above


Value: TypeAlias = Node | float
Condition: TypeAlias = Node | bool


def _is(value: Value, constant: float) -> bool:
    return not isinstance(value, Node) and value == constant


def _compare(op: Literal["ge", "gt"], high: Value, low: Value) -> Condition:
    # Undo negation, so that an export reads `distance <= 0.4`.
    if isinstance(high, Node) and high.op == "neg" and not isinstance(low, Node):
        return Node(op, -low, high.args[0], gaps=False)
    if isinstance(low, Node) and low.op == "neg" and not isinstance(high, Node):
        return Node(op, low.args[0], -high, gaps=False)
    # A rule's 1 or 0 against a threshold between them is the rule itself.
    if isinstance(high, Node) and high.op == "where" and not isinstance(low, Node):
        test, yes, no = high.args
        if (
            isinstance(test, Node)
            and not isinstance(yes, Node)
            and not isinstance(no, Node)
            and no < low < yes
        ):
            return test
    return Node(op, high, low, gaps=False)


def may_be_missing(value: Value) -> bool:
    return isinstance(value, Node) and value.gaps


def missing(value: Value) -> Condition:
    return Node("missing", value, gaps=False) if may_be_missing(value) else False


def present(value: Value) -> Condition:
    return Node("present", value, gaps=False) if may_be_missing(value) else True


def where(test: Condition, yes: Value, no: Value) -> Value:
    if isinstance(test, Node):
        return Node("where", test, yes, no)
    return yes if test else no


def fill(value: Value, other: Value) -> Value:
    """`other` where `value` is missing."""
    if not may_be_missing(value):
        return value
    return Node("where", present(value), value, other, gaps=may_be_missing(other))


def blank(value: Value, code: float) -> Value:
    """Missing where `value` is a failure code."""
    return Node("blank", value, code, gaps=True)


def all_of(tests: Iterable[Condition]) -> Condition:
    return _join("and", tests, neutral=True)


def any_of(tests: Iterable[Condition]) -> Condition:
    return _join("or", tests, neutral=False)


def _join(op: Literal["and", "or"], tests: Iterable[Condition], neutral: bool) -> Condition:
    open_tests = [test for test in tests if isinstance(test, Node) or test != neutral]
    if not all(isinstance(test, Node) for test in open_tests):
        return not neutral
    return _pairwise(lambda a, b: Node(op, a, b), open_tests) if open_tests else neutral


def _pairwise(combine: Callable[[Any, Any], Any], values: Sequence[Any]) -> Any:
    """Combine as a shallow tree: databases limit the depth of an expression."""
    if len(values) <= 8:
        return reduce(combine, values)
    half = len(values) // 2
    return combine(_pairwise(combine, values[:half]), _pairwise(combine, values[half:]))


def total(values: Iterable[Value]) -> Value:
    result: Value = _pairwise(operator.add, list(values) or [0.0])
    return result


def dot(weights: Sequence[float], values: Sequence[Value]) -> Value:
    """A weighted sum that does not read the values whose weight is 0."""
    return total(weight * value for weight, value in zip(weights, values, strict=True) if weight)


def _apply(op: Op, function: Callable[..., float], *args: Value) -> Value:
    return Node(op, *args) if any(isinstance(arg, Node) for arg in args) else function(*args)


def minimum(*values: Value) -> Value:
    result: Value = _pairwise(lambda a, b: _apply("min", min, a, b), values)
    return result


def maximum(*values: Value) -> Value:
    result: Value = _pairwise(lambda a, b: _apply("max", max, a, b), values)
    return result


def clip(value: Value, low: float, high: float) -> Value:
    return Node("clip", value, low, high) if isinstance(value, Node) else min(max(value, low), high)


def exp(value: Value) -> Value:
    """The exponential, of an argument kept within 600 of 0."""
    return _apply("exp", elementary.exp, clip(value, -_EXP_RANGE, _EXP_RANGE))


def log(value: Value) -> Value:
    return _apply("log", elementary.log, value)


def sqrt(value: Value) -> Value:
    return _apply("sqrt", math.sqrt, value)


def absolute(value: Value) -> Value:
    return where(value >= 0.0, value, -value)


def sigmoid(value: Value) -> Value:
    return 1.0 / (1.0 + exp(-value))


def log_sum_exp(values: Sequence[Value]) -> Value:
    if len(values) == 1:
        return values[0]
    top = maximum(*values)
    return top + log(total(exp(value - top) for value in values))


def locate(value: Value, knots: Sequence[float]) -> Value:
    """How many of the ascending `knots` are at or below `value`."""
    if isinstance(value, Node) and knots:
        return Node("locate", value, data=tuple(knots), gaps=False)
    return float(sum(knot <= value for knot in knots if not isinstance(value, Node)))


def take(position: Value, table: Sequence[float]) -> Value:
    if not table:
        raise ValueError("a lookup table is empty")
    if isinstance(position, Node):
        return Node("take", position, data=tuple(table), gaps=False)
    return table[min(max(int(position), 0), len(table) - 1)]


def measure(name: str) -> Value:
    """A numeric side column, such as a quality. Like a score, it may be missing or infinite."""
    return Node("measure", data=name, gaps=True)


def category(name: str, levels: Sequence[str]) -> Value:
    """The position of a text side column's value in `levels`, or `len(levels)` for any other."""
    return Node("category", data=(name, tuple(levels)), gaps=False)


def columns_read(value: Value) -> list[int]:
    """The score columns that `value` depends on."""
    seen: set[Node] = set()
    pending = [value]
    while pending:
        node = pending.pop()
        if isinstance(node, Node) and node not in seen:
            seen.add(node)
            pending += node.args
    return sorted(node.data for node in seen if node.op == "score")
