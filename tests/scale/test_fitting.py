import json
from functools import partial

import numpy as np
import polars as pl
import pytest

import scorefuse as sf
from scorefuse.io.loading import LabelledTable, Source
from scorefuse.io.options import ReadOptions
from scorefuse.io.roles import Roles
from scorefuse.training.config import FitConfig
from scorefuse.training.outcomes import _decide_part
from scorefuse.training.pipeline import TrainingData, train
from tests.scale.tables import synthetic

FRESH = synthetic(100_000, seed=1)


def streamed(path):
    return LabelledTable.read(Source.of(path, ReadOptions(), max_rows=0), Roles()).dataset


def rates(model, frame):
    accepted, labels = model.decide(frame), frame["label"].to_numpy() == 1
    return accepted[~labels].mean(), 1 - accepted[labels].mean()


@pytest.mark.parametrize("method", ["logistic", "mean", "rule", "boosting"])
def test_a_streamed_fit_is_about_as_good_as_a_whole_one(table, method):
    whole, sampled = (sum(rates(sf.scale.fit(table, method, max_rows=rows), FRESH)) for rows in (None, 0))
    assert sampled < 1.12 * whole


def test_the_sample_keeps_the_rare_class_and_the_hardest_cases(tmp_path):
    frame = synthetic(60_000, share=0.005).sort("label").select("smooth", "label")
    frame.write_parquet(tmp_path / "t.parquet")
    data = streamed(tmp_path / "t.parquet")
    drawn = TrainingData.of(data, FitConfig.stated(data.trials, method="mean")).fitting.trials
    assert len(drawn) < 3000
    assert drawn.labels.sum() == drawn.positives == frame["label"].sum()
    assert drawn.negatives == pytest.approx(60_000, rel=0.1)
    assert np.isin(frame.filter(label=0)["smooth"].top_k(50), drawn.scores[drawn.weights == 1, 0]).all()


@pytest.mark.parametrize("method", ["logistic", "rule"])
def test_a_limit_with_no_margin_is_met_on_exact_counts(table, method):
    model = sf.scale.fit(table, method, require="fpr<=1%", confidence=None, max_rows=0)
    assert 0.009 < rates(model, pl.read_parquet(table))[0] <= 0.01


def test_the_equal_error_threshold(table):
    fpr, fnr = rates(sf.scale.fit(table, "logistic", threshold="eer", max_rows=0), pl.read_parquet(table))
    assert fpr == pytest.approx(fnr, abs=1e-3)


@pytest.mark.parametrize("method", ["logistic", "rule"])
def test_a_certificate_counts_every_trial_that_was_kept_back(table, method):
    result, data = sf.fit(table, method, require="tpr>=0.95", max_rows=0), streamed(table)
    test = TrainingData.of(data, FitConfig.stated(data.trials, require="tpr>=0.95")).test
    frame, kept = pl.read_parquet(table), np.concatenate(list(test.map("", lambda part: part.included)))
    positives = frame.filter(kept & (frame["label"] == 1).to_numpy())
    [evidence], counted = result.model.certificate.evidence, result.outcome.rates
    assert (evidence.trials, evidence.errors) == (len(positives), np.sum(~result.model.decide(positives)))
    assert (counted.positives, counted.fn) == (evidence.trials, evidence.errors)
    assert evidence.holds and result.model.certificate.exact
    assert 0.015 < rates(result.model, FRESH)[1] < 0.055  # the fresh trials are a sample too


def test_subjects_of_a_stream_stay_on_one_side_and_are_counted(tmp_path):
    synthetic(40_000).with_columns(subject=np.arange(40_000) % 2000).write_parquet(
        path := tmp_path / "t.parquet"
    )
    fitting, test = streamed(path).split(0.5, seed=0)
    assert not np.intersect1d(fitting.trials.groups, test.trials.groups).size
    model = sf.scale.fit(path, "logistic", require="tpr>=0.95", max_rows=0)
    [evidence] = model.certificate.evidence
    assert evidence.holds and 200 < evidence.subjects < 1100
    assert 0.01 < rates(model, FRESH)[1] < 0.055


def test_too_few_trials_to_certify(table):
    with pytest.raises(sf.RequirementError, match="at least 299,572 positives"):
        sf.scale.fit(table, "logistic", require="tpr>=0.99999", max_rows=0)


def test_fit_and_compare_commands_say_what_they_measured_on(cli, table, tmp_path):
    status, out, _ = cli(
        "fit", table, "-o", tmp_path / "m.json", "--method", "lda", "--max-rows", 0, "--json"
    )
    found = json.loads(out)
    assert (status, found["rows"], found["positives"]) == (0, 40_000, pl.read_parquet(table)["label"].sum())
    assert "weighted sample" in found["held_out"]["source"] and "subject" not in found["held_out"]["source"]
    low, high = found["held_out"]["intervals"]["cost"]
    assert low < sum(rates(sf.load(tmp_path / "m.json"), FRESH)) < high

    status, out, _ = cli("compare", table, "--methods", "lda,mean", "--max-rows", 0, "--by", "tied", "--json")
    assert status == 0
    assert "weighted sample" in json.loads(out)["source"]


@pytest.mark.parametrize("options", [("--methods", "user-lda"), ("--folds", 1), ("--test", None)])
def test_a_comparison_that_makes_no_sense_is_refused(cli, table, options):
    status, _, message = cli("compare", table, options[0], options[1] or table)
    assert status == 2 and "None" not in message


def test_unknown_options_and_inputs_are_refused(table):
    with pytest.raises(sf.InputError, match="did you mean 'require'"):
        sf.scale.fit(table, requires="tpr>=0.9")
    with pytest.raises(sf.InputError, match="Dask frame"):
        sf.scale.evaluate(FRESH.to_numpy())


@pytest.mark.parametrize(
    "options",
    [
        {"require": "fpr<=1%"},
        {"require": "fpr<=1%, fnr<=2%", "review": True},
        {"require": "tpr>=0.9", "confidence": None, "on_missing": "accept"},
        {"threshold": "eer"},
        {"require": "fpr<=1%", "method": "best-single"},  # whose threshold is rounded afterwards
    ],
)
def test_the_counts_that_set_a_threshold_give_the_decisions_of_another_pass(table, options):
    data = streamed(table)
    config = FitConfig.stated(data.trials, **{"method": "logistic", **options})
    trained = train(TrainingData.of(data, config), config)
    counted = trained.data.test or trained.data.fitting
    again = counted.count(partial(_decide_part, trained.model), trained.model.detectors)
    np.testing.assert_array_equal(trained.totals, again)
