"""Cut-offs at the data's precision, votes that never change, and few detectors, on synthetic scores."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import scorefuse as sf
from scorefuse.io.dataset import Dataset
from scorefuse.methods import Rule
from scorefuse.model.forms.rule import RuleMargin
from scorefuse.policy.decision import Policy
from scorefuse.training import pipeline
from scorefuse.training.cutoffs import readable, rounded_up
from scorefuse.trials.arrays import as_trials


def clinic(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < 0.5
    return pl.DataFrame(
        {
            "grade": np.clip((rng.normal(size=rows) + 1.8 + 1.5 * y).round(), 1, 5),
            "marker": (rng.normal(size=rows) + 4 + 1.5 * y).round(2),
            "pressure": (10 * rng.normal(size=rows) + 90 - 12 * y).round(1),
            "label": y,
        }
    )


def wide(rows=600, seed=0, shifts=(0, 2, 0, 0, -2, 0)):
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < 0.5
    scores = rng.normal(size=(rows, len(shifts))) + np.outer(y, shifts)
    return pl.DataFrame(scores, [f"s{at}" for at in range(len(shifts))], orient="row").with_columns(label=y)


@pytest.mark.parametrize("require", [None, "tpr>=0.95", "fpr<=0.05"])
@pytest.mark.parametrize("method", ["rule", "and", "or", "majority", "ibc", "bks", "best-single"])
def test_cut_offs_have_the_precision_and_range_of_the_data(method, require, monkeypatch):
    frame, fresh = clinic(), clinic(5000, seed=1)
    X, y = frame.drop("label"), frame["label"]
    model = sf.FusionClassifier(method, require=require).fit(X, y).model_
    cuts = re.findall(r"(grade|marker|pressure) ([<>]=) ([\d.]+)", str(model))
    assert cuts
    for name, sign, number in cuts:
        assert len(number.partition(".")[2]) <= {"grade": 0, "marker": 2, "pressure": 1}[name]
        assert 0 < (X[name] >= float(number) if sign == ">=" else X[name] <= float(number)).mean() < 1
    monkeypatch.setattr(pipeline, "readable", lambda model, *_: model)
    raw = sf.FusionClassifier(method, require=require).fit(X, y).model_
    assert raw.certificate == model.certificate
    assert (raw.decide(X) == model.decide(X)).all()
    inside = fresh.filter(pl.col(name).is_between(X[name].min(), X[name].max()) for name in X.columns)
    assert (raw.decide(inside) == model.decide(inside)).all()


@pytest.mark.parametrize("stored", [pl.all(), pl.all().cast(pl.Float32), pl.all() * 3 / 7 * 7 / 3], ids=str)
@pytest.mark.parametrize(
    ("method", "options"),
    [("min-max", {}), ("rule", {"cost_review": 0.1}), ("rule", {"require": "fpr<=5%"}), ("cascade", {})],
)
def test_printed_cut_offs_are_short_and_true_however_scores_are_stored(method, options, stored, tmp_path):
    frame = clinic().drop("grade")
    X = frame.drop("label").select(stored)
    sf.FusionClassifier(method, **options).fit(X, frame["label"]).model_.save(tmp_path / "model.json")
    model = sf.load(tmp_path / "model.json")
    cuts = re.findall(r"(?<!\* )(marker|pressure) [<>]=? \d+\.?(\d*)", str(model))
    half_step = not X.equals(frame.drop("label"))  # keeps clear of scores on both sides of their decimal
    assert cuts and all(
        len(digits) <= {"marker": 2, "pressure": 1}[name] + half_step for name, digits in cuts
    )
    if method != "cascade":
        assert np.array_equal(sf.rule(str(model).partition(", else")[0]).decide(X), model.decide(X))


@pytest.mark.parametrize("method", ["rule", "and", "ibc"])
def test_no_cut_off_parts_scores_that_differ_only_by_rounding(method):
    for seed in range(8):
        rng, y = np.random.default_rng(seed), np.arange(300) % 2
        X = (10 * rng.normal(y, size=(3, 300))).round().T * 0.1 + rng.integers(0, 5, (300, 3)) * 0.1
        assert not re.search(r"\.\d{3}", str(sf.FusionClassifier(method).fit(X, y).model_))


def test_a_saved_margin_prints_at_the_precision_of_its_scores():
    model = sf.load(Path(__file__).parents[1] / "model/version_2/min-max.json")
    assert str(model) == "accept when a >= 0.1 and b >= 0"


def test_a_threshold_from_costs_prints_as_the_weights_do():
    frame = clinic()
    model = sf.fit(frame, "logistic", cost_fp=10, prior=0.5).model
    assert model.threshold == pytest.approx(np.log(10), abs=1e-12) and str(model).endswith(">= 2.30259")


def test_rounding_follows_the_scores():
    scores = np.random.default_rng(0).lognormal(0, 3, 3000)
    assert rounded_up(4.329985, scores.round(2)) == 4.33
    assert rounded_up(-4.329985, -scores.round(2)) == -4.32
    assert rounded_up(4.329985, scores.round(2).astype(np.float32).astype(float)) == 4.325
    assert rounded_up(12.3456, np.array([float(f"{each:.3g}") for each in scores])) == 12.4
    assert rounded_up(4.329985, scores) == 4.329985
    assert rounded_up(0.1 + 0.2, scores) == 0.3
    assert rounded_up(4.329985e-20, scores.round(2) * 1e-20) == 4.325e-20
    assert rounded_up(0.0796, (0.05 + scores / (1 + scores)).astype(np.float32).astype(float)) == 0.0796


def tidied(text, X, on_missing="reject", **fields):
    model = replace(sf.rule(text, on_missing), **fields)
    trials = as_trials({name: X[name] for name in model.detectors}, np.arange(len(X["a"])) % 2)
    return str(readable(model, [Dataset(trials)], True)).removeprefix("accept when ")


def test_a_vote_that_never_changes_goes_or_says_that_a_score_is_there():
    X = {"a": np.arange(40.0) % 5 + 1, "b": np.arange(40.0), "c": np.r_[np.nan, np.arange(39.0) % 3]}
    assert tidied("a >= 0.57 and b >= 7.5", X) == "b >= 8"
    assert tidied("at least 2 of (a >= 9, b >= 7, c >= 1)", X) == "b >= 7 and c >= 1"
    assert tidied("c >= -1 and b >= 7", X) == "c is present and b >= 7"
    assert tidied("c >= 9 or b >= 7", X, "accept") == "c is missing or b >= 7"


@pytest.mark.parametrize("on_missing", ["reject", "accept"])
@pytest.mark.parametrize("options", [{"cost_review": 0.05}, {"require": "fpr<=2%, fnr<=2%, review<=90%"}])
@pytest.mark.parametrize("method", ["rule", "majority"])
def test_a_rule_with_review_has_no_constant_vote_and_reads_true_beyond_the_data(method, options, on_missing):
    frame = clinic(1500).with_columns((3 * (pl.col("marker") - 4)).exp().round(2))  # a long tail
    X = frame.drop("label")
    model = sf.FusionClassifier(method, on_missing=on_missing, **options).fit(X, frame["label"]).model_
    for vote in re.findall(r"\w+ [<>]= [-\d.]+", str(model)):
        assert 0 < sf.rule(vote).decide(X).mean() < 1
    wild = X.select(((pl.all() - pl.all().mean()) * 20 + pl.all().mean()).round().shuffle(0))
    accept, review = (sf.rule(each).decide(wild) for each in re.findall("when (.*?), else", str(model)))
    assert np.array_equal(model.outcome(wild), np.select([accept, review], ["accept", "review"], "reject"))


def test_a_margin_prints_what_it_does_with_gaps_and_past_its_spans():
    def printed(gaps, high, low, table="0001"):
        spans = [(1, 5, gaps), (0, 9, False)]
        margin = RuleMargin(columns=[0, 1], thresholds=[3, 5], scales=[1, 1], table=table, spans=spans)
        model = replace(sf.rule("a >= 3 and b >= 5"), forms=(margin,), policy=Policy(high, review=low))
        return str(model), model.outcome({"a": [np.nan, -99], "b": [4, 4]}).tolist()

    both = "accept when a >= 3 and b >= 5, else review when "
    assert printed(False, 0, -3) == (both + "b >= 2, else reject", ["review", "review"])
    assert printed(True, 0, -3) == (both + "a is present and b >= 2, else reject", ["reject", "review"])
    assert printed(False, 3, -3)[0] == "review when b >= 2, else reject"
    assert printed(False, 3, -3, "0111")[0] == "accept when b >= 8, else review"


def test_a_vote_stays_if_dropping_it_could_raise_a_certified_rate():
    X = {"a": np.arange(400.0), "b": np.arange(400.0) % 7}
    for require, left in (("fpr<=0.9", "a >= -5 and b >= 3"), ("tpr>=0.1", "b >= 3")):
        certificate = sf.certify(sf.rule("b >= 3"), X, np.arange(400) % 2, require=require)
        assert tidied("a >= -5 and b >= 3", X, certificate=certificate) == left


@pytest.mark.parametrize("method", ["auto", "logistic", "rule", "majority", "cascade"])
def test_max_detectors_keeps_the_useful_ones_and_the_classifier_takes_all_columns(method):
    frame = wide()
    X, y = frame.drop("label").to_numpy(), frame["label"]
    clf = sf.FusionClassifier(method, max_detectors=2).fit(X, y)
    assert (clf.model_.detectors, clf.model_.lower) == (("x1", "x4"), ("x4",))
    assert (clf.predict(X) == clf.model_.decide(X[:, [1, 4]])).all()
    assert clf.score(X, y) > 0.85


def test_the_choice_of_detectors_does_not_flatter_the_figures(tmp_path):
    noise = [sf.fit(wide(80, seed, [0] * 150), "logistic", max_detectors=4).outcome.cost for seed in range(6)]
    assert np.mean(noise) > 0.85  # the truth is 1, and folds that kept one choice would say about 0.6
    result = sf.fit(wide(shifts=(-0.3, 2, -2)), Rule(max_detectors=2))
    assert (result.model.detectors, set(result.lower)) == (("s1", "s2"), {"s0", "s2"})
    result.to_html(tmp_path / "page.html")


def test_a_frozen_model_needs_only_the_columns_that_it_reads(tmp_path):
    frame, model = wide(), sf.fit(wide(), "best-single").model
    fresh = wide(seed=1)
    (few := fresh.select(*model.used_detectors, "label")).write_csv(path := tmp_path / "few.csv")
    rates = sf.assess(fresh, model).outcome.rates
    assert sf.assess(few, model).outcome.rates == sf.assess(path, model, max_rows=100).outcome.rates == rates
    sf.assess(few, model).to_html(tmp_path / "page.html")
    assert sf.api.certify(model, path, "tpr>=0.6").certificate.holds
    assert sf.certify(model, few, few["label"], require="tpr>=0.6").holds
    with pytest.raises(sf.InputError, match="fitted on these trials"):
        sf.api.certify(model, frame.select(few.columns), "tpr>=0.6")
    with pytest.raises(sf.InputError, match=model.used_detectors[0]):
        sf.assess(fresh.drop(model.used_detectors), model)


@pytest.mark.parametrize(
    ("method", "options"), [("rule", {}), ("min-max", {}), ("rule", {"cost_review": 0.4})]
)
def test_stability_tells_firm_choices_from_luck(method, options):
    result = sf.fit(wide(shifts=(0, 2, -2)), method, stability=True, **options)
    found = {row["detector"]: row for row in result.to_dict()["stability"]}
    assert found["s1"]["chosen"] == found["s2"]["chosen"] == 1
    assert found["s0"]["chosen"] < 0.5
    assert -3 < found["s2"]["cut_off_low"] <= found["s2"]["cut_off"] <= found["s2"]["cut_off_high"] < 1
    assert "middle 90%" in str(result)


def test_advice_needs_evidence_and_agrees_with_the_verdict():
    def advice(*args, **options):
        return sf.fit(wide(*args, **options), "logistic", contributions=True).contributions.smallest

    assert advice(20_000, shifts=(0, 1, 1, 0)) == ("s1", "s2")
    assert advice(20_000, shifts=(0, 1, 0)) == ("s1",)
    assert len(advice(60, shifts=(1, 1, 1))) == 3  # no loss can be shown either, but that is not enough
    rejects_all = sf.fit(wide(200, shifts=(1, 1, 1)), "logistic", contributions=True, prior=1e-6)
    assert len(rejects_all.contributions.smallest) == 3


def test_a_censored_value_does_not_lengthen_a_cut_off():
    scores = np.append(np.arange(20, 45) / 10, [1.998] * 10)
    assert rounded_up(3.2499, scores) == 3.3


@pytest.mark.parametrize("seed", range(8))
def test_a_certificate_moves_no_vote_off_the_data(seed):
    """A certificate moves every threshold, which can take one past the end of its detector's range."""
    rng = np.random.default_rng(seed)
    y = rng.random(160) < 0.3
    X = {f"reader{at}": rng.normal(0.7 * y) for at in range(12)}
    for require in ("fpr<=0.9", "tpr>=0.1", "fpr<=0.9, tpr>=0.5"):
        model = sf.FusionClassifier("majority" if seed % 2 else "and", require).fit(X, y).model_
        votes = re.findall(r"\w+ [<>]=? [-\d.]+", str(model))
        assert votes and all(0 < sf.rule(vote).decide(X).mean() < 1 for vote in votes)
