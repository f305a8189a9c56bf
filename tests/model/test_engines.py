import math
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest

import scorefuse as sf
from scorefuse.model import elementary, graph
from scorefuse.model.chain import transform
from scorefuse.model.engines import compiled
from scorefuse.model.engines.interpreted import Single, run_batch
from scorefuse.model.engines.runner import Runner
from scorefuse.model.forms.base import apply_chain
from scorefuse.model.forms.columns import Clip, Fill, Scale
from scorefuse.model.forms.densities import Gaussian, Impute
from scorefuse.model.forms.linear import Linear
from scorefuse.model.program import Program
from scorefuse.policy.decision import Policy
from scorefuse.trials.arrays import as_inputs
from tests.model.formulas import WIDTH, awkward_scores, random_formula

ENGINES = {
    "numpy": run_batch,
    "python": lambda program, table: np.array(list(map(Single(program).run, table.tolist()))).T,
    "compiled": lambda program, table: compiled.run(compiled.lower(program), table, len(program.outputs)),
}
MODEL = sf.Model(
    method="logistic",
    detectors=("a", "b"),
    forms=(Clip(low=(-9.0, -9.0), high=(9.0, 9.0)), Fill(values=(0.0, 0.0)), Linear(weights=(1.0, 2.0))),
    policy=Policy(4.0),
)


def bits(values):
    return np.where(np.isnan(values), np.nan, values).view(np.int64)


@pytest.mark.parametrize("seed", range(40))
def test_engines_agree_to_the_bit(seed):
    program = Program.trace(random_formula(seed), WIDTH)
    table = awkward_scores(300, seed)
    expected = bits(run_batch(program, table))
    for engine in ("python", "compiled"):
        np.testing.assert_array_equal(bits(ENGINES[engine](program, table)), expected)
    np.testing.assert_array_equal(bits(ENGINES["compiled"](program, table[7:8])), expected[:, 7:8])


@pytest.mark.parametrize("engine", ENGINES)
def test_each_operation_matches_numpy(engine):
    def formula(columns):
        x, y = columns
        return [
            *(x + y, 2.0 - x, x * y, x / y, -x, graph.sqrt(y), graph.minimum(x, y), graph.maximum(x, 0.5)),
            *(x >= y, x > 0.5, x <= 0.5, graph.missing(x), graph.fill(x, 7.0), graph.blank(x, 0.5)),
            graph.take(graph.locate(x, [0.0, 0.5, 0.5, 2.0]), [10.0, 11.0, 12.0, 13.0]),
        ]

    x, y = np.array([-1, 0, 0.5, 2, 3, np.nan]), np.array([1, 2, 0.5, 4, 3, 1])
    expected = [
        *(x + y, 2 - x, x * y, x / y, -x, np.sqrt(y), np.minimum(x, y), np.maximum(x, 0.5)),
        *(x >= y, x > 0.5, x <= 0.5, np.isnan(x), np.nan_to_num(x, nan=7), np.where(x == 0.5, np.nan, x)),
        [10, 11, 13, 13, 13, 10],
    ]
    found = ENGINES[engine](Program.trace(formula, 2), np.column_stack([x, y]))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("engine", ENGINES)
def test_exp_and_log_are_accurate_everywhere(engine):
    rng = np.random.default_rng(0)
    powers = np.concatenate([rng.uniform(-600, 600, 3000), rng.normal(0, 1e-3, 1000)])
    positives = np.concatenate([np.exp(powers[:-4]), [5e-324, 1e-310, 1.0, 1.7e308]])
    program = Program.trace(lambda columns: [graph.exp(columns[0]), graph.log(columns[1])], 2)
    exps, logs = ENGINES[engine](program, np.column_stack([powers, positives]))
    np.testing.assert_array_max_ulp(exps, np.exp(powers), 3)
    np.testing.assert_array_max_ulp(logs, np.log(positives), 3)
    assert logs.tolist() == [elementary.log(x) for x in positives.tolist()]


def test_the_kernel_takes_any_layout_with_one_signature():
    program, table = Program.trace(random_formula(0), WIDTH), awkward_scores(600, 0)
    frozen = table.copy()
    frozen.flags.writeable = False
    for layout in (np.asfortranarray(table), frozen, np.repeat(table, 2, axis=0)[::2]):
        np.testing.assert_array_equal(ENGINES["compiled"](program, layout), run_batch(program, table))
    assert len(compiled._execute.signatures) == 1


def test_a_trial_takes_the_same_program_alone_and_in_any_batch():
    def formula(columns):  # tells the two programs apart
        return [graph.fill(columns[0], 0.0) + (100.0 if graph.may_be_missing(columns[0]) else 0.0)]

    runner, table = Runner(formula, WIDTH), np.tile(awkward_scores(100, 1), (1500, 1))
    alone = [runner.run_one(trial) for trial in table[:100].tolist()]
    for rows in (0, 2, 100, len(table)):
        expected = np.tile(alone, (1500, 1))[:rows]
        np.testing.assert_array_equal(runner.run(as_inputs(table[:rows]), threads=2), expected)


@pytest.mark.parametrize(
    "trial",
    [
        {"b": 2, "a": 0.5, "other": "text"},
        {"a": [0.5], "b": [2.0]},
        [0.5, 2],
        [[0.5, 2.0]],
        np.array([0.5, 2], dtype=np.float32),
        np.array([[0.5, 2.0]]),
        pd.DataFrame({"a": [0.5], "b": [2]}),
        pd.DataFrame({"b": [2.0], "a": [0.5]}),
        pl.DataFrame({"a": [0.5], "b": [2]}),
    ],
)
def test_one_trial_in_any_container(trial):
    assert MODEL.score(trial).tolist() == [4.5]
    assert MODEL.decide(trial).tolist() == [True]


def test_one_trial_with_gaps_or_faults():
    assert MODEL.score({"a": None, "b": 1.0}).tolist() == [2.0]
    assert replace(MODEL, policy=Policy(4.0, "accept")).decide([math.nan, None]).tolist() == [True]
    for wrong in ({"a": 1.0}, [1.0, 2.0, 3.0], np.ones((2, 1)), {"a": "high", "b": 1.0}):
        with pytest.raises(sf.InputError):
            MODEL.decide(wrong)


def test_a_vast_graph_is_refused(monkeypatch):
    monkeypatch.setattr(graph, "MAX_STEPS", 1000)
    with pytest.raises(sf.InputError, match="more than 1,000 steps"):
        Program.trace(lambda columns: [graph.total(columns[0] * (k + 2.0) for k in range(10**9))], 1)


@pytest.mark.parametrize("gaps", [False, True])
def test_forms_that_take_a_whole_table_give_the_bits_of_the_engines(gaps):
    scores = np.random.default_rng(0).normal(0, 5, (50, 2))
    scores[:3] = [np.inf, -0.0], [-np.inf, 1.5], [0.25, np.nan if gaps else 0.0]
    forms = (
        Clip(low=(-9.0, -2.0), high=(9.0, 3.0)),
        Scale(centre=(0.25, 0.0), factor=(-0.3, 0.0)),
        Impute(density=Gaussian(mean=(0.0, 1.0), covariance=((1.0, 0.5), (0.5, 1.0)))),
        Linear(weights=(1.0, 2.0)),
    )
    for end in range(1, len(forms) + 1):
        traced = Runner(partial(apply_chain, forms[:end]), 2).run(as_inputs(scores))
        assert transform(forms[:end], as_inputs(scores)).tobytes() == traced.tobytes()
