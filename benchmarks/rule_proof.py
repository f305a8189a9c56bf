"""The proof of optimality, how often descent finds the optimum unaided, and the frontier."""

from functools import partial

import numpy as np

import scorefuse as sf
from benchmarks.harness import report, synthetic, timed
from benchmarks.rule_search import TASK, as_trials
from benchmarks.search_peers import pyswarms_run
from scorefuse.methods.decision.rule import Rule
from scorefuse.methods.method import Task
from scorefuse.metrics.costs import Costs


def random_table(seed):
    """A synthetic table of 2-4 detectors and 30-3,000 trials, often skewed, tied or weak, and a cost."""
    rng = np.random.default_rng(seed)
    rows, detectors = int(30 * 100 ** rng.random()), int(rng.integers(2, 5))
    labels = np.arange(rows) < rows * rng.uniform(0.1, 0.6)
    correlation = rng.uniform(0, 0.8)
    scores = rng.standard_t(rng.choice([3, 30]), (rows, detectors)) * np.sqrt(1 - correlation)
    scores += rng.standard_normal((rows, 1)) * np.sqrt(correlation)
    scores = np.where(labels[:, None], scores * rng.uniform(0.6, 1.6, detectors), scores)
    scores += labels[:, None] * rng.uniform(0.3, 2.5, detectors)
    cost_fp = rng.choice([0.1, 0.5, 1.0, 1.0, 1.9])
    return as_trials(scores.round(rng.choice([1, 8, 8])), labels), Task(Costs(cost_fp, 2 - cost_fp))


def proofs():
    for detectors, target in ((3, 0.5), (4, 5), (5, 100)):
        scores, labels = synthetic(5600, detectors)
        unit = timed(partial(pyswarms_run, scores, labels))[0]
        seconds, fit = timed(partial(Rule(search="exact").fit, as_trials(scores, labels), TASK))
        measured = (
            f"{seconds / unit:.2g} pyswarms runs ({seconds:.2g} s)" if fit.details["proven"] else "unfinished"
        )
        report(f"Proof for {detectors} detectors, 5,600 correlated synthetic trials", measured, target)


def descent_is_optimal(tables=200):
    hits = 0
    for trials, task in map(random_table, range(tables)):
        found, proof = Rule(regularize=False).solve(trials, task), Rule(search="exact").solve(trials, task)
        hits += proof.details["proven"] and found.problem.loss_of(found.rule) <= proof.details["cost"] + 1e-12
    report(f"Descent equals the proven optimum, on {tables} random tables", f"{hits / tables:.1%}", "99%")


def frontier():
    scores, labels = synthetic(5600, 7)
    unit = timed(partial(pyswarms_run, scores, labels))[0]
    seconds = timed(partial(sf.frontier, scores, labels))[0]
    measured = f"{seconds / unit:.2g} pyswarms runs ({seconds:.2g} s)"
    report("A 21-cost frontier, 7 detectors, 5,600 synthetic trials", measured, "under 1")


if __name__ == "__main__":
    Rule(search="exact").fit(as_trials(*synthetic(3000, 2)), TASK)
    sf.frontier(*synthetic(200, 2))
    proofs()
    descent_is_optimal()
    frontier()
