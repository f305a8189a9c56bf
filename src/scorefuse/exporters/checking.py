"""Compares an export, run for real, with the model that it came from."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from scorefuse.base.extras import needs_extra
from scorefuse.exporters import runtimes
from scorefuse.exporters.targets import DEFAULT_DIALECT, DEFAULT_PREFIX, Target, export
from scorefuse.model.model import Model
from scorefuse.trials.arrays import as_inputs
from scorefuse.trials.table import Inputs

BAND = 1e-9  # libraries round exp and log differently, so a score this near the threshold may cross it


@dataclass(frozen=True)
class Agreement:
    """How an export's answers compare with the model's. Distances are relative for scores beyond 1."""

    trials: int
    differing: int  # decisions that differ though the score is outside the band
    in_band: int  # decisions that differ inside it
    largest_gap: float  # between the two fused scores


def check(
    model: Model, to: Target, X: Any, *, dialect: str | None = None, server: str | None = None
) -> Agreement:
    """Export a model, run the export on the trials `X`, and compare.

    ONNX runs in ONNX Runtime, C through the system's compiler, and SQL in DuckDB, SQLite or a temporary table
    on the PostgreSQL `server`, which is a connection string.
    """
    inputs = as_inputs(X, model.detectors, model.roles)
    with needs_extra(to):
        scores, decisions = _answers(model, to, inputs, dialect, server)
    expected, accepted = model.run(inputs, ("score", "decision")).T
    differs = decisions != (accepted > 0)
    near = np.abs(expected - model.threshold) <= BAND * max(1.0, abs(model.threshold))
    unequal = scores != expected
    gaps = np.abs(scores[unequal] - expected[unequal]) / np.maximum(1.0, np.abs(expected[unequal]))
    return Agreement(
        len(inputs), int(np.sum(differs & ~near)), int(np.sum(differs & near)), float(gaps.max(initial=0))
    )


def _answers(
    model: Model, to: Target, inputs: Inputs, dialect: str | None, server: str | None
) -> runtimes.Answers:
    content = export(model, to, dialect=dialect, table=runtimes.TABLE if to == "sql" else None)
    program = model.program(("score", "decision"))
    if isinstance(content, bytes):
        return runtimes.run_onnx(content, program, inputs)
    if to == "c":
        return runtimes.run_c(content, program, inputs, DEFAULT_PREFIX)
    from scorefuse.exporters.sql.dialects import dialect_named

    return runtimes.run_sql(content, program, inputs, dialect_named(dialect or DEFAULT_DIALECT).name, server)
