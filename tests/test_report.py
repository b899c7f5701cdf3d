import csv
import shutil
from pathlib import Path

import pandas as pd
import pytest

from lm_eval_analogy.analysis import analyses
from lm_eval_analogy.analysis.humans import human_table
from lm_eval_analogy.analysis.leaderboard import latest, make_boards
from lm_eval_analogy.report import browser
from lm_eval_analogy.report.page import write_report
from lm_eval_analogy.results.reading import Samples, load_runs
from tests.fabricate import fabricate
from tests.helpers import ROOT

HOSTILE = "=SUM(A1) </script><img src=x onerror=alert(1)> %_&$\\x{$ |"


def boards(notes=None):
    notes = [] if notes is None else notes
    runs = latest(load_runs([Path("in")], notes), notes)
    return make_boards(runs, {run: Samples.read(run) for run in runs})


def standings(board):
    return [
        (entry.rank, entry.model, [other.model for other in entry.tied_with])
        for entry in board.entries
    ]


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
                text=HOSTILE,
            )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ANALOGY_DATA_DIR", str(folder))
        return write_report([folder / "in"], folder / "out")


def test_ranks_ties_and_rows_that_are_not_ranked():
    fabricate("in", "good", d_total=0.5)
    fabricate("in", "twin", d_total=0.5)
    fabricate("in", "gibberish", d_total=0.9, quality=1.3)
    fabricate("in", "silent", d_total=0.8, valid_rate=0.89)
    fabricate("in", "unlogged", d_total=0.7).unlink()
    (board,) = boards()
    first, second, *rest = standings(board)
    assert (first[2], second[2]) == ([second[1]], [first[1]])
    assert rest == [(3, "gibberish", []), (None, "silent", []), (None, "unlogged", [])]
    low, high = board.entries[0].intervals["score"]
    assert low < board.entries[0].figure("score") < high < low + 0.15


def test_runs_that_are_not_comparable_are_never_ranked_together():
    fabricate("in", "a")
    fabricate("in", "b", max_gen_toks=50)
    fabricate("in", "fewer sources", sources=20)
    fabricate("in", "other judge", judge="other")
    fabricate("in", "no judge", judge=None)
    found = boards()
    assert [len(board.entries) for board in found] == [2, 1, 1, 1]
    assert found[0].differing_conditions() == ["max_gen_toks"]
    assert standings(found[-1]) == [(None, "no judge", [])]


def test_datasets_count_equally_and_a_missing_one_sets_a_row_apart():
    for dataset, sources, d_total in (("ma", 10, 0.2), ("munch", 90, 0.6)):
        fabricate("in", "whole", dataset=dataset, sources=sources, d_total=d_total)
    fabricate("in", "half", dataset="ma", sources=10)
    whole, half = boards()
    assert whole.entries[0].figure("d_total") == pytest.approx(0.4, abs=0.02)
    assert half.entries[0].model == "half"


def test_repeated_and_half_written_runs_are_left_out_by_name():
    fabricate("in", "a", d_total=0.2)
    fabricate("in", "a", d_total=0.6)
    cut = fabricate("in", "b")
    cut.write_bytes(cut.read_bytes()[:-50])
    Path("in/results_2027-01-02T00-00-00.json").write_text('{"resul')
    notes = []
    ((entry,),) = (board.entries for board in boards(notes))
    assert entry.figure("d_total") > 0.5
    assert [note.rsplit(" ", 2)[1:] for note in notes] == [
        ["is", "incomplete."],
        ["results", "file."],
        ["repeats", "it."],
    ]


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


def test_the_analysis_finds_the_papers_figures():
    table = pd.read_csv(ROOT / "tests/cases/paper_table1.csv")
    pd.testing.assert_frame_equal(table, analyses.paper_table())
    means = analyses.over_datasets(table).set_index(["model", "method"]).round(2)
    assert means.loc[("microsoft/Phi-4-mini-instruct", "base"), "quality"] == 4.28
    assert means.loc[
        ("mistralai/Mistral-7B-Instruct-v0.3", "base"), ["d_total", "n_clusters"]
    ].tolist() == [0.33, 1.97]
    best = analyses.operating_points(analyses.over_datasets(table)).set_index("model")["method"]
    assert best["meta-llama/Llama-3.1-8B-Instruct"] == "top_p"


def test_domain_overlap():
    shares = pd.DataFrame([[0.5, 0.5, 0], [0.25, 0, 0.75]])
    assert analyses.domain_overlap(shares).to_numpy().tolist() == [[1, 0.25], [0.25, 1]]


@pytest.mark.usefixtures("real_data")
def test_the_human_groups_for_scale():
    table = human_table([10], "sentence-transformers/all-MiniLM-L6-v2")
    assert table[["K", "groups"]].to_numpy().tolist() == [[5, 47], [10, 7]]
    assert table["d_total"][0] == pytest.approx(0.88, abs=0.01)
    assert human_table([10], "sentence-transformers/all-MiniLM-L6-v2").equals(table)  # as cached


def test_the_browser_keeps_to_its_budget(monkeypatch):
    fabricate("in", "a")
    monkeypatch.setattr(browser, "BUDGET", 10_000)
    runs = load_runs([Path("in")])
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
