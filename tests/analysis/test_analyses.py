import pandas as pd
import pytest

from lm_eval_analogy.analysis import analyses
from lm_eval_analogy.analysis.humans import human_table
from tests.helpers import ROOT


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
