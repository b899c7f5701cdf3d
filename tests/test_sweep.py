import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from lm_eval_analogy.study import compare, sweep
from mauve import compute_mauve
from transformers import AutoModel, AutoTokenizer

from lm_eval_analogy import load_results
from lm_eval_analogy.data.datasets import load_sources
from lm_eval_analogy.encoders.featurizer import featurize
from lm_eval_analogy.harness.hf import AnalogyHF
from lm_eval_analogy.metrics.mauve import mauve_score
from tests.helpers import COMMAND, figures, write_jsonl
from tests.scripted import default_reply


@pytest.fixture
def config(server):
    def write(names=("one", "two"), **changes):
        models = [
            {
                "name": name,
                "model": "analogy-api",
                "model_args": {"model": name, "base_url": server.url, "concurrency": 2},
            }
            for name in names
        ]
        values = {
            "models": models,
            "presets": ["base", "diverse"],
            "datasets": ["starter"],
            "limit": 3,
            "metadata": {"k": 4},
        }
        Path("sweep.yaml").write_text(yaml.safe_dump(values | changes))
        return "sweep.yaml"

    return write


@pytest.fixture
def cells_run(monkeypatch):
    """The cells that ran. Drawing is left out, since the report has tests of its own."""
    ran, run_cell = [], sweep._Sweep.run_cell
    monkeypatch.setattr(
        sweep._Sweep,
        "run_cell",
        lambda self, lm, cell, flag: (ran.append(str(cell)), run_cell(self, lm, cell, flag)),
    )
    monkeypatch.setattr(sweep, "write_report", lambda *args: Path("index.html"))
    return ran


def test_a_changed_setting_reruns_just_its_cells(cli, config, server, cells_run):
    def rerun(**changes):
        cells_run.clear()
        server.requests.clear()
        cli("sweep", config(**changes)).ok()
        return cells_run, len(server.asked("generation"))

    assert "Models: 48 requests" in cli("sweep", config(), "--dry_run").ok().text
    assert not server.requests
    assert rerun()[1] == 48
    assert rerun() == ([], 0)
    assert "4 cells, 4 done" in cli("sweep", config(), "--dry_run").text
    hot = {"name": "diverse", "prompt": "diverse", "gen_kwargs": {"temperature": 1.2}}
    assert rerun(presets=["base", hot]) == (["one / diverse-starter", "two / diverse-starter"], 24)
    cells, generated = rerun(
        metadata={"k": 4, "judge_model": "judge", "judge_base_url": server.url}
    )
    assert (len(cells), generated) == (4, 0)


def test_a_failed_cell_is_named_and_the_rest_goes_on(cli, config, server):
    server.reply = lambda body: (404, "unknown") if body["model"] == "one" else default_reply(body)
    outcome = cli("sweep", config(presets=["g2", "base"]))
    outcome.refused("one / base-starter", "two / g2-starter: A hosted model cannot honour", code=1)
    assert load_results("results")[["model", "method"]].to_numpy().tolist() == [["two", "base"]]
    assert "could not finish one / base-starter" in Path("results/index.html").read_text(
        encoding="utf-8"
    )


def test_kill_9_loses_no_finished_work_and_leaves_nothing_half_done(cli, config, server, cells_run):
    def reply(body):
        if len(server.asked("generation")) >= 18:
            process.kill()
        return default_reply(body)

    server.reply = reply
    with subprocess.Popen(
        [*COMMAND, "sweep", config(["one"])], stderr=subprocess.DEVNULL
    ) as process:
        assert process.wait(200) == -9
    assert load_results("results")["method"].tolist() == ["base"]
    server.reply = default_reply
    cli("sweep", config(["one"])).ok()
    assert cells_run == ["one / diverse-starter"]
    assert 24 < len(server.asked("generation")) <= 26


def test_a_local_model_loads_once_even_beside_a_local_judge(
    cli, config, tiny, monkeypatch, cells_run
):
    loads, load = [], AnalogyHF._load_weights
    monkeypatch.setattr(AnalogyHF, "_load_weights", lambda self: (loads.append(1), load(self)))
    presets = [
        {"name": name, "gen_kwargs": {"max_gen_toks": 4} | more}
        for name, more in (("a", {}), ("b", {"g2_theta": 1}))
    ]
    models = [{"name": "tiny", "model_args": {"pretrained": str(tiny)}}]
    cli(
        "sweep",
        config(
            models=models,
            presets=presets,
            limit=1,
            metadata={"k": 2, "judge_pretrained": str(tiny)},
        ),
    ).ok()
    assert len(loads) == 1
    assert load_results("results")["judged_rate"].tolist() == [0, 0]


@pytest.mark.usefixtures("real_data")
def test_every_experiment_ends_in_its_figure(cli, config, server, tiny):
    short = {"name": "base", "gen_kwargs": {"max_gen_toks": 5}}
    models = yaml.safe_load(Path(config(["hosted"])).read_text())["models"]
    models.append({"name": "tiny", "model_args": {"pretrained": str(tiny)}})
    judge = {"k": 3, "judge_model": "judge", "judge_base_url": server.url}
    extras = {
        "loop_depths": [0.3, 1.0],
        "memorization": True,
        "mauve": True,
        "featurizer": str(tiny),
    }
    cli("sweep", config(models=models, presets=[short], limit=2, metadata=judge, **extras)).ok()
    assert len(list(Path("results/figures").glob("*.pdf"))) == 9
    header, *rows = Path("results/tables/fragile_region.csv").read_text().splitlines()
    assert (header, len(rows)) == ('"model","depth","share","control_kl"', 2)
    assert "0.8" in Path("results/tables/humans.csv").read_text()


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"presets": ["topk"]}, "Did you mean top_k"),
        ({"presets": ["base", "base"]}, "twice"),
        ({"presets": [{"name": "a", "gen_kwargs": {"top_p": 3}}]}, "top_p"),
        ({"dataset": ["ma"]}, "Did you mean datasets"),
        ({"loop_depths": [0]}, "loop_depths"),
        ({"metadata": {"judge": "x"}}, "judge"),
        ({"models": [{"name": "a", "model_args": {"token": "x"}}]}, "environment variable"),
        ({"needs_judge": True}, "needs a judge"),
    ],
)
def test_a_bad_config_is_refused_before_any_cell(cli, config, server, changes, phrase):
    cli("sweep", config(**changes)).refused(phrase)
    assert not server.requests


@pytest.mark.usefixtures("real_data")
def test_the_shipped_configs(cli):
    assert (
        f"\n{5 * (19 * 3 + 8) + 5 * (3 * 3 + 8)} cells"
        in cli("sweep", "paper", "--dry_run").ok().text
    )
    assert "\n8 cells" in cli("sweep", "demo", "--dry_run").ok().text


@pytest.mark.usefixtures("real_data")
@pytest.mark.parametrize("recites", [True, False])
def test_memorisation_of_a_reciter_and_of_an_echo(run_api, server, recites):
    sources = load_sources("analobench")

    def reply(body):
        prefix = re.findall(r"Beginning: (.*)", body["messages"][0]["content"])[-1]
        matches = [source for source in sources if source.startswith(f"{prefix} ")]
        return matches[0] if recites else prefix

    server.script(generation=reply)
    run_api(task="analogy_memorization_80", limit=340).ok()
    names = ("token_accuracy", "char_accuracy", "exact_match", "contains")
    assert [figures()[name] for name in names] == [recites] * 4
    assert {body["temperature"] for body in server.requests} == {0}


def test_features_are_the_last_state_of_each_text_alone(tiny):
    texts = ["A cat.", "A much longer sentence about a dog.", "A hen."]
    model, tokenizer = AutoModel.from_pretrained(tiny), AutoTokenizer.from_pretrained(tiny)
    with torch.no_grad():
        expected = [
            model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0, -1] for text in texts
        ]
    np.testing.assert_allclose(featurize(texts, str(tiny), "cpu"), torch.stack(expected), atol=1e-4)


@pytest.mark.usefixtures("real_data")
def test_mauve_is_high_within_a_corpus_and_low_between_unrelated_ones():
    prose = [" ".join(source.split()[:8]) for source in load_sources("munch")[:400]]
    code = [f"x[{n}] = f({n * n % 97});" for n in range(200)]
    features = featurize(prose + code, "openai-community/gpt2", "cpu")
    first, second, other = features[:200], features[200:400], features[400:]
    mean, spread = mauve_score(first, second)
    direct = [
        compute_mauve(p_features=first, q_features=second, seed=seed).mauve for seed in range(5)
    ]
    assert (mean, spread) == pytest.approx((np.mean(direct), np.std(direct, ddof=1)))
    assert mean > 0.85
    assert mauve_score(first, other)[0] < 0.05


def test_compare_featurises_each_text_once(cli, tiny, monkeypatch):
    for name, end in (("a", "."), ("b", "."), ("c", "?")):
        rows = [
            {"source": f"Source {n}.", "generations": [f"Text {n} {i}{end}" for i in range(4)]}
            for n in range(12)
        ]
        cli("score", write_jsonl(f"{name}.jsonl", rows)).ok()
    seen = []
    monkeypatch.setattr(
        compare, "featurize", lambda texts, *rest: (seen.extend(texts), featurize(texts, *rest))[1]
    )
    cli("compare", "results", "--featurizer", tiny).refused("Under 1,000", code=0)
    assert len(seen) == len(set(seen)) == 96
    scores = {
        (s["variant"], *s["models"]): s
        for s in json.loads(Path("results/mauve.json").read_bytes())["scores"]
    }
    assert len(scores) == 12
    assert scores["all", "a", "b"]["mean"] > 0.7 > scores["all", "a", "c"]["mean"]
    assert [
        scores[key]["texts"]
        for key in (("all", "a", "b"), ("all", "a", "a"), ("one_per_source", "a", "c"))
    ] == [48, 24, 12]
    cli("compare", "results/a").refused("at least two models")
