"""Forms that read quality measures. `Measure` and `Levels` start a chain of their own: they read no score."""

from collections.abc import Sequence

from scorefuse.model import graph
from scorefuse.model.forms.base import Chain, Form, Matrix, Term, Vector, apply_chain
from scorefuse.model.graph import Value


class Measure(Form):
    """A numeric side column as it stands, and then 1 where it is missing, else 0."""

    kind = "measure"
    column: str

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        measured = graph.measure(self.column)
        return [measured, graph.where(graph.missing(measured), 1.0, 0.0)]


class Levels(Form):
    """Looks a text side column up in each table. A table's last entry is for any other value, or none."""

    kind = "levels"
    column: str
    levels: tuple[str, ...]
    tables: Matrix

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        level = graph.category(self.column, self.levels)
        return [graph.take(level, table) for table in self.tables]


class Interactions(Form):
    """The columns, then the outputs of `terms`, then each column times each of those."""

    kind = "interactions"
    terms: Chain

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        terms = apply_chain(self.terms, [])
        return [*columns, *terms, *(x * term for x in columns for term in terms)]


class QualityScale(Form):
    """`(x - centre) * gain + shift` for each column, where gains and shifts are functions of `terms`."""

    kind = "quality-scale"
    terms: Chain
    centres: Vector
    gains: Chain
    shifts: Chain

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        terms = apply_chain(self.terms, [])
        gains, shifts = apply_chain(self.gains, terms), apply_chain(self.shifts, terms)
        maps = zip(columns, self.centres, gains, shifts, strict=True)
        return [(x - centre) * gain + shift for x, centre, gain, shift in maps]

    def describe(self, columns: Sequence[Term]) -> list[Term]:
        return [Term(f"for_quality({term.text})", term.negated) for term in columns]


class QualityMean(Form):
    """The mean of the columns that are present, weighted by the outputs of `weights`, which are above 0."""

    kind = "quality-mean"
    weights: Chain

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        pairs = list(zip(columns, apply_chain(self.weights, []), strict=True))
        weight = graph.total(graph.where(graph.present(x), each, 0.0) for x, each in pairs)
        summed = graph.total(graph.fill(x, 0.0) * each for x, each in pairs)
        return [summed / graph.where(weight > 0.0, weight, 1.0)]
