"""Differences, curves, agreement and extremes, through the Python API."""

from pathlib import Path
from statistics import fmean

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from lm_eval_analogy import InputError, Study, load_results
from lm_eval_analogy.analysis import reference
from lm_eval_analogy.metrics.paired import paired
from tests.fabricate import fabricate
from tests.helpers import newest
from tests.scripted import default_reply


@pytest.fixture
def study():
    for model, method, good in (
        ("a", "base", 2),
        ("a", "diverse", 4),
        ("b", "base", 4),
        ("b", "diverse", 2),
    ):
        fabricate("in", model, method, good_domains=good)
    return Study("in")


def test_differences_are_paired_and_corrected(study):
    table = load_results("in", per_source=True).pivot(index="id", columns=["model", "method"])
    found = study.differences().query("metric == 'quality'").set_index("model")
    tests = {
        m: stats.ttest_rel(*(table["quality", m, n] for n in ("diverse", "base"))) for m in "ab"
    }
    for model, test in tests.items():
        bounds = found.loc[model, ["difference_low", "difference_high"]].tolist()
        assert bounds == pytest.approx(test.confidence_interval())
    assert found["p"].min() == pytest.approx(min(1, 2 * min(t.pvalue for t in tests.values())))


@pytest.mark.parametrize(
    ("baseline", "pairs"),
    [
        (None, {"a diverse a/base", "b diverse b/base"}),
        ("b", {"a base b/base", "a diverse b/diverse"}),
        ("a/base", {"a diverse a/base", "b base a/base", "b diverse a/base"}),
    ],
)
def test_a_baseline_is_a_method_a_model_or_both(study, baseline, pairs):
    lines = study.differences(baseline)[["model", "method", "baseline"]]
    assert set(lines.agg(" ".join, axis=1)) == pairs


def test_the_sentence_says_who_leads_and_whether_that_is_significant(study):
    assert "which is not significant" in study.finding()
    assert " leads a with base by " in study.finding("a/base")
    assert "which is significant" in study.finding("a/base")
    with pytest.raises(InputError, match="Did you mean base"):
        study.finding("bass")


@pytest.mark.parametrize("seeds", [1, 3])
@pytest.mark.parametrize("sizes", [[10], [10, 10, 10], [100, 30]])
def test_a_differences_interval_covers_95_percent(sizes, seeds):
    """Counts of good domains, on sources that differ in how hard they are and whom they favour."""
    rng, trials, datasets = np.random.default_rng(0), 4000, []
    for size in sizes:
        ease = rng.beta(2, 4, (size, trials))
        chances = ease * rng.uniform(0.2, 1, ease.shape), ease * rng.uniform(0, 0.6, ease.shape)
        better, worse = (rng.binomial(10, p, (seeds, size, trials)).mean(0) for p in chances)
        datasets.append(better - worse)
    found, truth = paired(datasets), 10 / 3 * (0.6 - 0.3)
    covered = fmean((found.low <= truth) & (truth <= found.high))
    print(f"{covered:.3f}")
    assert 0.92 <= covered <= 0.97


def test_curves_over_checkpoints_and_settings():
    for step in (1000, 50, 200):
        fabricate("in", f"runs/v2/checkpoint-{step}", quality=step / 1000)
    for temperature in (0.3, 1.2):
        fabricate("in", "hot", decoding={"temperature": temperature}, quality=temperature)
    points = Study("in").curves().query("metric == 'quality'")
    assert points[["setting", "model", "method"]].drop_duplicates().sort_values(
        "setting"
    ).to_numpy().tolist() == [
        ["checkpoint", "runs/v2/checkpoint-*", "base"],
        ["temperature", "hot", "base"],
    ]
    steps = points.query("setting == 'checkpoint'")
    assert steps["value"].tolist() == [50, 200, 1000]
    assert steps["figure"].tolist() == pytest.approx([0.05, 0.2, 1], abs=0.06)
    assert (points["figure_low"] < points["figure"]).all()


def test_the_curve_over_k_ends_in_the_runs_own_figure_and_extremes_are_its_ends(run_api):
    run_api(judged=True, limit=10).ok()
    study, sources = Study("results"), load_results("results", per_source=True)
    curve = study.curves().query("metric == 'good_domains'").set_index("value")["figure"]
    assert curve[4] == pytest.approx(sources["good_domains"].mean())
    assert curve[1] == pytest.approx(np.mean(sources["good"].tolist()))
    ordered = sources.sort_values(["good_domains", "d_total"], ascending=False)[
        "analogies"
    ].tolist()
    assert study.extremes()["analogies"].tolist() == ordered[:3] + ordered[-3:]
    assert study.extremes()["end"].tolist() == ["most"] * 3 + ["least"] * 3


def test_two_judges_agree_on_verdicts_and_on_the_ranking(run_api, cli, server):
    for model in ("one", "two", "three"):
        run_api(judged=True, args=f"model={model}").ok()
    server.script(quality=lambda body: str(7 - int(default_reply(body))))
    for file in list(Path("results").rglob("generations_*")):
        cli("score", file, "--metadata", f"judge_model=contrary,judge_base_url={server.url}").ok()
    (line,) = Study("results").agreement().to_dict("records")
    assert (line["analogies"], line["rows"], line["good_agreement"]) == (48, 3, 0)
    assert (line["score_spearman"], line["cluster_ari"]) == pytest.approx((-1, 1))
    means = load_results("results").pivot(index="model", columns="judge", values="good_domains")
    assert line["ranking_tau"] == pytest.approx(means.corr("kendall").iloc[0, 1])


def test_raters_get_a_blind_sheet_that_is_read_back_as_people_save_it(run_api, cli, server):
    server.script(generation=lambda body: f"={default_reply(body)}")
    for model in ("one", "two"):
        run_api(judged=True, args=f"model={model}").ok()
    cli("sheet", "results", "--count", 20).ok()
    cli("sheet", "results").refused("may hold ratings")
    cli("report", "results", "--ratings", "ratings.xlsx").refused("nothing in a column named score")
    assert {cell.data_type for cell in openpyxl.load_workbook("ratings.xlsx").active["C"]} == {"s"}
    sheet = pd.read_excel("ratings.xlsx")
    assert (list(sheet), len(sheet)) == (["id", "source", "analogy", "score"], 20)
    verdicts = load_results("results", per_source=True).explode(["analogies", "scores"])
    judged = sheet["analogy"].map(verdicts.set_index("analogies")["scores"]).astype(int)
    sheet["score"] = judged.where(sheet.index > 4, 1)
    sheet.to_excel("ann.xlsx", index=False)
    sheet[::-1].rename(columns=str.upper).to_csv("bob.csv", sep=";", index=False)

    first, second, between = Study("results").agreement("ann.xlsx", "bob.csv").to_dict("records")
    assert first["good_kappa"] == second["good_kappa"]
    assert first["good_kappa"] == pytest.approx(cohen_kappa_score(judged > 3, sheet["score"] > 3))
    assert (first["rows"], between["score_spearman"]) == (2, pytest.approx(1))
    cli("report", "results", "--ratings", "ann.xlsx").ok()
    assert "ann.xlsx" in newest("agreement.csv").read_text()
    sheet.assign(score=7).to_csv("bob.csv", index=False)
    cli("report", "results", "--ratings", "bob.csv").refused("line 2", "not from 1 to 5")


def test_a_run_appears_among_the_reference_rows_on_the_sources_that_they_share(
    run_api, monkeypatch, tmp_path
):
    monkeypatch.setattr(reference, "FILE", tmp_path / "reference.jsonl")
    reference.FILE.touch()
    run_api("--output_path", "study", judged=True, args="model=known", limit=6).ok()
    reference.add_runs(Study("study").runs)
    assert "waited" not in reference.FILE.read_text()
    assert Study("study").among_known().empty
    assert "on 3 shared sources" in run_api(judged=True, limit=3).ok().text
    table = Study("results").among_known().set_index("model")
    assert table["origin"].to_dict() == {"known": "reference", "writer": "yours"}
    expected = load_results("study", per_source=True)["quality"][:3].mean()
    assert table.loc["known", "quality"] == pytest.approx(expected)
    run_api("--output_path", "other", meta="k=3", judged=True).ok()
    assert Study("other").among_known().empty
