"""Each score-level method as it is written with scikit-learn and NumPy.

A peer takes the training scores and labels, and returns a function from new scores to margins that accept
from 0.
"""

import warnings
from functools import partial

import numpy as np
from scipy.special import expit, log_expit
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import roc_curve
from sklearn.mixture import GaussianMixture
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

warnings.simplefilter("ignore", ConvergenceWarning)


def thresholded(score, X, y):
    """`score` minus its threshold of least balanced error."""
    fpr, tpr, thresholds = roc_curve(y, score(X))
    threshold = thresholds[np.argmax(tpr - fpr)]
    return lambda new: score(new) - threshold


def z_scores(X, y):
    return StandardScaler().fit(X).transform


def ratios(X, y):
    lines = [LogisticRegression(class_weight="balanced").fit(column[:, None], y) for column in X.T]
    slopes, biases = np.array([(line.coef_[0, 0], line.intercept_[0]) for line in lines]).T
    return lambda new: new * slopes + biases


def fixed(normaliser, rule):
    def fit(X, y):
        normalise = normaliser(X, y)
        return thresholded(lambda new: rule(normalise(new), axis=1), X, y)

    return fit


def classifier(model, features=None):
    def fit(X, y):
        expand = features(X, y) if features else np.asarray
        fitted = model().fit(expand(X), y)
        return lambda new: fitted.decision_function(expand(new))

    return fit


def log_probabilities(X, y):
    normalise = ratios(X, y)
    return lambda new: log_expit(normalise(new))


def reduced_polynomial(X, y):
    normalise = z_scores(X, y)

    def terms(new):
        z = normalise(new)
        mean = z.mean(axis=1, keepdims=True)
        both = np.hstack([z, mean])
        return np.hstack([both, both * both, both * both * both, z * mean, z * (mean * mean)])

    return terms


def conciliation(X, y):
    normalise = z_scores(X, y)
    classes = [(part.mean(axis=0), 1 / part.var(axis=0)) for part in (normalise(X[y]), normalise(X[~y]))]

    def score(new):
        z = normalise(new)
        positive, negative = (np.abs((z - mean) @ weights) / weights.sum() for mean, weights in classes)
        return negative - positive

    return thresholded(score, X, y)


def templates(X, y):
    normalise = ratios(X, y)
    positive, negative = (expit(normalise(X[side])).mean(axis=0) for side in (y, ~y))

    def score(new):
        chances = expit(normalise(new))
        return np.linalg.norm(chances - negative, axis=1) - np.linalg.norm(chances - positive, axis=1)

    return thresholded(score, X, y)


def mixture(X, most):
    """The components grow until the description length does."""
    best, length = None, np.inf
    for components in range(1, most + 1):
        fitted = GaussianMixture(components, random_state=0).fit(X)
        if (bic := fitted.bic(X)) > length:
            break
        best, length = fitted, bic
    return best


def gmm(X, y, most=8):
    positive, negative = mixture(X[y], most), mixture(X[~y], most)
    return lambda new: positive.score_samples(new) - negative.score_samples(new)


def naive_bayes(X, y):
    each = [gmm(column[:, None], y, most=4) for column in X.T]
    return thresholded(lambda new: sum(f(x[:, None]) for f, x in zip(each, new.T, strict=True)), X, y)


def mlp(solver):
    def fit(X, y):
        normalise = z_scores(X, y)
        network = MLPClassifier(
            (8,), "tanh", solver=solver, alpha=1e-4 if solver == "adam" else 1.0, random_state=0
        )
        network.fit(normalise(X), y)
        return lambda new: network.predict_proba(normalise(new))[:, 1] - y.mean()

    return fit


def boosting(X, y):
    model = HistGradientBoostingClassifier(max_depth=3, monotonic_cst=[1] * X.shape[1], random_state=0).fit(
        X, y
    )
    return lambda new: model.decision_function(new) - np.log(y.sum() / (~y).sum())


def logistic(features=None):
    models = (
        partial(LogisticRegression, class_weight="balanced", solver=s) for s in ("lbfgs", "newton-cholesky")
    )
    return [classifier(model, features) for model in models]


# The fastest of each method's alternatives counts.
PEERS = {
    "min": [fixed(ratios, np.min)],
    "max": [fixed(ratios, np.max)],
    "median": [fixed(ratios, np.median)],
    "mean": [fixed(z_scores, np.mean)],
    "sum": [fixed(ratios, np.sum)],
    "product": [fixed(log_probabilities, np.sum)],
    "weighted-sum": logistic(z_scores),
    "weighted-product": logistic(log_probabilities),
    "conciliation": [conciliation],
    "templates": [templates],
    "gmm": [gmm],
    "naive-bayes": [naive_bayes],
    "qda": [classifier(partial(QuadraticDiscriminantAnalysis, priors=(0.5, 0.5)))],
    "lda": [classifier(partial(LinearDiscriminantAnalysis, solver="lsqr", priors=(0.5, 0.5)))],
    "fisher": [classifier(partial(LinearDiscriminantAnalysis, solver="lsqr", priors=(0.5, 0.5)))],
    "svm": [classifier(partial(LinearSVC, class_weight="balanced"), z_scores)],
    "logistic": logistic(),
    "polynomial": [classifier(partial(RidgeClassifier, class_weight="balanced"), reduced_polynomial)],
    "mlp": [mlp("lbfgs"), mlp("adam")],
    "boosting": [boosting],
}
