"""A frozen model's throughput and latency, against scikit-learn pipelines of the same size."""

import argparse
import statistics
import time

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import scorefuse as sf
from benchmarks.harness import report, synthetic, timed
from scorefuse.model.forms.columns import Branches
from scorefuse.model.forms.trees import Trees

DETECTORS, COMPONENTS = 8, 4


class MixtureRatio(BaseEstimator):
    def fit(self, X, y):
        self.mixtures_ = [GaussianMixture(COMPONENTS, random_state=0).fit(X[rows]) for rows in (y, ~y)]
        return self

    def predict(self, X):
        positive, negative = (mixture.score_samples(X) for mixture in self.mixtures_)
        return positive >= negative


def attacked(trials, seed):
    """Synthetic trials in which most negatives fool half the detectors, so that trees have work to do."""
    scores, labels = synthetic(trials, DETECTORS, seed=seed)
    scores[0::3, :4] += 2 * ~labels[0::3, None]
    scores[1::3, 4:] += 2 * ~labels[1::3, None]
    return scores, labels


def trees_in(forms):
    branches = (chain for form in forms if isinstance(form, Branches) for chain in form.chains)
    return sum(len(form.trees) for form in forms if isinstance(form, Trees)) + sum(map(trees_in, branches))


def pairs():
    """Yield (name, model, pipeline), fitted on the same synthetic trials."""
    scores, labels = attacked(50_000, seed=0)

    def ours(method):
        return sf.FusionClassifier(method=method).fit(scores, labels).model_

    yield (
        "logistic",
        ours("logistic"),
        make_pipeline(StandardScaler(), LogisticRegression()).fit(scores, labels),
    )
    yield (
        "mixture",
        ours(sf.methods.Gmm(components=COMPONENTS)),
        make_pipeline(MixtureRatio()).fit(scores, labels),
    )
    boosting = ours(sf.methods.Boosting(monotone=False))  # as the peer's trees are
    trees = trees_in(boosting.forms)
    peer = HistGradientBoostingClassifier(
        max_iter=trees, max_depth=sf.methods.Boosting().depth, early_stopping=False
    )
    yield f"boosting ({trees} trees)", boosting, make_pipeline(peer).fit(scores, labels)


def latency(decide, trials):
    """The median seconds of a call on one trial."""
    times = []
    for row in range(len(trials)):
        trial, start = trials[row : row + 1], time.perf_counter()
        decide(trial)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main(trials):
    scores, labels = attacked(trials, seed=1)
    for name, model, pipeline in pairs():
        model.decide(scores)
        ours, accepted = timed(lambda model=model: model.decide(scores))
        theirs, predicted = timed(lambda pipeline=pipeline: pipeline.predict(scores))
        errors = f"errors {np.mean(accepted != labels):.2%} and {np.mean(predicted != labels):.2%}"
        measured = f"{theirs / ours:.1f}x faster ({ours:.3f} s against {theirs:.2f} s; {errors})"
        report(f"`decide` on {trials:,} x {DETECTORS}, {name}", measured, "2x")
        ours, theirs = latency(model.decide, scores[:2000]), latency(pipeline.predict, scores[:2000])
        measured = f"{theirs / ours:.0f}x lower ({ours * 1e6:.1f} us against {theirs * 1e6:.0f} us)"
        report(f"Latency of one trial, {name}", measured, "10x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", type=int, nargs="?", default=10_000_000)
    main(parser.parse_args().trials)
