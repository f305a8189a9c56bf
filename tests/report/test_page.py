import html
import json
import re
import subprocess
import sys
from base64 import b64decode
from dataclasses import replace

import matplotlib
import numpy as np
import pytest

import scorefuse as sf
from scorefuse.base.words import percent
from scorefuse.metrics.costs import Costs
from scorefuse.metrics.subgroups import subgroup_rates, with_disparities
from scorefuse.policy.requirement import Requirement
from scorefuse.report.answer import standing
from scorefuse.report.page import render, write_report
from scorefuse.report.pictures import page_style, picture
from scorefuse.selection.figures import Figures
from scorefuse.training.outcomes import outcome_of
from scorefuse.trials.arrays import as_trials
from scorefuse.trials.table import Codes
from tests.plot.drawn import NAMES, both_rule, svg_texts
from tests.tables import as_frame

pytestmark = pytest.mark.filterwarnings("error")


def words(page):
    body = re.sub(r"(?s)<(style|script).*?</\1>|<[^>]*>", "", page)
    return " ".join(html.unescape(body).split())


def pictures(page):
    return [b64decode(each) for each in re.findall(r'src="data:image/svg\+xml;base64,([^"]*)"', page)]


def tracks(page):
    return json.loads(re.search(r'id="tracks">(.*?)</script>', page)[1])


def evaluated(scores, y, model=None, **options):
    trials = as_trials(scores, y, **options)
    outcome, lower = (outcome_of(model, trials), model.lower) if model else (None, ())
    return Figures(trials=trials, rows=len(y), lower=lower, costs=Costs(), model=model, outcome=outcome)


def synthetic(trials, detectors=2):
    rng = np.random.default_rng(0)
    y = np.arange(trials) % 2 == 0
    return rng.normal(2.0 * y[:, None], size=(trials, detectors)), y


def test_the_page_holds_no_id_no_score_and_no_address(fitted, table):
    page = (fitted / "report.html").read_text("utf-8")
    everything = page + b"".join(pictures(page)).decode()
    assert "secret" not in everything
    assert not any(f"{score:.8f}" in everything for score in table[NAMES[0]])
    assert "default-src 'none'" in html.unescape(page) and not re.search("https?:|unsafe-", page)
    assert set(NAMES[1:]) | {"<b>$north$"} <= {text for each in pictures(page) for text in svg_texts(each)}


def test_evaluating_without_a_model_says_that_nothing_was_fused(cli, fitted, tmp_path):
    assert cli("evaluate", fitted / "scores.csv", "--report", tmp_path / "out.html")[0] == 0
    text = words((tmp_path / "out.html").read_text("utf-8"))
    assert "the lowest of 5 detectors" in text and "Nothing was fitted or fused" in text
    assert "Taken as natural-log likelihood ratios" in text and "decision region" not in text


def test_a_comparison_says_that_its_winner_was_picked_on_the_same_trials(cli, fitted, tmp_path):
    options = ("--methods", "mean,logistic", "--repeats", 1, "--report", tmp_path / "out.html")
    assert cli("compare", fitted / "scores.csv", *options)[0] == 0
    text = words((tmp_path / "out.html").read_text("utf-8"))
    assert "All 7 results" in text and "also served to pick the method" in text


def test_a_rules_stops_are_rules_with_the_rates_shown():
    scores, y = synthetic(400)
    findings = evaluated(scores, y, both_rule(["x0", "x1"], (0.5, 0.25)))
    findings = replace(findings, outcome=replace(findings.outcome, out_of_fold=lambda: findings.outcome))
    fused = tracks(render(findings))[0]
    assert fused["stops"][fused["start"]]["rule"] == "accept when x0 >= 0.5 and x1 >= 0.25"
    assert fused["note"].startswith("Training figures")
    for stop in fused["stops"][1:-1]:
        accepted = (scores >= list(map(float, re.findall(r">= (\S+)", stop["rule"])))).all(axis=1)
        assert float(stop["cost"]) == pytest.approx(1 - accepted[y].mean() + accepted[~y].mean(), rel=5e-3)


def test_a_certificate_does_not_hide_a_failure_on_new_trials(fitted, table):
    model, y = sf.load(fitted / "model.json"), table["label"]
    kept, drifted = (evaluated(table.select(NAMES) * scale, y, model) for scale in (1, 0.2))
    assert standing(kept).grade == "met"
    assert standing(drifted).grade == "failed" and "although it was certified" in standing(drifted).sentence
    uncertified = standing(replace(kept, model=replace(model, certificate=None)))
    assert uncertified.grade == "unsure" and "not certified" in uncertified.sentence


def test_the_marker_is_placed_where_the_picture_draws_that_point():
    scores, y = synthetic(400, 1)
    rates = sf.evaluate(y, scores[:, 0]).rates_at(0.6)
    with page_style():
        drawn = picture(sf.plot.det, y, scores, threshold=0.6)
    svg = b64decode(drawn.source.partition(",")[2]).decode()
    size = re.search(r'viewBox="0 0 (\S+) (\S+)"', svg).groups()
    diamond = re.search(r'<use [^>]*x="(\S+)" y="(\S+)" style="fill: #d55e00', svg).groups()
    expected = 100 * np.array(diamond, float) / np.array(size, float)
    assert drawn.places([rates.fpr], [rates.fnr])[0] == pytest.approx(expected, abs=0.01)


def test_the_page_is_the_same_whatever_the_users_settings_and_leaves_them_alone():
    findings = evaluated(*synthetic(100, 1))
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        page = render(findings)
        assert matplotlib.rcParams["text.usetex"] and matplotlib.rcParams["svg.fonttype"] == "path"
    assert page == render(findings)


def test_the_size_does_not_grow_with_the_trials(tmp_path):
    write_report(evaluated(*synthetic(300_000), both_rule(["x0", "x1"], (0.5, 0.25))), tmp_path / "out.html")
    assert (tmp_path / "out.html").stat().st_size < 1_000_000


@pytest.mark.parametrize(
    ("scores", "threshold", "phrase"),
    [
        ([[0, 0], [1, 1]], 0.5, "the model misses none"),
        ([[0, 0], [1, 1]], None, "no calibration to show"),
        ([[np.nan, np.nan], [1, np.nan]], None, "No detector scored trials of both classes"),
        ([[np.nan, np.nan], [1, np.nan]], 0.5, "no usable score, all rejected: 1"),
        ([[-np.inf, 7], [np.inf, 7], [0, 7], [1e308, 7]], 1e200, "reject every trial"),
    ],
)
def test_tiny_and_odd_tables_still_give_a_page(scores, threshold, phrase):
    model = both_rule(["x0", "x1"], (0.5, 0.25), requirement=Requirement.parse("fpr<=0"))
    model = threshold and model.with_threshold(threshold)
    assert phrase in words(render(evaluated(np.array(scores), np.arange(len(scores)) % 2, model)))


def test_the_report_does_without_pyplot(fitted, tmp_path):
    arguments = [
        "evaluate",
        fitted / "scores.csv",
        "--model",
        fitted / "model.json",
        "--report",
        tmp_path / "r",
    ]
    code = "import sys, scorefuse.cli; sys.exit(scorefuse.cli.main() or 'matplotlib.pyplot' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True).returncode == 0
    assert (tmp_path / "r").exists()


def test_command_line_hints_stay_out_of_the_page(cli, table, tmp_path):
    table.write_csv(tmp_path / "scores.csv")
    status, _, told = cli("evaluate", tmp_path / "scores.csv", "--report", tmp_path / "page.html")
    page = words((tmp_path / "page.html").read_text("utf-8"))
    assert status == 0 and "--group none" in told and "--lower" in told
    assert "Looks reversed" in page and "--group none" not in page and "--lower" not in page


def test_the_worst_of_many_subgroups_comes_first_and_is_named(tmp_path):
    scores, y = synthetic(3000)
    site = np.arange(3000) // 2 % 30
    scores[(site == 17) & y] -= 6
    names = [f"The regional hospital number {each} of the northern district" for each in site]
    sf.fit(as_frame(scores, y, site=names), "lda", by=["site"]).to_html(tmp_path / "page.html")
    section = (tmp_path / "page.html").read_text().partition('id="subgroups"')[2]
    sentence, first_row = re.search(r"By site.*", section)[0], re.search(r'scope="row">(.*?)<', section)[1]
    assert re.findall(r"number (\d+)", sentence + first_row) == ["17", "17"]
    assert len({text for text in svg_texts(pictures(section)[0]) if "…" in text}) == 24


@pytest.mark.parametrize(("groups", "error"), [(6, 0.2), (60, 0.01)])
def test_alike_subgroups_are_seldom_marked(groups, error):
    marked = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        trials, by = (
            as_trials(np.zeros(600), rng.random(600) < 0.5),
            Codes(rng.integers(groups, size=600), tuple(map(str, range(groups)))),
        )
        accepted = rng.random(600) < np.where(trials.labels, 1 - error, error)
        table = with_disparities(subgroup_rates(trials, accepted, by), trials, accepted, by)
        marked += (table["worse_tpr"] | table["worse_fpr"]).any()
    assert marked <= 8


def test_a_given_threshold_and_a_test_file_appear(cli, tmp_path):
    scores, y = synthetic(400)
    for name, rows in (("train.csv", slice(200)), ("unseen.csv", slice(200, None))):
        as_frame(scores[rows], y[rows]).write_csv(tmp_path / name)
    page = tmp_path / "page.html"
    assert cli("evaluate", tmp_path / "train.csv", "--threshold", 0.75, "--report", page)[0] == 0
    assert "TPR at 0.75" in page.read_text()
    options = ("--test", tmp_path / "unseen.csv", "--methods", "lda", "--report", page)
    assert cli("compare", tmp_path / "train.csv", *options)[0] == 0
    assert "unseen.csv" in page.read_text().partition('id="data"')[0]
    text, unseen = words(page.read_text()), sf.evaluate(y[200:], scores[200:, 0])
    assert f"{unseen.auc:.4f}" in text and "train.csv: 200 rows" in text
    assert not re.search(r"[a-z]\.[A-Z]", text)  # a template tag can eat the space after a sentence


def test_a_certified_model_does_not_make_a_useless_detector_look_vital(tmp_path):
    scores, y = synthetic(2000)
    noise = np.random.default_rng(1).normal(size=2000)
    result = sf.fit(as_frame(np.column_stack([scores, noise]), y), "logistic", require="tpr>=0.8")
    assert len(result.model.policy.required) == 3
    assert abs(result.for_page()["contributions"].table["loss"][-1]) < 0.02


def test_with_amounts_the_sliders_cost_is_the_models_at_every_stop():
    scores, y = synthetic(1000, 1)
    price = np.exp(5 + scores[:, 0])  # so that the positives that are missed are the cheap ones
    table = as_frame(scores, y, price=price)
    result = sf.fit(table, "logistic", amount="price", cost_fp=500, scores=table.columns[:1])
    alone = tracks(render(result))[-1]["stops"]
    for stop in alone[1:-1]:
        accepted = scores[:, 0] >= stop["values"]["threshold"]
        loss = np.mean(np.where(y, price * ~accepted, 500 * accepted))
        assert float(stop["cost"]) == pytest.approx(2 * loss, rel=0.01)


def test_with_review_the_first_screen_gives_the_share_that_the_verdict_is_about():
    result = sf.fit(as_frame(*synthetic(2000)), "logistic", "fpr<=3%, fnr<=3%", review=True)
    opening = words(render(result).partition('class="rule')[0])
    assert "fewer reviews" in opening and f"Of all trials, {percent(result.outcome.rates.review)}" in opening


def test_methods_for_queries_are_said_to_be_ranked_by_rank_1(tmp_path):
    table = as_frame(*synthetic(400), query=np.arange(400) // 2)
    sf.fit(table, "logistic", query="query").to_html(tmp_path / "page.html")
    text = words((tmp_path / "page.html").read_text())
    assert "The highest rank-1 rate is that of" in text and "The lowest weighted error" not in text
