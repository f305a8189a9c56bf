"""Queries and classes: each method, figure and output against a slow or independent one."""

import itertools
import json
import os
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import get_args

import duckdb
import numpy as np
import polars as pl
import pytest
from scipy import optimize, special, stats
from sklearn.metrics import top_k_accuracy_score

import scorefuse as sf
from scorefuse.exporters.checking import _connection, check
from scorefuse.methods.adaptive.queries import fit_choices
from scorefuse.metrics.identification import Identification
from scorefuse.model.chain import transform
from scorefuse.model.forms.linear import Linear
from scorefuse.model.forms.queries import Comparison, WithinQuery
from scorefuse.model.monotone import monotone_columns
from scorefuse.trials.arrays import as_trials
from scorefuse.trials.splits import k_fold
from scorefuse.trials.table import Codes, SideRoles

IDS = {"query": "q", "candidate": "c"}
METHODS = ["auto", "conditional-logit", "query-norm", "borda", "rrf", "logistic"]


def searches(count=150, size=5, seed=0, strangers=0, gaps=0.0, width=2, strength=1.5):
    """Synthetic queries, in shuffled rows. Each query shifts all the scores of `d0`."""
    rng = np.random.default_rng(seed)
    query, candidate = np.divmod(np.arange(count * size), size)
    label = candidate == rng.integers(0, size + strangers, count)[query]
    scores = rng.normal(strength * label, size=(width, len(label)))
    scores[0] += rng.normal(0, 3, count)[query]
    scores[rng.random(scores.shape) < gaps] = np.nan
    columns = {f"d{at}": each for at, each in enumerate(scores)}
    return pl.DataFrame({"q": query, "c": candidate, **columns, "label": label})[rng.permutation(len(label))]


def trials_of(table):
    return as_trials(table.drop("label"), table["label"], roles=SideRoles(**IDS))


@cache
def fitted(method):
    return sf.fit(searches(gaps=0.05), method, **IDS)


def test_comparisons_match_scipy():
    rng = np.random.default_rng(0)
    codes, scores = rng.integers(0, 40, 200), rng.integers(0, 6, 200).astype(float)
    scores[rng.random(200) < 0.2] = np.nan
    names = ("score", "centred", "z-score", "min-max", "borda", "reciprocal-rank", "log-odds")
    found = WithinQuery(comparisons=names).pool(scores[:, None], Codes(codes, ()))
    assert np.isnan(found[np.isnan(scores)]).all()
    for query in np.unique(codes[~np.isnan(scores)]):
        rows = (codes == query) & ~np.isnan(scores)
        x, size, rank = scores[rows], np.sum(codes == query), stats.rankdata(-scores[rows])
        expected = [
            *(x, x - x.mean(), stats.zscore(x) if np.ptp(x) else 0 * x, (x - x.min()) / (np.ptp(x) or 1)),
            (size + 1 - rank) - (size - len(x) + 1) / 2,
            1 / (60 + rank),
            special.logit(special.softmax([*x, 0])[:-1]),
        ]
        np.testing.assert_allclose(found[rows].T, expected, atol=1e-12)


@pytest.mark.parametrize("strangers", [0, 3])
def test_the_conditional_logit_maximises_the_likelihood(strangers):
    trials = trials_of(searches(strangers=strangers).sort("q", "c"))
    x, y = trials.scores.reshape(-1, 5, 2), trials.labels.reshape(-1, 5)

    def loss(w):
        sums = np.column_stack([x @ w[:2] + w[2], np.full(len(x), 0 if strangers else -np.inf)])
        return -special.log_softmax(sums, axis=1)[np.column_stack([y, ~y.any(axis=1)])].sum()

    found = fit_choices(trials.scores, trials, np.zeros((2, 2)))
    np.testing.assert_allclose(found.weights, optimize.minimize(loss, np.zeros(3)).x[:2], atol=0.01)


def test_the_cmc_curve_is_scikit_learns_top_k_accuracy():
    trials = trials_of(searches(size=8).sort("q", "c"))
    scores, truth = trials.scores[:, 1], trials.labels.reshape(-1, 8).argmax(axis=1)
    cmc = Identification.of(trials, scores, scores > 0).cmc
    expected = {k: top_k_accuracy_score(truth, scores.reshape(-1, 8), k=k) for k in range(1, 8)}
    assert cmc == pytest.approx(expected | {8: 1.0})


def test_ties_count_as_the_mean_over_every_order():
    scores, labels = np.array([2.0, 1, 1, 1, 1, 0]), np.array([0, 0, 1, 0, 1, 1], bool)
    trials = trials_of(pl.DataFrame({"q": 0, "c": range(6), "d": scores, "label": labels}))
    places = [labels[np.lexsort((order, -scores))].argmax() + 1 for order in itertools.permutations(range(6))]
    expected = {k: np.mean(np.array(places) <= k) for k in range(1, 7)}
    assert Identification.of(trials, scores, scores > 0).cmc == pytest.approx(expected)


def test_the_figures_are_those_of_the_answers_that_apply_writes():
    model = sf.fit(searches(strangers=3), "conditional-logit", **IDS).model
    new = searches(seed=1, strangers=3)
    leaders = sf.apply(model, new).filter(pl.col("label").any().over("q"), rank=1)
    found = sf.assess(new, model).to_dict()["model"]["identification"]
    assert found["rank_1"] == pytest.approx(leaders["label"].mean())
    assert {rate: found[rate] for rate in ("fpir", "fnir")} == pytest.approx(answers(model, new))
    assert found["fpir"] > 0


def answers(model, table):
    """The FPIR and FNIR, counted from the rows that `apply` ranks first."""
    leaders = sf.apply(model, table, allow_drift=True).with_columns(mated=pl.col("label").any().over("q"))
    mated, others = (leaders.filter(rank=1, mated=flag) for flag in (True, False))
    return {"fpir": others["decision"].mean(), "fnir": 1 - (mated["label"] & (mated["decision"] == 1)).mean()}


@pytest.mark.parametrize("rate", ["fpir", "fnir"])
def test_a_certified_limit_on_queries_holds_on_new_ones(rate):
    new, true = searches(3000, seed=99, strangers=5, strength=2.5), []
    for seed in range(20):
        table = searches(300, seed=seed, strangers=5, strength=2.5)
        classifier = sf.FusionClassifier("conditional-logit", require=f"{rate}<=20%", **IDS)
        model = classifier.fit(table.drop("label"), table["label"]).model_
        assert model.certificate.exact
        true.append(answers(model, new)[rate])
    assert np.sum(np.array(true) > 0.2) <= 3  # of 20 at a risk of 5%, more has a chance under 2%
    assert np.median(true) > 0.08  # the limit is not met by a needlessly strict threshold


def test_a_frozen_model_is_certified_on_whole_queries(tmp_path):
    result = sf.fit(searches(400, strangers=5, strength=3), "logistic", "fpir<=30%, fnir<=70%", **IDS)
    result.model.save(tmp_path / "model.json")
    model, new = sf.load(tmp_path / "model.json"), searches(300, seed=1, strangers=5, strength=3)
    evidence = sf.certify(model, new.drop("label"), new["label"]).evidence
    assert {each.limit.rate: each.rate for each in evidence} == pytest.approx(answers(model, new))
    assert sum(each.trials for each in evidence) == 300
    assert result.verdict.startswith("Query by query")


@pytest.mark.parametrize("method", ["conditional-logit", "logistic"])
def test_in_an_open_set_the_costs_are_those_of_queries(method):
    table, new = (searches(200, size=50, seed=seed, strangers=50, strength=4) for seed in (0, 1))
    assert max(answers(sf.fit(table, method, **IDS).model, new).values()) < 0.3


@pytest.mark.parametrize("method", METHODS)
def test_a_method_ranks_every_query_in_any_row_order(method, tmp_path):
    fitted(method).model.save(tmp_path / "model.json")
    model, new = sf.load(tmp_path / "model.json"), searches(seed=1, gaps=0.2)
    new[0, "d0"], new[1, "d1"] = np.inf, -np.inf
    ranked = sf.apply(model, new, allow_drift=True).sort("q", "c")
    assert (np.sort(ranked["rank"].to_numpy().reshape(-1, 5)) == np.arange(1, 6)).all()
    assert np.array_equal(model.rank(new.sort("q", "c")), ranked["rank"])
    assert np.array_equal(model.score(new.sort("q", "c")), ranked["fused_score"])
    assert ranked.filter(rank=1)["label"].mean() > 0.4  # twice chance
    assert ranked.filter(pl.col("d0").is_nan(), pl.col("d1").is_nan())["rank"].min() >= 3
    assert "Rank-1" in str(fitted(method))


@pytest.mark.parametrize("method", METHODS)
def test_sql_gives_the_same_scores_and_ranks(method):
    model, scores = fitted(method).model, searches(30, seed=1, gaps=0.2).drop("label")
    assert check(model, "sql", scores, dialect="sqlite").largest_gap < 1e-9
    database = duckdb.connect()
    database.execute("CREATE TABLE scores (q INT, c INT, d0 DOUBLE, d1 DOUBLE)")
    database.executemany("INSERT INTO scores VALUES (?, ?, ?, ?)", scores.rows())
    rows = sorted(database.execute(sf.export(model, "sql")).fetchall())
    assert [row[-1] for row in rows] == model.rank(scores.sort("q", "c")).tolist()


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgres"])
@pytest.mark.parametrize(
    ("kind", "ids"),
    [
        ("TEXT", ["-3", "2", "2.5", "007", "7", "10", "-", "1.", "1.2.3", "1e1", "2024-01", "B", "a", "é"]),
        ("BIGINT", [-10, -9, 2, 10, 2**60, 2**60 + 1]),
        ("DOUBLE PRECISION", [-1.0, 2.0, 2.5, 10.0]),
    ],
)
def test_sql_breaks_ties_as_python_does_in_a_column_of_any_type(dialect, kind, ids):
    if dialect == "postgres" and not (server := os.environ.get("SCOREFUSE_POSTGRES")):
        pytest.skip("SCOREFUSE_POSTGRES does not name a server; see .ci/postgres")
    model, tied = fitted("rrf").model, pl.DataFrame({"q": 1, "c": ids[::-1], "d0": 0.5, "d1": 0.5})
    assert tied["c"].gather(model.rank(tied).argsort()).to_list() == ids
    with closing(_connection(dialect, server if dialect == "postgres" else None)) as database:
        database.execute(f"CREATE TEMPORARY TABLE scores (q INT, c {kind}, d0 FLOAT8, d1 FLOAT8)")
        database.execute("INSERT INTO scores VALUES " + ", ".join(map(str, tied.rows())))
        rows = database.execute(sf.export(model, "sql", dialect=dialect)).fetchall()
    assert [row[1] for row in sorted(rows, key=lambda row: row[-1])] == ids


@pytest.mark.parametrize("target", ["onnx", "c"])
def test_other_exports_say_that_they_cannot(target):
    with pytest.raises(sf.InputError, match="only SQL"):
        sf.export(fitted("rrf").model, target)


def test_held_out_rank_1_describes_the_saved_model_though_it_overfits():
    stated, own, true = [], [], []
    new = searches(2000, seed=99, width=25, strength=0.3)
    for seed in range(12):
        table = searches(50, seed=seed, width=25, strength=0.3)
        result = sf.fit(table, sf.methods.ConditionalLogit(ridge=1.0), lower=[], **IDS)
        stated.append(result.outcome.identification.cmc[1])
        own.append(table.filter(result.model.rank(table) == 1)["label"].mean())
        true.append(new.filter(result.model.rank(new) == 1)["label"].mean())
    assert np.mean(own) > np.mean(true) + 0.25
    assert np.mean(stated) == pytest.approx(np.mean(true), abs=0.06)


@pytest.mark.parametrize("name", get_args(Comparison))
@pytest.mark.parametrize("then", ["score", "log-odds"])
def test_the_proof_of_direction_matches_brute_force(name, then):
    forms = WithinQuery(comparisons=(name,)), Linear(weights=(3.0,)), WithinQuery(comparisons=(then,))
    if (name, then) == ("z-score", "log-odds"):  # it can lift a rival
        assert monotone_columns(forms, 1, 0.0) == []
        return
    assert monotone_columns(forms, 1, 0.0) == [0]
    table = searches(300, size=4, gaps=0.1, width=1).with_columns(pl.col("d0").round())  # with ties
    own = (table["c"] == 0).to_numpy()
    scores = [
        transform(forms, trials_of(table.with_columns(d0=table["d0"] + step * own)))[own]
        for step in np.arange(-4, 4, 0.5)
    ]
    assert np.nanmin(np.diff(scores, axis=0)) > -1e-9


def test_a_file_and_a_frame_give_one_model_and_one_ranking(tmp_path):
    table = searches(60, size=12).with_columns(pl.col("d0", "d1").round())  # as text, 10 comes before 2
    table.write_csv(path := tmp_path / "table.csv")
    of_file, of_frame = (sf.fit(each, **IDS).model for each in (path, table))
    assert of_file == of_frame
    assert sf.apply(of_file, path)["rank"].to_list() == of_file.rank(table).tolist()


def test_splits_keep_a_query_whole():
    for fold in k_fold(trials_of(searches()), 5, 0).folds:
        assert not set(fold.train.ids("q").codes) & set(fold.test.ids("q").codes)


def test_compare_orders_by_rank_1_and_the_report_draws_the_curve(tmp_path):
    result = sf.api.compare(searches(), ["logistic", "conditional-logit"], repeats=1, **IDS)
    assert result.comparison["method"][0] == "conditional-logit"
    assert result.comparison["rank_1"].is_sorted(descending=True)
    result.to_html(tmp_path / "page.html")
    assert "CMC curves" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (pl.col("c").clip(0, 3), {}, "has the candidate '3' twice"),
        (pl.col("q").replace(7, None), {}, "column 'q': the id is empty"),
        (pl.col("c").alias("who"), {"group": ["who"]}, "different subjects"),
        (pl.col("c"), {"query": None}, "--candidate needs --query"),
        (pl.col("c").alias("visit"), {"access": "visit"}, "cannot be combined"),
        (pl.col("c"), {"on_missing": "accept"}, "cannot answer a query"),
        (pl.col("c"), {"require": "fpir<=1%, fnr<=5%"}, "no other limit"),
        (pl.col("c"), {"require": "fpir<=1%", "cost_review": 0.1}, "no review"),
        (pl.col("c"), {"require": "fpir<=1%", "query": None, "candidate": None}, "needs the query column"),
        (pl.col("c"), {"query": None, "candidate": None}, "rrf needs the query column"),
    ],
)
def test_bad_input_is_refused(change, options, message):
    with pytest.raises(sf.InputError, match=message):
        sf.fit(searches().with_columns(change), "rrf", scores=["d0", "d1"], **IDS | options)


def classified(seed):
    """Two synthetic classifiers, of which the first favours cats; as arrays, and as wide columns."""
    rng, classes = np.random.default_rng(seed), np.array(["bird", "cat", "dog"])
    truth = rng.integers(0, 3, 200)
    arrays = [special.softmax(rng.normal(1.5 * np.eye(3)[truth] + [0, bias, 0]), axis=1) for bias in (1, 0)]
    named = zip(("cnn", "vit"), arrays, strict=True)
    wide = {f"{name}.{classes[at]}": array[:, at] for name, array in named for at in (2, 0, 1)}
    return arrays, pl.DataFrame(wide), classes[truth]


@pytest.mark.parametrize("method", ["conditional-logit", "mean"])
def test_wide_columns_and_a_list_of_arrays_are_one_job(method):
    (arrays, wide, y), (new_arrays, new_wide, new_y) = classified(0), classified(1)
    of_list, of_wide = (sf.FusionClassifier(method).fit(X, y) for X in (arrays, wide))
    chances = of_wide.predict_proba(new_wide)
    np.testing.assert_allclose(of_list.predict_proba(new_arrays), chances)
    assert np.array_equal(of_wide.classes_[chances.argmax(axis=1)], of_wide.predict(new_wide))
    assert of_list.score(new_arrays, new_y) > np.mean(of_list.classes_[new_arrays[1].argmax(axis=1)] == new_y)
    assert sf.apply(of_wide.model_, new_wide.to_pandas())["prediction"].tolist() == list(
        of_wide.predict(new_wide)
    )


@pytest.mark.parametrize(("shift", "monotone"), [(0, "auto"), (3, "auto"), (3, True)])
def test_a_column_that_names_no_class_is_used_only_for_a_clear_gain(shift, monotone):
    _, wide, y = classified(0)
    wide = wide.with_columns(size=np.random.default_rng(1).normal(shift * (y == "dog")))
    classifier = sf.FusionClassifier(sf.methods.Auto(monotone=monotone)).fit(wide, y)
    model, chances = classifier.model_, classifier.predict_proba(wide)
    gains = (shift, monotone) == (3, "auto")
    assert model.monotone == ("cnn", "vit", "size")[: 3 - gains]
    assert any(note.startswith("A better score of 'size' can lose") for note in model.notes) == gains
    assert np.array_equal(classifier.predict_proba(wide.with_columns(size=0.0)), chances) != gains
    for step in (0.01, 0.3, 1e6):
        raised = classifier.predict_proba(wide.with_columns(pl.col("cnn.cat") + step))
        assert (raised[:, 1] >= chances[:, 1] - 1e-12).all()


def test_probabilities_that_underflow_are_fused():
    arrays, _, y = classified(0)
    sharp = [special.softmax(400 * np.log(each), axis=1) for each in arrays]
    sharp[0][sharp[0] < 1e-100] = np.resize([0, 5e-324, 1e-320, 1e-310], np.sum(sharp[0] < 1e-100))
    assert sf.FusionClassifier().fit(sharp, y).score(sharp, y) > 0.6


def test_a_closed_set_certifies_its_rank_1_error_and_wants_every_classifier():
    arrays, _, y = classified(0)
    classifier = sf.FusionClassifier("mean", require="fnir<=40%").fit(arrays, y)
    assert classifier.model_.certificate.holds
    with pytest.raises(sf.InputError, match="X has 4 arrays, but the model fuses 2"):
        classifier.predict(arrays * 2)


def test_the_command_takes_wide_columns(cli, tmp_path):
    train, test, model, output = (tmp_path / name for name in ("a.csv", "b.csv", "m.json", "out.csv"))
    for seed, path in enumerate((train, test)):
        _, wide, y = classified(seed)
        wide.with_columns(label=y).write_csv(path)
    assert cli("fit", train, "--method", "conditional-logit", "-o", model)[0] == 0
    assert cli("apply", model, test, "-o", output)[0] == 0
    written = pl.read_csv(output)
    assert ((written["rank.cat"] == 1) == (written["prediction"] == "cat")).all()
    figures = json.loads(cli("evaluate", test, "--model", model, "--json")[1])
    assert figures["model"]["identification"]["rank_1"] == pytest.approx(
        np.mean(written["prediction"].to_numpy() == y)
    )
    wide.drop("vit.dog").write_csv(test)
    status, _, told = cli("apply", model, test)
    assert status == 2 and "no column 'vit.dog'" in told


def test_a_saved_model_of_queries_scores_as_it_did():
    model = sf.load(Path(__file__).parents[1] / "model/version_2/rrf.json")
    scores = model.score({"q": [1, 1], "c": [1, 2], "d0": [3.0, 1.0], "d1": [None, 0.0]})
    assert scores.tolist() == [1 / 61, 1 / 62 + 1 / 61]
