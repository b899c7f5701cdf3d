"""The page in Chromium, offline."""

import shutil
from pathlib import Path

import pytest

from lm_eval_analogy.report import glossary
from tests.fabricate import fabricate
from tests.report.conftest import HOSTILE, report_on

NAMES = "#leaderboard tbody tr:visible .model"


@pytest.fixture(scope="module")
def chromium():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("needs Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(chromium, report):
    context, trouble = chromium.new_context(offline=True), []

    def go(view="", width=1280, file=report):
        page = context.new_page()
        page.set_default_timeout(20_000)
        page.set_viewport_size({"width": width, "height": 700})
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happening: trouble.append(str(happening)))
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or trouble.append(r.url))
        page.goto(file.resolve().as_uri() + view)
        return page

    yield go
    context.close()
    assert trouble == []


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def test_it_leads_with_the_finding_and_explains_its_terms(visit):
    page = visit()
    assert f"{HOSTILE} with diverse leads" in page.text_content("#finding")
    assert "is significant" in page.text_content("#finding")
    assert page.locator("#top tbody tr").count() == page.locator("#top .interval").count() == 10
    assert page.text_content("#task") == glossary.task()
    assert page.locator("table:visible").count() == 1
    page.click("#ranking > summary")
    page.locator("#ranking .terms summary").first.click()
    explained = dict(
        zip(texts(page, "#ranking dt:visible"), texts(page, "#ranking dd:visible"), strict=True)
    )
    for term in ("d_total", "good_domains", "min_p", "tied_with", "ma"):
        assert explained[term] == f"{glossary.meanings()[term]}."
    assert "Signature" not in page.inner_text("body")


def test_unranked_rows_and_a_second_leaderboard_say_why(visit):
    page = visit("#open=ranking,judges")
    assert texts(page, "#leaderboard tbody tr:last-child .not_ranked") == [
        "valid_rate 0.5 is under 0.9"
    ]
    assert "2 leaderboards" in page.inner_text("body")
    assert "it differs in judge" in page.inner_text("#ranking")
    assert texts(page, "#leaderboard_2 .model") == ["alpha"]


def test_without_a_judge_nothing_is_ranked(visit):
    for model, d_total in (("low", 0.2), ("high", 0.6)):
        fabricate("in", model, d_total=d_total, judge=None)
    page = visit("#open=samples", file=report_on(Path.cwd()))
    assert page.text_content("#finding").startswith("With no judge")
    assert texts(page, "#top .model") == texts(page, "#answers h3") == ["high", "low"]
    assert (page.locator("#answers li").count(), page.locator("#answers b").count()) == (20, 0)


def test_a_row_opens_its_analogies_beside_the_rows_that_are_chosen(visit):
    page = visit()
    page.click("#top tbody tr >> nth=0")
    assert texts(page, "#answers h3") == [HOSTILE]
    assert 0 <= page.locator("#answers").bounding_box()["y"] < 700
    page.select_option("#add", label="beta, min_p, leaderboard 1")
    assert texts(page, "#answers h3") == [HOSTILE, "beta"]
    assert all(text.startswith("good_domains ") for text in texts(page, "#answers .figures"))
    assert sorted(texts(page, "#answers mark")) == ["copies the source"] * 2 + ["repeat"] * 2
    assert HOSTILE in page.locator("#answers li").first.text_content()
    reached = []
    for end in ("most", "least"):
        page.click(f"#answers button:text('{end} diverse') >> nth=0")
        reached.append(float(page.text_content("#answers .figures").split()[1]))
    assert reached == [8, 6]
    page.click("#answers .remove >> nth=0")
    assert texts(page, "#answers h3") == ["beta"]


def test_the_address_holds_the_view(visit):
    def view(page):
        boxes = [page.input_value(f"#{name}") for name in ("filter", "find", "source")]
        return boxes, texts(page, NAMES), page.inner_text("#samples")

    page = visit()
    page.fill("#filter", "diverse")
    page.click("#leaderboard th >> text=quality")
    page.click("#leaderboard tbody tr:visible >> nth=1")
    page.fill("#find", "source 1")
    page.select_option("#source", index=2)
    before = view(page)
    assert before[1][:2] == ["alpha", "beta"]
    page.reload()
    assert view(page) == before
    assert view(visit("#" + page.url.partition("#")[2])) == before
    Path("export.txt").write_text("A table.")
    page.goto(Path("export.txt").resolve().as_uri())
    page.go_back()
    assert view(page) == before


@pytest.mark.parametrize("width", [375, 1280, 1920])
def test_names_stay_and_nothing_is_cut(visit, width):
    page = visit("#open=ranking,samples,baseline,figures,glossary", width)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    box = page.locator("#ranking .scroll").first
    hidden = box.evaluate("e => [e.scrollWidth - e.clientWidth, e.scrollHeight - e.clientHeight]")
    assert hidden[1] == 0
    assert hidden[0] == 0 or width < 1920
    box.evaluate("e => e.scrollLeft = e.scrollWidth")
    name = page.locator("#leaderboard tbody .name").first.bounding_box()
    last = page.locator("#leaderboard tbody tr >> nth=0 >> td").last.bounding_box()
    assert 0 <= name["x"] < name["x"] + name["width"] <= last["x"] + 1
    assert last["x"] + last["width"] <= width


def test_print_holds_every_row_and_column(visit):
    page = visit(width=1000)
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert len(texts(page, NAMES)) == 26
    assert page.evaluate("document.documentElement.scrollWidth") <= 1000
    cut = "cells => cells.filter(cell => cell.scrollWidth > cell.clientWidth).length"
    assert page.locator("#leaderboard :is(th, td)").evaluate_all(cut) == 0


def test_sorting_while_scrolled_down_shows_the_top(visit):
    page = visit("#open=ranking", 1920)
    page.locator("#leaderboard tbody tr").nth(15).evaluate("row => row.scrollIntoView()")
    header = page.locator("#leaderboard th >> text=quality").bounding_box()
    assert 0 <= header["y"] < 50
    page.mouse.click(header["x"] + 5, header["y"] + 5)
    assert 0 < page.locator("#leaderboard tbody tr").first.bounding_box()["y"] < 100
    assert texts(page, NAMES)[0] == "alpha"


@pytest.mark.parametrize(
    ("query", "count"),
    [("BETA", 5), ("alpha beta", 10), ("alpha, beta", 10), ("alpha beta min_p", 2), ("nobody", 0)],
)
def test_the_filter_shows_its_reach_and_count(visit, query, count):
    page = visit("#open=ranking,baseline")
    page.fill("#filter", query)
    assert len(texts(page, NAMES)) == count
    assert f"{count} of 26 rows" in page.text_content("#reach")
    assert "match the filter" in page.inner_text("#baseline")
    page.click("#baseline >> text=Show all >> nth=0")
    assert (len(texts(page, NAMES)), page.input_value("#filter")) == (26, "")


def test_a_plain_apostrophe_finds_a_curly_one(visit):
    page = visit("#open=samples")
    page.fill("#find", "don't 17")
    assert page.text_content("#sentence").startswith("Source 17 ")
    page.fill("#find", "won't")
    assert page.text_content("#sentence") == "No source has these words."
