"""Runs a chain of forms on trials, as methods do while they fit."""

from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from scorefuse.base.arrays import Floats
from scorefuse.model.engines.runner import Runner
from scorefuse.model.forms.base import AcrossSamples, Chain, Form, apply_chain
from scorefuse.trials.arrays import position_names
from scorefuse.trials.table import Inputs

AnyInputs = TypeVar("AnyInputs", bound=Inputs)

_FEW_ROWS = 10_000  # up to here, tracing a column takes longer than computing it


def transform(forms: Chain, inputs: Inputs, threads: int = 1) -> Floats:
    """The chain's output, trials x columns, on oriented inputs."""
    front, back = split_at_pool(forms)
    inputs = pooled(front, inputs, threads)
    if back and len(inputs) <= _FEW_ROWS:
        table = np.asfortranarray(inputs.scores, np.float64)  # as the engines lay out their results
        with np.errstate(all="ignore"):
            while back and (done := back[0].apply_to_table(table)) is not None:
                table, back = done, back[1:]
        if not back:
            return table + 0.0  # a copy, and no engine gives -0.0
        inputs = Inputs(scores=table, detectors=inputs.detectors, roles=inputs.roles, side=inputs.side)
    return Runner(partial(apply_chain, back), len(inputs.detectors)).run(inputs, threads)


def split_at_pool(forms: Chain) -> tuple[Chain, Chain]:
    """The forms up to and including the last that pools rows, if any, and the rest."""
    end = max((at + 1 for at, form in enumerate(forms) if isinstance(form, AcrossSamples)), default=0)
    return forms[:end], forms[end:]


def sections(front: Chain) -> list[Chain]:
    """A front in parts, each of which ends with a pool."""
    if not front:
        return []
    earlier, own = split_at_pool(front[:-1])
    return [*sections(earlier), (*own, front[-1])]


def pooled(front: Chain, inputs: AnyInputs, threads: int = 1) -> AnyInputs:
    """Run the front of a chain, which leaves each row with its pooled columns."""
    if not front:
        return inputs
    return pool_samples(front[-1], replace(inputs, scores=transform(front[:-1], inputs, threads)))


def pool_samples(pool: Form, inputs: AnyInputs) -> AnyInputs:
    assert isinstance(pool, AcrossSamples)
    columns = pool.pool(inputs.scores, inputs.ids(inputs.roles.pool))
    return replace(inputs, scores=columns, detectors=position_names(columns.shape[1]))
