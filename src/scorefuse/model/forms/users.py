"""Forms with their own numbers for each claimed user. The last entry of each table is for anyone else."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

from scorefuse.model import graph
from scorefuse.model.forms.base import Form, Matrix, Term, Vector
from scorefuse.model.graph import Value


class _ByUser(Form):
    column: str
    users: tuple[str, ...]

    def _own(self, *tables: Vector) -> list[Value]:
        """The claimed user's entry of each table."""
        if any(len(table) != len(self.users) + 1 for table in tables):
            raise ValueError("a table needs an entry for each user, and one for the rest")
        user = graph.category(self.column, self.users)
        return [graph.take(user, table) if len(set(table)) > 1 else table[0] for table in tables]


class UserScale(_ByUser):
    """`x * gain + shift` for each column, which is finite."""

    kind = "user-scale"
    gains: Matrix  # columns x users
    shifts: Matrix

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        maps = zip(columns, self._own(*self.gains), self._own(*self.shifts), strict=True)
        return [x * gain + shift for x, gain, shift in maps]

    def describe(self, columns: Sequence[Term]) -> list[Term]:
        return [Term(f"for_user({term.text})", term.negated) for term in columns]


class UserQuadratic(_ByUser):
    """A polynomial of order 1 or 2 in `x - centre`. A missing score counts as lying at the centre."""

    kind = "user-quadratic"
    centres: Matrix  # columns x users
    slopes: Matrix
    curvatures: Matrix = ()  # for each pair of columns i <= j
    biases: Vector

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        centres = self._own(*self.centres)
        terms = [graph.fill(x - centre, 0.0) for x, centre in zip(columns, centres, strict=True)]
        if self.curvatures:
            terms += [a * b for a, b in combinations_with_replacement(terms, 2)]
        *weights, bias = self._own(*self.slopes, *self.curvatures, self.biases)
        return [graph.total(weight * term for weight, term in zip(weights, terms, strict=True)) + bias]
