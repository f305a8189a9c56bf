"""Forms built on Gaussian densities, from which missing scores are marginalised out.

Which scores are missing differs from trial to trial, so the covariance is factorised inside the graph. When
the graph is traced with no gaps, that work folds into constants.
"""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from scorefuse.base.arrays import Floats
from scorefuse.model import graph
from scorefuse.model.forms.base import Form, Matrix, Number, Term, Vector
from scorefuse.model.graph import Condition, Value

MAX_FULL = 64  # columns of a full covariance, whose graph grows with their cube


class _Solved(NamedTuple):
    """The system `matrix @ x = right` after elimination, without the rows that are not present."""

    gains: list[list[Value]]  # gains[j][i - j - 1] is how much of row j was taken from row i
    scaled: list[Value]  # each row's right side over its pivot
    penalty: Value  # log(det(matrix))
    distance: Value  # right @ x

    def solution(self) -> list[Value]:
        x: list[Value] = []
        for gains, scaled in zip(reversed(self.gains), reversed(self.scaled), strict=True):
            x.insert(0, scaled - graph.total(gain * later for gain, later in zip(gains, x, strict=True)))
        return x


def _eliminate(
    matrix: Sequence[Sequence[Value]], right: Sequence[Value], present: list[Condition]
) -> _Solved:
    """Condition on one row after another. Only the lower triangle of the symmetric `matrix` is read."""
    rows = [list(row[: at + 1]) for at, row in enumerate(matrix)]
    right = list(right)
    gains, scaled, logs, squares = [], [], [], []
    for j, there in enumerate(present):
        inverse = graph.where(there, 1.0 / rows[j][j], 0.0)
        logs.append(graph.where(there, graph.log(rows[j][j]), 0.0))
        scaled.append(right[j] * inverse)
        squares.append(right[j] * scaled[j])
        gains.append([row[j] * inverse for row in rows[j + 1 :]])
        for i, gain in enumerate(gains[j], j + 1):
            right[i] = right[i] - gain * right[j]
            for k in range(j + 1, i + 1):
                rows[i][k] = rows[i][k] - gain * rows[k][j]
    return _Solved(gains, scaled, graph.total(logs), graph.total(squares))


class Gaussian(BaseModel):
    """A weighted normal density. Its covariance is full, or `diag(noise) + factors.T @ factors`."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
    weight: Annotated[Number, Field(gt=0)] = 1.0
    mean: Vector
    covariance: Annotated[Matrix, Field(max_length=MAX_FULL)] = ()
    noise: tuple[Annotated[Number, Field(gt=0)], ...] = ()
    factors: Annotated[Matrix, Field(max_length=MAX_FULL)] = ()

    @model_validator(mode="after")
    def _proper(self) -> Self:
        rows = self.covariance or (self.noise, *self.factors)
        if {len(row) for row in rows} != {len(self.mean)} or len(self.covariance or self.noise) != len(
            self.mean
        ):
            raise ValueError("the covariance does not fit the mean")
        if self.covariance:
            np.linalg.cholesky(self.covariance)  # raises a ValueError unless it is positive definite
        return self

    def log_density(self, columns: Sequence[Value]) -> Value:
        """Of the columns that are present, times the weight, and without the powers of 2 pi."""
        offsets, present = self._offsets(columns)
        if self.covariance:
            solved = _eliminate(self.covariance, offsets, present)
            return (math.log(self.weight) - 0.5 * solved.penalty) - 0.5 * solved.distance
        solved = self._latent(offsets, present)  # Woodbury's identity
        logs = graph.total(graph.where(p, math.log(v), 0.0) for p, v in zip(present, self.noise, strict=True))
        squares = graph.total(x * (x * (1 / v)) for x, v in zip(offsets, self.noise, strict=True))
        return (math.log(self.weight) - 0.5 * (logs + solved.penalty)) - 0.5 * (squares - solved.distance)

    def expected(self, columns: Sequence[Value]) -> list[Value]:
        """The mean of each missing column, given those that are present."""
        offsets, present = self._offsets(columns)
        if self.covariance:
            rows, solution = self.covariance, _eliminate(self.covariance, offsets, present).solution()
        else:
            rows, solution = self.factors, self._latent(offsets, present).solution()
        return [mean + graph.dot([row[at] for row in rows], solution) for at, mean in enumerate(self.mean)]

    def _offsets(self, columns: Sequence[Value]) -> tuple[list[Value], list[Condition]]:
        offsets = [graph.fill(x - mean, 0.0) for x, mean in zip(columns, self.mean, strict=True)]
        return offsets, [graph.present(x) for x in columns]

    def _latent(self, offsets: list[Value], present: list[Condition]) -> _Solved:
        """The equations for the hidden factors behind the columns that are present."""
        seen = [graph.where(there, 1.0, 0.0) for there in present]
        pulls = [[f / v for f, v in zip(factor, self.noise, strict=True)] for factor in self.factors]
        matrix = [
            [
                graph.dot([p * f for p, f in zip(pull, other, strict=True)], seen) + float(i == j)
                for j, other in enumerate(self.factors[: i + 1])
            ]
            for i, pull in enumerate(pulls)
        ]
        return _eliminate(matrix, [graph.dot(pull, offsets) for pull in pulls], [True] * len(pulls))


class MixtureRatio(Form):
    """The log of the ratio of two Gaussian mixtures at the finite columns that are present."""

    kind = "mixture-ratio"
    positives: Annotated[tuple[Gaussian, ...], Field(min_length=1)]
    negatives: Annotated[tuple[Gaussian, ...], Field(min_length=1)]

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        positive, negative = (
            graph.log_sum_exp([component.log_density(columns) for component in mixture])
            for mixture in (self.positives, self.negatives)
        )
        return [positive - negative]


class Impute(Form):
    """Replaces each missing column by its mean under a Gaussian, given the finite ones that are present."""

    kind = "impute"
    density: Gaussian

    def apply(self, columns: Sequence[Value]) -> list[Value]:
        if len(columns) == len(self.density.mean) and not any(map(graph.may_be_missing, columns)):
            return list(columns)
        return [graph.fill(*each) for each in zip(columns, self.density.expected(columns), strict=True)]

    def apply_to_table(self, table: Floats) -> Floats | None:
        return None if np.isnan(table).any() else table

    def describe(self, columns: Sequence[Term]) -> list[Term]:
        return list(columns)
