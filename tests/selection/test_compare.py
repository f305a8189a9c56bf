from dataclasses import dataclass

import numpy as np
import pytest

import scorefuse as sf
from tests.tables import scores_and_labels

X, Y = scores_and_labels(trials=1000)
QUICK = ["mean", "logistic"]


@dataclass(frozen=True)
class Refuses(sf.methods.Method):
    def fit(self, trials, task):
        raise sf.InputError("it needs a miracle")


def test_every_applicable_method_and_detector_gets_a_row():
    table = sf.compare(X[:200], Y[:200], folds=2, repeats=1)
    assert {"auto", "rule", "gmm", "cascade", "x0", "x1", "x2"} <= set(table["method"])
    assert table["reason"].is_null().all()
    assert table["cost"].is_sorted()
    assert ((table["cost_low"] <= table["cost"]) & (table["cost"] <= table["cost_high"])).all()
    assert np.allclose(table["cost"], table["fpr"] + 1 - table["tpr"])
    assert np.allclose(table["difference"], table["cost"] - table["cost"][0])


def test_a_failure_is_a_row_with_its_reason():
    last = sf.compare(X, Y, methods=["mean", Refuses()]).row(-1, named=True)
    assert (last["method"], last["reason"], last["cost"]) == ("Refuses", "it needs a miracle", None)


def test_a_test_part_gives_the_figures_of_fitting_and_deciding():
    row = sf.compare(X[:500], Y[:500], methods=["lda"], test=(X[500:], Y[500:])).filter(method="lda")
    accepted = sf.FusionClassifier("lda").fit(X[:500], Y[:500]).predict(X[500:])
    assert row["tpr"][0] == pytest.approx(accepted[Y[500:] == 1].mean())


def test_the_thread_count_does_not_matter():
    one, two = (sf.compare(X, Y, methods=QUICK, n_jobs=jobs).drop("fit_seconds") for jobs in (1, 2))
    assert one.equals(two)


def test_subjects_cannot_be_memorised():
    rng = np.random.default_rng(0)
    subjects = np.arange(2000) % 40
    scores = rng.standard_normal((40, 3))[subjects] + 0.01 * rng.standard_normal((2000, 3))
    method = [sf.methods.Boosting(monotone=False)]
    leaky, honest = (
        sf.compare(scores, subjects % 2, groups, methods=method).filter(method="boosting")["cost"][0]
        for groups in (None, subjects)
    )
    assert leaky < 0.2 < 0.6 < honest


def test_contributions_tell_useful_from_redundant_and_useless():
    rng = np.random.default_rng(0)
    labels = np.arange(3000) % 2
    a, b, noise = rng.standard_normal((3, 3000))
    columns = {"a": a + 2 * labels, "twin": 5 * (a + 2 * labels), "b": b + 2 * labels, "noise": noise}
    found = sf.contributions(columns, labels, method="logistic")
    assert found.table["detector"][0] == "b"
    assert found.table["loss_low"][0] > 0.05 > found.table["loss_high"][1:].max()
    assert [pair[:2] for pair in found.redundant] == [("a", "twin")]
    assert found.smallest in (("a", "b"), ("twin", "b"))
