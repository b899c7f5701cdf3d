import csv
import re
import shutil
import subprocess
from itertools import combinations_with_replacement
from pathlib import Path

import matplotlib
import pandas as pd
import pytest

from lm_eval_analogy import Study
from lm_eval_analogy.analysis import study as studies
from lm_eval_analogy.analysis.compare import VARIANTS
from lm_eval_analogy.data.datasets import DATASETS
from lm_eval_analogy.metrics.catalogue import METRICS
from lm_eval_analogy.presets import PRESETS, PROMPTS
from lm_eval_analogy.report import browser, figures, glossary, plates
from lm_eval_analogy.report.drawing import STYLE
from tests.fabricate import fabricate
from tests.report.conftest import HOSTILE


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
    monkeypatch.setattr(studies, "PAGE_BYTES", 10_000)
    data = browser.browser_data(Study("in"))
    assert 3 < len(data["sources"]) < 10 < data["total"]


def test_text_stays_text_in_the_exports(report):
    tables = report.parent / "tables"
    for name in ("leaderboard", "table1", "domains"):
        with (tables / f"{name}.csv").open(newline="", encoding="utf-8") as file:
            cells = [cell for row in csv.reader(file) for cell in row]
        assert f"'{HOSTILE}" in cells
        assert not [cell for cell in cells if cell.startswith("=")]
    latex = (tables / "leaderboard.tex").read_text().replace(r"\allowbreak{}", "")
    assert r"\textless{}/script\textgreater{}" in latex
    assert r"\%\_\&\$\textbackslash{}x\{\$" in latex
    assert "<" not in (tables / "leaderboard.md").read_text()
    assert "<img src=x" not in report.read_text(encoding="utf-8")
    assert (report.parent / "figures/figure6_radar.pdf").read_bytes().startswith(b"%PDF")


def test_the_latex_tables_compile_and_fit_a4(report, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex on PATH")
    files = sorted((report.parent / "tables").glob("*.tex"))
    inputs = "".join(f"\\input{{{file}}}\\clearpage\n" for file in files)
    Path("paper.tex").write_text(
        f"\\documentclass[a4paper]{{article}}\\begin{{document}}\n{inputs}\\end{{document}}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"], capture_output=True, stdin=subprocess.DEVNULL
    )
    log = Path("paper.log").read_text(errors="replace")
    assert done.returncode == 0, log[-2000:]
    assert not re.findall(r"Overfull.*\n.*|Float too large.*", log)
    assert len(files) >= 9
    assert all("\\caption{" in file.read_text() for file in files)


def test_every_figure_fits_a_paper_with_its_text_inside(report):
    study = Study(report.parent.parent / "in")
    found = plates.Experiments(study)
    models = sorted({run.model for run in study.runs})
    found.mauve["scores"] = [
        {"prompt": prompt, "variant": variant, "models": pair, "mean": 0.5}
        for prompt in PROMPTS[:5]
        for variant in VARIANTS
        for pair in combinations_with_replacement(models, 2)
    ]
    with matplotlib.rc_context(STYLE):
        drawn = [
            f for p in (*plates.plates(found), plates.curves(study.curves())) for f in p.figures
        ]
        assert len(drawn) >= 13
        for figure in drawn:
            figure.draw_without_rendering()
            (width, height), ink = figure.get_size_inches(), figure.get_tightbbox()
            assert width <= 7 < 9 >= height
            assert min(ink.x0, ink.y0, width - ink.x1, height - ink.y1) > -0.02


def test_the_pareto_front_counts_looped_rows_and_equal_quality():
    rows = pd.DataFrame({"d_total": [0.2, 0.4, 0.6, 0.5], "quality": [4, 4, 2, 2]})
    assert figures.pareto_front(rows).index.tolist() == [1, 2]
    fabricate("in", "a", d_total=0.2, quality=3)
    fabricate("in", "a", d_total=0.5, quality=4, decoding={"loop_depth": 0.5})
    (plate,) = [p for p in plates.plates(plates.Experiments(Study("in"))) if "pareto" in p.name]
    (ax,) = plate.figures[0].axes
    assert ax.lines[0].get_xydata().round(1).tolist() == [[0.5, 4]]
    assert [len(bars.get_segments()) for bars in ax.collections] == [2, 2]


def test_the_glossary_explains_every_metric_method_dataset_and_column(report):
    columns = {name for file in report.parent.glob("tables/*.csv") for name in pd.read_csv(file)}
    columns = {re.sub("_(low|high|stderr)$", "", name) for name in columns} - {"model", "method"}
    assert not {*METRICS, *PRESETS, *DATASETS, *columns} - glossary.meanings().keys()
