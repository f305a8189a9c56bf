"""The paper's ensemble: ten one-hidden-layer networks that differ in width, training sample and features."""

import numpy as np
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.core.problem import Problem
from pymoo.operators.crossover.ux import UniformCrossover
from pymoo.operators.mutation.bitflip import BitflipMutation
from pymoo.optimize import minimize
from sklearn.base import BaseEstimator
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_selection import SelectorMixin
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import validate_data

WIDTHS = range(6, 26, 2)


def ten_networks():
    """Named estimators for `scorefuse.EnsembleFusionClassifier`."""
    return [(f"net{number}", _network(width, number)) for number, width in enumerate(WIDTHS, 1)]


def _network(width, seed):
    network = MLPClassifier([width], learning_rate_init=0.01, early_stopping=True, n_iter_no_change=3)
    # A bag of one trains on a bootstrap sample, and seeds every step.
    steps = make_pipeline(StandardScaler(), GeneticSelector(), network)
    return BaggingClassifier(steps, n_estimators=1, random_state=seed)


class GeneticSelector(SelectorMixin, BaseEstimator):
    """Keeps the features that a genetic search finds to separate two classes best.

    A subset's merit is the squared Mahalanobis distance between the class means, less `price` per feature.
    """

    def __init__(self, start=30, price=0.02, population=30, generations=15, random_state=None):
        self.start = start
        self.price = price
        self.population = population
        self.generations = generations
        self.random_state = random_state

    def fit(self, X, y):
        X, y = validate_data(self, X, y)
        rng = np.random.default_rng(self.random_state)
        search = GA(
            pop_size=self.population,
            sampling=rng.random((self.population, X.shape[1])) < self.start / X.shape[1],
            crossover=UniformCrossover(),
            mutation=BitflipMutation(),
        )
        subsets = _Subsets(X, y == y.max(), self.price)
        self.support_ = minimize(subsets, search, ("n_gen", self.generations), seed=rng.integers(2**31)).X
        return self

    def _get_support_mask(self):
        return self.support_


class _Subsets(Problem):
    def __init__(self, X, positive, price):
        super().__init__(n_var=X.shape[1], n_obj=1, xl=0, xu=1, vtype=bool)
        means = np.array([X[~positive].mean(axis=0), X[positive].mean(axis=0)])
        self.gap, self.price = means[1] - means[0], price
        self.spread = np.cov(X - means[1 * positive], rowvar=False) + 1e-6 * np.eye(X.shape[1])

    def _evaluate(self, subsets, out):
        out["F"] = np.array([self.price * kept.sum() - self._distance(kept) for kept in subsets])

    def _distance(self, kept):
        return self.gap[kept] @ np.linalg.solve(self.spread[np.ix_(kept, kept)], self.gap[kept])
