"""Small synthetic tables, and a method's bare fused score."""

import numpy as np

from scorefuse.methods.method import Task
from scorefuse.model.chain import transform
from scorefuse.trials.arrays import as_inputs, as_trials


def table(trials=400, detectors=3, *, share=0.4, gaps=0.0, seed=0):
    """Correlated normal scores, on which the positives are higher and more spread."""
    rng = np.random.default_rng(seed)
    labels = rng.random(trials) < share
    scores = 0.8 * rng.standard_normal((trials, detectors)) + 0.6 * rng.standard_normal((trials, 1))
    scores[labels] = 1.3 * scores[labels] + np.linspace(1.2, 2.4, detectors)
    scores[rng.random(scores.shape) < gaps] = np.nan
    return scores, labels


def run(forms, scores):
    with np.errstate(over="raise", divide="raise"):
        return transform(tuple(forms), as_inputs(np.asarray(scores, dtype=float)))


def fit(method, scores, labels, **roles):
    return method.fit(as_trials(scores, labels, **roles), Task())


def fused(method, scores, labels, new=None, **roles):
    return run(fit(method, scores, labels, **roles).forms, scores if new is None else new)[:, 0]


def cllr(llr, labels):
    return (np.logaddexp(0, -llr[labels]).mean() + np.logaddexp(0, llr[~labels]).mean()) / np.log(4)
