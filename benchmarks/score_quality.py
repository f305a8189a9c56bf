"""Held-out quality of the score-level methods on real tables: python -m benchmarks.score_quality"""

import numpy as np
import polars as pl

import scorefuse as sf
from benchmarks.harness import real_table, report
from benchmarks.score_peers import PEERS

FOLDS = 5
RESPLITS = 10


def fit(method, frame, roles, kind=None):
    kinds = None if kind is None else frame[kind]
    classifier = sf.FusionClassifier(method, lower=roles.get("lower", ()))
    return classifier.fit(
        frame[roles["scores"]], frame["label"], groups=frame[roles["group"]], kinds=kinds
    ).model_


def spoofing():
    """The method is chosen by cross-validation over the train part's speakers."""
    (train, roles), (test, _) = real_table("sasv2022"), real_table("sasv2022", "test")
    fold = (train[roles["group"]].rank("dense") % FOLDS).to_numpy()

    def validated_eer(method):
        scores = np.empty(len(train))
        for part in range(FOLDS):
            model = fit(method, train.filter(fold != part), roles, "trial_type")
            scores[fold == part] = model.score(train.filter(fold == part))
        return sf.evaluate(train["label"], scores).eer

    best = min(PEERS, key=validated_eer)
    for method, why in ((best, "chosen on the train part"), ("logistic", "for reference")):
        result = sf.evaluate(test["label"], fit(method, train, roles, "trial_type").score(test))
        measured = f"{result.eer:.2%} on the hull, {result.eer_crossing:.2%} at the crossing"
        report(f"sasv2022 test EER, `{method}` {why}", measured, "1.42%")


def biometrics():
    """The split that is given, and random halves of its people: a pair across the halves is dropped."""
    (train, roles), (test, _) = real_table("bssr1"), real_table("bssr1", "test")

    def missed(train, test):
        scores = fit("gmm", train, roles).score(test)
        return sf.evaluate(test["label"], scores).point_at(fpr=0.001).fnr

    whole, rates = pl.concat([train, test]), []
    people, sides = whole["row_subject"].unique().sort(), pl.col("row_subject", "col_subject")
    for seed in range(RESPLITS):
        inside = sides.is_in(people.sample(fraction=0.5, seed=seed).to_list())
        rates.append(
            missed(whole.filter(pl.all_horizontal(inside)), whole.filter(pl.all_horizontal(~inside)))
        )
    measured = f"{np.mean(rates):.2%} over {RESPLITS} resplits, {missed(train, test):.2%} on the given split"
    report("bssr1 test FNR at FPR 0.1%, `gmm`", measured, "0.4%")


if __name__ == "__main__":
    if real_table("sasv2022") is None:
        raise SystemExit("set SCOREFUSE_DATA to the folder of real tables")
    spoofing()
    biometrics()
