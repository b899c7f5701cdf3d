import csv
import shutil
from pathlib import Path

import pandas as pd
import pytest

from lm_eval_analogy.analysis.leaderboard import make_boards
from lm_eval_analogy.report import browser
from lm_eval_analogy.report.page import write_report
from lm_eval_analogy.results.reading import Samples, read_results
from tests.fabricate import fabricate

HOSTILE = "=SUM(A1) </script><img src=x onerror=alert(1)> %_&$\\x{$ |"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    for n, model in enumerate(["alpha", "beta", HOSTILE]):
        for m, method in enumerate(["base", "diverse"]):
            fabricate(
                folder / "in",
                model,
                method,
                d_total=0.3 + 0.1 * n + 0.05 * m,
                quality=4.5 - 0.2 * n,
                good_domains=1 + n + m / 2,
                text=HOSTILE,
            )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ANALOGY_DATA_DIR", str(folder))
        return write_report([folder / "in"], folder / "out")


def test_without_a_judge_the_page_says_what_it_cannot_show(cli, monkeypatch):
    monkeypatch.setenv("ANALOGY_DATA_DIR", ".")
    fabricate("in", "low", d_total=0.2, judge=None)
    fabricate("in", "high", d_total=0.6, judge=None)
    cli("report", "in").ok()
    page = Path("results/index.html").read_text(encoding="utf-8")
    assert "gibberish scores highest" in page
    assert page.count("Its runs are missing") == 8
    assert pd.read_csv("results/tables/leaderboard.csv")["model"].tolist() == ["high", "low"]
    cli("report", "results").refused("no results")


def test_the_browser_keeps_to_its_budget(monkeypatch):
    fabricate("in", "a")
    monkeypatch.setattr(browser, "BUDGET", 10_000)
    runs = read_results([Path("in")])
    samples = {run: Samples.read(run, browser.sources_to_keep(runs)) for run in runs}
    data = browser.browser_data(make_boards(runs, samples), samples)
    assert 3 < len(data["sources"]) < 10 < data["total"]


def test_text_stays_text_in_the_exports(report):
    tables = report.parent / "tables"
    for name in ("leaderboard", "table1", "domains"):
        with (tables / f"{name}.csv").open(newline="", encoding="utf-8") as file:
            cells = [cell for row in csv.reader(file) for cell in row]
        assert f"'{HOSTILE}" in cells
        assert not [cell for cell in cells if cell.startswith("=")]
    assert r"\textless{}/script\textgreater{}" in (tables / "leaderboard.tex").read_text()
    assert r"\%\_\&\$\textbackslash{}x\{\$" in (tables / "leaderboard.tex").read_text()
    assert "<" not in (tables / "leaderboard.md").read_text()
    assert "<img src=x" not in report.read_text(encoding="utf-8")
    assert (report.parent / "figures/figure6_radar.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize("width", [1280, 375])
def test_the_page_sorts_filters_and_browses_offline(report, width):
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("needs Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program)
        page = chromium.new_context(
            offline=True, viewport={"width": width, "height": 800}
        ).new_page()
        trouble = []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happening: trouble.append(str(happening)))
        page.on(
            "request",
            lambda request: (
                request.url.startswith(("file:", "data:")) or trouble.append(request.url)
            ),
        )
        page.goto(report.as_uri())

        def models():
            return page.locator("#leaderboard tbody tr:visible td.model").all_text_contents()

        assert models()[0] == HOSTILE
        page.click("#leaderboard th >> text=quality")
        assert models()[:2] == ["alpha", "alpha"]
        page.click("#leaderboard th >> text=quality")
        assert models()[0] == HOSTILE
        page.fill("#filter", "BETA diverse")
        assert models() == ["beta"]

        page.fill("#find", "source 17 ")
        page.select_option("#method", "base")
        assert page.text_content("#sentence").startswith("Source 17 ")
        assert sorted(page.locator("#answers h3").all_text_contents()) == [HOSTILE, "alpha", "beta"]
        assert page.locator("#answers li b").count() == 30
        assert HOSTILE in page.locator("#answers li").first.text_content()
        assert page.locator("#answers h4").count() > 3
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert trouble == []
