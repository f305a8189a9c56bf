"""The speed of `auto` and `compare` against scikit-learn."""

import warnings

from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, TunedThresholdClassifierCV, cross_validate
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import scorefuse as sf
from benchmarks.harness import real_table, report, synthetic, timed

COUNTERPARTS = {
    "logistic": LogisticRegression(class_weight="balanced"),
    "lda": LinearDiscriminantAnalysis(priors=[0.5, 0.5]),
    "qda": QuadraticDiscriminantAnalysis(priors=[0.5, 0.5]),
    "svm": LinearSVC(class_weight="balanced"),
    "mlp": MLPClassifier((16,), early_stopping=True, random_state=0),
    "boosting": HistGradientBoostingClassifier(class_weight="balanced", random_state=0),
}


def cost(labels, accepted):
    return accepted[labels == 0].mean() + 1 - accepted[labels == 1].mean()


def auto_against_boosting():
    if (found := real_table("clinvar")) is None:
        return
    (train, roles), (test, _) = found, real_table("clinvar", "test")
    X, y = train[roles["scores"]].to_numpy(), train["label"].to_numpy()
    ours, theirs = (
        sf.FusionClassifier(),
        TunedThresholdClassifierCV(HistGradientBoostingClassifier(random_state=0)),
    )
    ours.fit(X, y)
    seconds = [timed(lambda each=each: each.fit(X, y), budget=10)[0] for each in (ours, theirs)]
    costs = [
        cost(test["label"].to_numpy(), each.predict(test[roles["scores"]].to_numpy()))
        for each in (ours, theirs)
    ]
    report(
        "`auto` on clinvar, against TunedThresholdClassifierCV over HistGradientBoostingClassifier",
        f"{seconds[1] / seconds[0]:.1f}x ({seconds[0]:.2f} s); cost {costs[0]:.3f} against {costs[1]:.3f}",
        "no slower",
    )


def compare_against_cross_validate(trials, detectors):
    X, y = synthetic(trials, detectors)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)

    def cross_validated(estimators):
        def run(jobs):
            options = {"cv": folds, "scoring": ("balanced_accuracy", "roc_auc"), "n_jobs": jobs}
            return [
                cross_validate(each, X, y, **options)["test_balanced_accuracy"].mean() for each in estimators
            ]

        seconds, accuracies = min(timed(lambda jobs=jobs: run(jobs), repeats=2, budget=5) for jobs in (1, -1))
        return seconds, 2 * (1 - max(accuracies))

    def compared():
        return sf.compare(X, y, methods=list(COUNTERPARTS), repeats=1)

    compared()
    seconds, table = timed(compared)
    singles = [sf.methods.BestSingle(f"x{column}") for column in range(detectors)]
    peers = {
        "scikit-learn's own six": [make_pipeline(StandardScaler(), each) for each in COUNTERPARTS.values()],
        "the same rows as FusionClassifiers": [
            sf.FusionClassifier(each) for each in (*COUNTERPARTS, *singles)
        ],
    }
    for name, estimators in peers.items():
        theirs, best = cross_validated(estimators)
        report(
            f"`compare`, synthetic {trials:,} x {detectors}, against cross_validate of {name}",
            f"{theirs / seconds:.1f}x ({seconds:.2f} s); best cost {table['cost'][0]:.3f} against {best:.3f}",
            "3x",
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    auto_against_boosting()
    for shape in ((5600, 5), (100_000, 8)):
        compare_against_cross_validate(*shape)
