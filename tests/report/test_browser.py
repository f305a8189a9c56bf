import re

import numpy as np
import pytest

import scorefuse as sf
from scorefuse.base.words import percent
from tests.plot.drawn import NAMES


@pytest.fixture
def page(browser, fitted):
    """The report, which must neither complain nor fetch anything while a test uses it."""
    address, events = (fitted / "report.html").as_uri(), []
    page = browser.new_page(offline=True)
    for event in ("console", "pageerror", "dialog"):
        page.on(event, events.append)
    page.on("request", lambda request: request.url == address or events.append(request))
    page.goto(address)
    yield page
    page.close()
    assert not events


def shown(page):
    return {name: page.text_content(f"output[name={name}]") for name in ("rule", "tpr", "fpr")}


def test_every_section_and_picture_is_there(page):
    sections = page.eval_on_selector_all("main > *", "all => all.map(each => each.id)")
    expected = "answer data comparison curves scores calibration contributions subgroups reproduce terms"
    assert sections == expected.split()
    widths = page.eval_on_selector_all("img", "all => all.map(each => each.naturalWidth)")
    assert len(widths) == 15 and all(widths)
    assert "TPR >= 80%, is certified for new data at 95% confidence" in page.inner_text("#answer")
    assert page.evaluate("getComputedStyle(document.querySelector('.cards')).display") == "grid"


def test_the_slider_starts_at_the_model_and_moves_rates_threshold_and_marker(page):
    start, marker = shown(page), page.locator(".marker").first
    assert [start["tpr"], start["fpr"]] == page.locator(".cards b").all_text_contents()[:2]
    left = marker.evaluate("each => each.offsetLeft")
    for _ in range(2):
        page.press("[name=stop]", "PageUp")
    stricter = shown(page)
    assert all(float(stricter[rate][:-1]) < float(start[rate][:-1]) for rate in ("tpr", "fpr"))
    assert stricter["rule"] != start["rule"] and marker.evaluate("each => each.offsetLeft") < left
    page.press("[name=stop]", "End")
    assert shown(page) == {"rule": "reject every trial", "tpr": "0%", "fpr": "0%"}
    page.click("[name=restart]")
    assert shown(page) == start


def test_a_detectors_threshold_gives_the_rates_shown(page, table):
    page.select_option("[name=track]", label=f"{NAMES[1]} alone")
    page.press("[name=stop]", "PageDown")
    stop = shown(page)
    words, _, threshold = stop["rule"].rpartition(" <= ")
    accepted, y = table[NAMES[1]].to_numpy() <= float(threshold), table["label"].to_numpy() == 1
    assert words == 'accept when "' + NAMES[1].replace('"', '""') + '"'
    assert [stop["tpr"], stop["fpr"]] == [percent(np.mean(accepted[side]), brief=True) for side in (y, ~y)]


def test_names_stay_text(page, fitted):
    assert sorted(page.locator("#data tbody th").all_text_contents()) == sorted(NAMES)
    assert page.text_content(".rule code") == str(sf.load(fitted / "model.json"))
    assert {"<b>$north$", "=south", r"\x1b[31m東京"} == set(
        page.locator("#subgroups tbody th").all_text_contents()
    )
    assert page.locator("script").count() == 2 and page.locator("i, [onerror]").count() == 0


def test_typing_a_rate_or_a_threshold_moves_the_slider(page):
    page.fill("[name=typed]", "95")
    assert 95 <= float(shown(page)["tpr"][:-1]) < 98
    page.select_option("[name=track]", label=f"{NAMES[0]} alone")
    page.select_option("[name=target]", "threshold")
    page.fill("[name=typed]", "1.5")
    assert float(shown(page)["rule"].rpartition(" >= ")[2]) == pytest.approx(1.5, abs=0.1)


def test_after_back_the_slider_and_its_figures_agree(page):
    page.press("[name=stop]", "End")
    page.goto("about:blank")
    page.go_back()
    stop = page.evaluate("tracks[fields.track.selectedIndex].stops[fields.stop.valueAsNumber]")
    assert shown(page) == {name: stop[name] for name in ("rule", "tpr", "fpr")}


def test_dark_mode_is_followed(page):
    page.emulate_media(color_scheme="dark")
    colours = page.evaluate("['backgroundColor', 'color'].map(each => getComputedStyle(document.body)[each])")
    background, text = (int(re.findall(r"\d+", each)[0]) for each in colours)
    assert background < 40 and text > 200


@pytest.mark.parametrize("width", [360, 1200])
def test_nothing_scrolls_sideways_and_no_number_is_cut(page, width):
    page.set_viewport_size({"width": width, "height": 740})
    page.click("summary")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    cut = "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.textContent)"
    assert page.eval_on_selector_all(".scroll, td", cut) == []


def test_on_a_phone_each_number_stands_under_its_heading(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.click("summary")
    edges = "row => [...row.cells].map(cell => Math.round(cell.getBoundingClientRect().right))"
    tables = page.eval_on_selector_all("table", f"all => all.map(table => [...table.rows].map({edges}))")
    assert tables and all(row == rows[0] for rows in tables for row in rows)


def test_print_unfolds_the_tables_and_drops_the_slider(page):
    assert page.pdf().startswith(b"%PDF")
    page.emulate_media(media="print")
    assert page.is_visible("#comparison table") and not page.is_visible("#dial")
