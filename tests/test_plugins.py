"""Users' own metrics and decoders, and the examples."""

import ast
import runpy
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from transformers import AutoModelForCausalLM

import lm_eval_analogy as analogy
from tests.conftest import SMOL
from tests.helpers import ROOT, figures, replies, samples


@pytest.fixture
def examples(tiny):
    shutil.copytree(ROOT / "examples", ".", dirs_exist_ok=True)
    Path("sweep.yaml").write_text(Path("sweep.yaml").read_text().replace(SMOL, str(tiny)))
    yield
    for name in ("contrastive", "new_words"):
        sys.modules.pop(name, None)


@pytest.mark.usefixtures("examples")
def test_the_examples_run_in_a_sweep_beside_g2_and_reach_the_report(cli):
    cli("sweep", "sweep.yaml", "--limit", 2).ok()
    table = pd.read_csv("results/tables/leaderboard.csv")
    assert {"g2", "contrastive", "far_away", "three_fields"} == set(table["method"])
    assert {"new_words", "new_words_low", "new_words_high"} < set(table.columns)
    assert "new_words_stderr" in analogy.load_results("results")
    assert len(Path("contrastive.py").read_text().splitlines()) < 40


@pytest.mark.usefixtures("examples")
def test_the_contrastive_decoder_takes_its_arguments(run_tiny):
    run_tiny().ok()
    plain, named = replies(), "decoder=contrastive.Contrastive"
    run_tiny(gen=f"{named},decoder.strength=0,decoder.plausible=0.0000000001").ok()
    assert replies() == plain
    run_tiny(gen=f"{named},decoder.strength=2").ok()
    assert replies() != plain
    run_tiny(gen=f"{named},decoder.strenght=2").refused("strenght")
    run_tiny(gen="decoder=new_words.new_words").refused("subclass")
    run_tiny(gen=named, model="hf").refused("cannot honour")


@pytest.mark.usefixtures("examples")
def test_the_reward_example(capsys):
    runpy.run_path("reward.py", run_name="__main__")
    rewards = ast.literal_eval(capsys.readouterr().out)
    assert (len(rewards), rewards[-1]) == (4, 0)


def test_a_decoder_in_a_notebook_sees_earlier_answers_and_the_whole_batch(tiny):
    rows = []

    class Watching(analogy.Decoder):
        in_turns = True

        def contexts(self, turn):
            turn.notes["earlier"] = list(turn.earlier.values())
            return ["One.", "Two."]

        def steer(self, logits, groups):
            rows.append(tuple(logits.shape[:2]))
            return logits[:, 0]

    def longest(source, analogies):
        return max(map(len, analogies))

    model = AutoModelForCausalLM.from_pretrained(tiny)
    gen_kwargs = {"decoder": Watching, "max_gen_toks": 4}
    analogy.run(model, "analogy_starter_base", limit=3, k=3, gen_kwargs=gen_kwargs, metrics=longest)
    sample = samples()[0]
    texts = sample["filtered_resps"][0]
    assert [entry["earlier"] for entry in sample["doc"]["analysis"]["steering"]] == [
        [],
        texts[:1],
        texts[:2],
    ]
    assert max(rows) == (3, 3)
    assert sample["longest"] == max(map(len, texts))


@pytest.mark.parametrize(
    ("name", "body", "phrase"),
    [
        ("wrong", "return 'high'", "return a number"),
        ("broken", "return 1 / 0", "ZeroDivisionError"),
        ("quality", "return 1", "is taken"),
    ],
)
def test_a_faulty_metric_stops_the_run_before_generation(run_api, server, name, body, phrase):
    Path(f"{name}_metric.py").write_text(f"def {name}(source, analogies):\n    {body}\n")
    run_api(meta=f"metrics={name}_metric.{name}").refused(phrase)
    assert not server.requests


@pytest.mark.usefixtures("real_data")
def test_one_entry_in_the_catalogue_gives_a_built_in_metric_everywhere(run_api, monkeypatch):
    from lm_eval_analogy.metrics.catalogue import METRICS, Metric

    monkeypatch.setitem(METRICS, "count", Metric(lambda evidence: len(evidence.texts)))
    run_api(task="analogy_base").ok()
    assert figures(task="analogy_base")["count"] == figures(task="analogy_ma_base")["count"] == 4
    assert analogy.load_results("results", per_source=True)["count"].tolist() == [4] * 12
