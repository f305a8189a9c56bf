"""Densities and their fits against SciPy, scikit-learn and plain loops."""

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.mixture import GaussianMixture
from sklearn.naive_bayes import GaussianNB

import scorefuse as sf
from scorefuse import methods
from scorefuse.methods.score.solvers.em import Mixture, expect, factorised, in_blocks
from scorefuse.model.forms.densities import Gaussian, Impute, MixtureRatio
from scorefuse.model.program import Program
from tests.methods.score.fitting import cllr, fit, fused, run, table

X, Y = table()
GAPPY = np.where(np.arange(400)[:, None] % 5 == np.arange(3), np.nan, X)[:40]


def covariance_of(density):
    if density.covariance:
        return np.array(density.covariance)
    factors = np.reshape(density.factors, (-1, len(density.mean)))
    return np.diag(density.noise) + factors.T @ factors


def marginal(mean, covariance, row):
    seen = ~np.isnan(row)
    return multivariate_normal(np.array(mean)[seen], covariance[np.ix_(seen, seen)]).logpdf(row[seen])


def completed(mean, covariance, row):
    """The row's conditional mean and covariance."""
    seen = ~np.isnan(row)
    gain = covariance[:, seen] @ np.linalg.inv(covariance[np.ix_(seen, seen)])
    return mean + gain @ (row - mean)[seen], covariance - gain @ covariance[seen]


def random_density(rng, rank, width=5):
    mean, factors = rng.normal(size=width).tolist(), rng.normal(size=(width if rank is None else rank, width))
    if rank is None:
        return Gaussian(weight=0.5, mean=mean, covariance=(factors.T @ factors + np.eye(width)).tolist())
    return Gaussian(
        weight=0.5, mean=mean, noise=rng.uniform(0.5, 2, width).tolist(), factors=factors.tolist()
    )


@pytest.mark.parametrize("rank", [None, 0, 1, 3])
def test_missing_scores_are_marginalised_out(rank):
    rng = np.random.default_rng(0)
    mixtures = [(random_density(rng, rank), random_density(rng, rank)) for _ in range(2)]
    rows = table(30, 5, gaps=0.25)[0]
    logs = np.array(
        [[[marginal(c.mean, covariance_of(c), row) for c in mixture] for mixture in mixtures] for row in rows]
    )
    ratio = MixtureRatio(positives=mixtures[0], negatives=mixtures[1])
    np.testing.assert_allclose(run([ratio], rows)[:, 0], logsumexp(logs, axis=2) @ [1, -1], atol=1e-10)
    assert run([ratio], np.full((1, 5), np.nan)) == 0

    density = mixtures[0][0]
    means = [completed(np.array(density.mean), covariance_of(density), row)[0] for row in rows]
    np.testing.assert_allclose(run([Impute(density=density)], rows), means, atol=1e-10)


@pytest.mark.parametrize(
    "fields",
    [
        {"covariance": [[1.0, 2.0], [2.0, 1.0]]},
        {"covariance": [[1.0, 0.0]]},
        {"noise": [1.0, 0.0]},
        {"noise": [1.0, 1.0], "factors": [[1.0]]},
        {},
    ],
)
def test_an_improper_density_is_refused(fields):
    with pytest.raises(ValueError, match="validation error"):
        Gaussian(mean=[0.0, 0.0], **fields)


@pytest.mark.parametrize(
    ("size", "width", "gaps"), [(25, 4, 0.0), (25, 4, 0.2), (300, 3, 0.4), (25, 26, 0.0), (25, 26, 0.05)]
)
def test_the_expectation_step_matches_a_loop_over_rows(size, width, gaps):
    rng = np.random.default_rng(0)
    densities = [random_density(rng, None, width) for _ in range(2)]
    means, covariances = np.array([d.mean for d in densities]), np.array([d.covariance for d in densities])
    rows, weights, shares = table(size, width, gaps=gaps)[0], rng.uniform(1, 3, size), np.array([0.3, 0.7])
    rows[np.isnan(rows).all(axis=1), 0] = 0.5  # SciPy has no density of no columns
    likelihood, counts, sums, products = 0.0, np.zeros(2), np.zeros_like(means), np.zeros_like(covariances)
    for row, weight in zip(rows, weights, strict=True):
        logs = np.log(shares) + [marginal(*each, row) for each in zip(means, covariances, strict=True)]
        likelihood += weight * (logsumexp(logs) + np.isfinite(row).sum() * np.log(2 * np.pi) / 2)
        for at, part in enumerate(weight * np.exp(logs - logsumexp(logs))):
            mean, doubt = completed(means[at], covariances[at], row)
            counts[at] += part
            sums[at] += part * mean
            products[at] += part * (np.outer(mean, mean) + doubt)
    found = expect(Mixture(shares, means, covariances), in_blocks(rows, weights))
    for ours, theirs in zip(found, (likelihood, counts, sums, products), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-8)


def normal_ratio(covariances):
    sides = zip((X[Y].mean(0), X[~Y].mean(0)), covariances, strict=True)
    return np.subtract(*([marginal(mean, covariance, row) for row in GAPPY] for mean, covariance in sides))


COVARIANCES = np.cov(X[Y].T, bias=True), np.cov(X[~Y].T, bias=True)


def test_qda_is_the_ratio_of_two_normals():
    np.testing.assert_allclose(
        fused(methods.Qda(shrinkage=0), X, Y, GAPPY), normal_ratio(COVARIANCES), atol=1e-5
    )


@pytest.mark.parametrize(
    ("method", "gamma"),
    [
        (methods.Lda(shrinkage=0), Y.mean()),
        (methods.Lda(gamma=0, shrinkage=0), 0),
        (methods.Fisher(shrinkage=0), 0.5),
    ],
)
def test_lda_shares_one_covariance(method, gamma):
    shared = gamma * COVARIANCES[0] + (1 - gamma) * COVARIANCES[1]
    np.testing.assert_allclose(fused(method, X, Y, GAPPY), normal_ratio([shared] * 2), atol=1e-5)


def test_lda_matches_scikit_learn_and_prints_as_a_sum():
    model = sf.FusionClassifier(methods.Lda(shrinkage=0)).fit(X, Y).model_
    peer = LinearDiscriminantAnalysis(solver="lsqr").fit(X, Y)
    np.testing.assert_allclose(model.forms[-1].weights, peer.coef_[0], rtol=1e-6)
    assert " * x2 " in str(model)


def test_tuning_gamma_helps_where_the_classes_differ_in_shape():
    def draw(seed):
        rng = np.random.default_rng(seed)
        labels = rng.random(3000) < 0.05
        return rng.standard_normal((3000, 2)) * np.where(labels[:, None], [4, 1], [0.3, 1]) + 3 * labels[
            :, None
        ], labels

    new, truth = draw(1)
    plain, tuned = (
        sf.evaluate(truth, fused(methods.Lda(gamma=g), *draw(0), new)).min_cllr for g in ("prior", "tuned")
    )
    assert tuned < plain


def test_naive_bayes_of_one_component_matches_scikit_learn():
    scores, labels = table(20_000)
    peer = GaussianNB(priors=[0.5, 0.5]).fit(scores, labels).predict_joint_log_proba(X.clip(-2, 2)) @ [-1, 1]
    np.testing.assert_allclose(fused(methods.NaiveBayes(1), scores, labels, X.clip(-2, 2)), peer, atol=0.01)


def clusters(trials, seed, gaps=0.0):
    """Positives in one cluster, and negatives in three around it."""
    rng = np.random.default_rng(seed)
    cluster = rng.integers(4, size=trials)
    scores = np.array([[3, 3, 3], [-2, 3, 3], [3, -2, 3], [3, 3, -2]])[cluster] + rng.standard_normal(
        (trials, 3)
    )
    return np.where(rng.random(scores.shape) < gaps, np.nan, scores), cluster == 0, cluster


@pytest.mark.parametrize(("components", "gaps"), [("bic", 0.0), ("bic", 0.15), ("validation", 0.0)])
def test_the_number_of_components_is_found(components, gaps):
    assert fit(methods.Gmm(components), *clusters(1200, 0, gaps)[:2]).details["components"] == (1, 3)


@pytest.mark.parametrize("trials", [2000, 50_000])
def test_mixtures_are_as_good_as_scikit_learns(trials):
    (scores, labels, _), (new, truth, _) = clusters(trials, 0), clusters(5000, 1)
    peers = [
        GaussianMixture(3, random_state=0).fit(scores[side]).score_samples(new) for side in (labels, ~labels)
    ]
    assert cllr(fused(methods.Gmm(3), scores, labels, new), truth) < cllr(np.subtract(*peers), truth) + 0.004


@pytest.mark.parametrize("method", [methods.Qda(), methods.Logistic()])
def test_kinds_of_negative_give_a_ratio_against_their_mixture(method):
    (scores, labels, kinds), (new, truth, _) = clusters(2000, 0), clusters(3000, 1)
    with_kinds = cllr(fused(method, scores, labels, new, kinds=kinds), truth)
    assert with_kinds < 0.07 and with_kinds < 0.7 * cllr(fused(method, scores, labels, new), truth)


@pytest.mark.parametrize("method", [methods.Gmm(), methods.Qda(), methods.Lda()])
def test_wide_tables_keep_a_small_graph(method):
    forms = fit(method, *table(600, 40, gaps=0.02)).forms
    new, truth = table(500, 40, gaps=0.3, seed=1)
    assert sf.evaluate(truth, run(forms, new)[:, 0]).auc > 0.93
    assert len(Program.trace(forms[-1].apply, 40).steps) < 10_000


def test_tied_scores_do_not_collapse_a_mixture():
    (scores, labels), (new, truth) = table(1500), table(1500, seed=1)
    best = cllr(fused(methods.Qda(), scores, labels, new), truth)
    assert (
        cllr(fused(methods.Gmm(), scores.round().clip(-1, 3), labels, new.round().clip(-1, 3)), truth)
        < best + 0.12
    )


def test_one_factor_of_a_wide_covariance_is_that_of_its_whole_decomposition():
    covariance = np.cov(table(500, 160)[0].T)
    (noise, factors), (noises, stacked) = factorised(covariance, 1), factorised(covariance[None], 1)
    np.testing.assert_allclose(noise, noises[0])
    np.testing.assert_allclose(factors.T @ factors, stacked[0].T @ stacked[0])
