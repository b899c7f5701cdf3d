from pathlib import Path

import pytest

import lm_eval_analogy as analogy
from lm_eval_analogy.data.datasets import load_sources

SOURCE, *TEXTS = load_sources("starter")[:6]
SETS = [TEXTS[:4], [TEXTS[0], f"**{TEXTS[0]}**", "I can't help with that.", TEXTS[4], None]]


def test_it_gives_what_score_gives_and_takes_a_repeated_source():
    for texts, found in zip(SETS, analogy.Scorer()([SOURCE] * 2, SETS), strict=True):
        row = analogy.score([SOURCE], [texts], per_source=True).iloc[0]
        assert found.analogies == row["analogies"]
        assert found.figures == pytest.approx({name: row[name] for name in found.figures}, abs=1e-3)


def test_contributions_sum_to_the_figures_and_favour_what_is_new():
    _, found = analogy.Scorer()([SOURCE] * 2, SETS)
    assert {"d_total", "d_cos", "d_bleu", "d_ead", "quality", "good_domains"} == set(
        found.contributions
    )
    for name, parts in found.contributions.items():
        assert sum(parts) == pytest.approx(found.figures[name])
    twin, other_twin, refusal, new, empty = found.contributions["d_total"]
    assert refusal == empty == 0 < twin == pytest.approx(other_twin)
    assert twin < new


def test_a_warm_call_prints_nothing_and_no_call_writes_a_file(capfd, caplog):
    scorer = analogy.Scorer()
    scorer([SOURCE], [TEXTS])
    capfd.readouterr(), caplog.clear()
    scorer([SOURCE] * 2, SETS)
    assert (*capfd.readouterr(), caplog.text) == ("", "", "")
    assert not list(Path().iterdir())
