"""The cost of `auto` and `rule` on the real tables' test parts, as a share of their rivals'."""

import warnings

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import scorefuse as sf
from benchmarks.harness import geometric_mean, real_table, report

TABLES = (
    "asah", "bssr1", "clinvar", "gpt_detectors", "hatecheck", "laparotomy", "mammography", "poh_bimodal",
    "replay_pad", "sasv2022", "voxceleb1_h",
)  # fmt: skip
FLOOR = 0.001  # added to each cost, so that a few errors on a near-perfect table do not rule the mean
RIVALS = {
    "auto": ("tuned logistic", "logistic at the Bayes threshold", "tuned boosting", "best-single"),
    "rule": ("the swarm", "chair-varshney", "best-single"),
}


def cost(labels, accepted, cost_fp):
    return cost_fp * accepted[labels == 0].mean() + (2 - cost_fp) * (1 - accepted[labels == 1].mean())


def peers(cost_fp):
    def logistic(**options):
        steps = (
            SimpleImputer(strategy="median"),
            StandardScaler(),
            LogisticRegression(max_iter=1000, **options),
        )
        return make_pipeline(*steps)

    def tuned(estimator):
        scoring = make_scorer(cost, greater_is_better=False, cost_fp=cost_fp)
        return TunedThresholdClassifierCV(estimator, scoring=scoring, random_state=0)

    bayes = FixedThresholdClassifier(logistic(class_weight="balanced"), threshold=cost_fp / 2)
    return {
        "tuned logistic": tuned(logistic()),
        "logistic at the Bayes threshold": bayes,
        "tuned boosting": tuned(HistGradientBoostingClassifier(random_state=0)),
    }


def costs_on(name, cost_fp):
    (train, roles), (test, _) = real_table(name), real_table(name, "test")
    signs = [-1 if column in roles.get("lower", ()) else 1 for column in roles["scores"]]
    X, unseen = (part[roles["scores"]].to_numpy() * signs for part in (train, test))
    y, groups = train["label"].to_numpy(), train[roles["group"]] if "group" in roles else None
    fitted = {rival: peer.fit(X, y) for rival, peer in peers(cost_fp).items()}
    methods = {each: each for each in ("auto", "rule", "chair-varshney", "best-single")}
    for title, method in (methods | {"the swarm": sf.methods.Rule(search="swarm")}).items():
        options = {"cost_fp": cost_fp, "cost_fn": 2 - cost_fp, "prior": 0.5, "lower": ()}
        fitted[title] = sf.FusionClassifier(method, **options).fit(X, y, groups=groups)
    return {
        title: cost(test["label"].to_numpy(), each.predict(unseen), cost_fp) for title, each in fitted.items()
    }


if __name__ == "__main__" and real_table(TABLES[0]):
    warnings.simplefilter("ignore")
    runs = [costs_on(name, cost_fp) for name in TABLES for cost_fp in (0.1, 1.0, 1.9)]
    for method, rivals in RIVALS.items():
        for rival in rivals:
            ratios = np.array([(run[method] + FLOOR) / (run[rival] + FLOOR) for run in runs])
            tally = f"lower in {np.sum(ratios < 1)} of {len(runs)}, higher in {np.sum(ratios > 1)}"
            report(f"`{method}` against {rival}", f"{geometric_mean(ratios):.2f}; {tally}")
