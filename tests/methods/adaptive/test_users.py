import numpy as np
import pytest
from scipy.stats import multivariate_normal

import scorefuse as sf
from scorefuse.methods import UserLda, UserNorm, UserQda
from scorefuse.model.chain import transform
from scorefuse.trials.arrays import as_inputs
from tests.methods.adaptive.tables import by_user, error, fitted, scores_only

METHODS = ["logistic", "user-lda", "user-qda", *(UserNorm(norm=norm) for norm in ("z", "eer", "f", "llr"))]


def front(model, columns, forms):
    return transform(model.forms[:forms], as_inputs(columns, model.detectors, model.roles))


@pytest.mark.parametrize("norm", ["z", "eer", "f"])
def test_norms_follow_their_formulas_up_to_a_common_scale(norm):
    columns, labels = by_user(1000, 0, users=5)
    scores, expected = columns["a"], np.empty(1000)
    for user in set(columns["user"]):
        own = columns["user"] == user
        (low, low_sd), (high, high_sd) = (
            (x.mean(), x.std(ddof=1)) for x in (scores[own & ~labels], scores[own & labels])
        )
        expected[own] = {
            "z": (scores[own] - low) / low_sd,
            "eer": scores[own] - (low * high_sd + high * low_sd) / (low_sd + high_sd),
            "f": (scores[own] - low) / (high - low),
        }[norm]
    model = fitted(UserNorm(norm=norm, shrinkage=0), (columns, labels), user="user")
    assert np.corrcoef(front(model, columns, 2)[:, 0], expected)[0, 1] == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("method", [UserLda, UserQda])
def test_discriminants_match_scipy_for_known_and_unknown_users(method):
    columns, labels = by_user(1500, 0, users=3)
    model = fitted(method(shrinkage=0), (columns, labels), user="user")
    scores = np.column_stack([columns["a"], columns["b"]])
    for user, own, ddof in (("u1", columns["user"] == "u1", 1), ("new", True, 0)):
        classes = scores[own & labels], scores[own & ~labels]
        covariances = [np.cov(each.T, ddof=ddof) for each in classes]
        if method is UserLda:
            covariances = [np.mean(covariances, axis=0)] * 2
        high, low = (
            multivariate_normal(x.mean(0), cov).logpdf(scores)
            for x, cov in zip(classes, covariances, strict=True)
        )
        ratios = front(model, columns | {"user": [user] * 1500}, 3)[:, 0]
        np.testing.assert_allclose(ratios, high - low, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_known_users_gain_and_unknown_ones_get_the_global_model(method):
    train, (columns, labels) = by_user(3000, 0), by_user(10_000, 1)
    model, plain = fitted(method, train, user="user"), fitted("logistic", scores_only(train))
    assert error(model, (columns, labels)) < 0.6 * error(plain, (columns, labels))
    strangers, nameless = (columns | {"user": [name] * 10_000} for name in ("stranger", None))
    assert np.mean(model.decide(strangers) == plain.decide(columns)) > 0.97
    np.testing.assert_array_equal(model.score(strangers), model.score(nameless))


def test_users_that_do_not_differ_are_not_used():
    train = by_user(2000, 0, effect=0)
    model = fitted("logistic", train, user="user")
    np.testing.assert_allclose(model.score(train[0]), fitted("logistic", scores_only(train)).score(train[0]))
    assert model.notes[0] == "Column 'user' is not used: cross-validation showed no clear gain."


@pytest.mark.parametrize("method", ["logistic", "user-lda"])
def test_thousands_of_users_with_few_trials_each(method):
    train, new = by_user(16_000, 0, users=2000), by_user(10_000, 1, users=2000)
    plain = fitted("logistic", scores_only(train))
    assert error(fitted(method, train, user="user"), new) < 0.8 * error(plain, new)


def test_a_threshold_for_a_requirement_is_not_flattered_by_the_users_own_trials():
    train, (columns, labels) = by_user(6000, 0, users=600), by_user(20_000, 1, users=600)
    model = fitted("logistic", train, user="user", require="tpr>=0.9", confidence=None)
    assert model.decide(columns)[labels].mean() > 0.88


def test_too_many_numbers_are_refused():
    columns = {f"d{at}": np.arange(2000.0) for at in range(60)} | {"user": np.arange(2000)}
    with pytest.raises(sf.InputError, match="holds 2,000 users"):
        fitted("user-qda", (columns, np.arange(2000) % 2), user="user")
