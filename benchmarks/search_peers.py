"""General optimisers on the joint rule search. Each returns the lowest training cost that it found."""

import contextlib
import tempfile

import numpy as np
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.core.problem import ElementwiseProblem
from pymoo.optimize import minimize
from scipy.optimize import differential_evolution

PARTICLES, STEPS = 30, 300


class Objective:
    """`cost_fp * FPR + (2 - cost_fp) * FNR` in one NumPy pass over the table. A missing score votes no."""

    def __init__(self, scores, labels, cost_fp=1.0):
        self.columns = np.ascontiguousarray(scores.T)
        self.low, self.high = np.nanmin(scores, axis=0), np.nanmax(scores, axis=0)
        self.cost_fn = 2 - cost_fp
        self.gains = np.where(labels, self.cost_fn / labels.sum(), -cost_fp / (~labels).sum())
        self.gains[np.isnan(scores).all(axis=1)] = 0  # a trial with no score is rejected, whatever the rule
        self.detectors = len(self.columns)

    def pattern_gains(self, thresholds):
        patterns = np.zeros(len(self.gains), dtype=np.uint16)
        for column, threshold in zip(self.columns, thresholds, strict=True):
            patterns += patterns
            patterns += column >= threshold
        return np.bincount(patterns, self.gains, 1 << self.detectors)

    def of_rule(self, thresholds, table):
        return self.cost_fn - self.pattern_gains(thresholds) @ table

    def of_best_rule(self, thresholds):
        return self.cost_fn - np.maximum(self.pattern_gains(thresholds), 0).sum()


def pyswarms_run(scores, labels, cost_fp=1.0, seed=0, particles=PARTICLES, steps=STEPS):
    """One pyswarms run: `GlobalBestPSO` over the thresholds and the rule's bits, rounded at 0.5."""
    objective = Objective(scores, labels, cost_fp)
    detectors, bits = objective.detectors, 1 << objective.detectors

    def costs(swarm):
        return np.array([objective.of_rule(one[:detectors], one[detectors:] > 0.5) for one in swarm])

    # pyswarms writes report.log into the working folder, and draws from the global generator.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        from pyswarms.single import GlobalBestPSO

        np.random.seed(seed)  # noqa: NPY002
        bounds = np.r_[objective.low, np.zeros(bits)], np.r_[objective.high, np.ones(bits)]
        options = {"w": 0.729, "c1": 1.494, "c2": 1.494}
        swarm = GlobalBestPSO(particles, detectors + bits, options, bounds=bounds)
        return float(swarm.optimize(costs, steps, verbose=False)[0])


def evolution_run(scores, labels, cost_fp=1.0, seed=0):
    """SciPy's differential evolution over the thresholds, given the best rule for each set of them."""
    objective = Objective(scores, labels, cost_fp)
    bounds = list(zip(objective.low, objective.high, strict=True))
    return float(differential_evolution(objective.of_best_rule, bounds, rng=seed, polish=False).fun)


def genetic_run(scores, labels, cost_fp=1.0, seed=0):
    """pymoo's genetic algorithm, given the best rule, with as many evaluations as one pyswarms run."""
    objective = Objective(scores, labels, cost_fp)

    class Thresholds(ElementwiseProblem):
        def _evaluate(self, thresholds, out):
            out["F"] = objective.of_best_rule(thresholds)

    problem = Thresholds(n_var=objective.detectors, n_obj=1, xl=objective.low, xu=objective.high)
    return float(minimize(problem, GA(), ("n_eval", PARTICLES * STEPS), seed=seed).F[0])
