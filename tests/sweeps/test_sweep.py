import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from lm_eval_analogy import TASKS_DIR, InputError, load_results
from lm_eval_analogy.pipeline import measuring
from lm_eval_analogy.sweeps import sweep
from lm_eval_analogy.sweeps.config import load_config
from tests.helpers import COMMAND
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
            "metadata": {"k": 4, "judge": "none"},
        }
        Path("sweep.yaml").write_text(yaml.safe_dump(values | changes))
        return "sweep.yaml"

    return write


@pytest.fixture
def cells_run(monkeypatch):
    """The cells that ran. Drawing is left out, since the report has tests of its own."""
    ran, produce = [], sweep._Sweep.produce
    monkeypatch.setattr(
        sweep._Sweep,
        "produce",
        lambda self, lm, cell: ran.append(str(cell)) or produce(self, lm, cell),
    )
    monkeypatch.setattr(sweep, "write_report", lambda *args: Path("index.html"))
    return ran


def test_a_changed_setting_reruns_just_its_cells(cli, config, server, cells_run):
    def rerun(**changes):
        cells_run.clear()
        server.requests.clear()
        cli("sweep", config(**changes)).ok()
        return cells_run, len(server.asked("generation"))

    assert "Hosted models: 58 requests" in cli("sweep", config(), "--dry_run").ok().text
    assert not server.requests
    assert rerun()[1] == 48
    assert rerun() == ([], 0)
    assert "4 cells, 4 done" in cli("sweep", config(), "--dry_run").text
    hot = {"name": "diverse", "prompt": "diverse", "gen_kwargs": {"temperature": 1.2}}
    assert rerun(presets=["base", hot]) == (["one / diverse-starter", "two / diverse-starter"], 24)
    judged = {"k": 4, "judge_model": "judge", "judge_base_url": server.url}
    assert "Hosted models: 10 requests" in cli("sweep", config(metadata=judged), "--dry_run").text
    cells, generated = rerun(metadata=judged)
    assert (len(cells), generated, len(server.asked("probe"))) == (4, 0, 10)


def test_a_cell_with_withheld_figures_is_not_finished(cli, config, server, cells_run):
    judged = {"k": 4, "judge_model": "judge", "judge_base_url": server.url}
    name = config(["one"], presets=["base"], metadata=judged)
    server.script(domains=lambda body: None)
    cli("sweep", name).refused("one / base-starter: domain_d_cos", "withheld", code=1)
    server.script()
    server.requests.clear()
    cli("sweep", name).ok()
    assert (len(server.asked("generation")), len(server.asked("domains"))) == (0, 12)

    server.script(generation=lambda body: None)
    cli("sweep", config(["mute"], presets=["base"])).refused("withheld", code=0)
    assert "1 cells, 0 done" in cli("sweep", "sweep.yaml", "--dry_run").text


def test_seeds_pool_and_the_terminal_shows_the_table_and_little_else(config, server):
    name = config(["one"], seed=[1, 2], baseline="base")
    done = subprocess.run([*COMMAND, "sweep", name], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert len(server.asked("generation")) == 48
    assert not [line for line in done.stderr.splitlines() if line.strip() and "%|" not in line]
    spent, header, *rows, _, _, finding, _, path = done.stdout.splitlines()
    assert (spent.split()[:2], header.split()[1:4]) == (
        ["The", "model"],
        ["model", "method", "d_total"],
    )
    assert (len(rows), path) == (2, "Report: results/index.html")
    assert "one with diverse" in finding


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
    loads, load = [], sweep.load_model
    monkeypatch.setattr(sweep, "load_model", lambda *a, **k: loads.append(1) or load(*a, **k))
    presets = [
        {"name": name, "gen_kwargs": {"max_gen_toks": 4} | more}
        for name, more in (("a", {}), ("b", {"g2_theta": 1}))
    ]
    models = [{"name": "tiny", "model_args": {"pretrained": str(tiny)}}]
    metadata = {"k": 2, "judge_pretrained": str(tiny)}
    outcome = cli("sweep", config(models=models, presets=presets, limit=1, metadata=metadata))
    outcome.refused("withheld", code=1)  # a random judge says nothing that can be read
    assert len(loads) == 1
    assert load_results("results/.unfinished")["judged_rate"].tolist() == [0, 0]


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
    assert len(list(Path("results/figures").glob("*.pdf"))) == 12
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
        f"\n{5 * (19 * 3 + 8) + 3 * (3 * 3 + 8)} cells"
        in cli("sweep", "paper", "--dry_run").ok().text
    )
    assert "\n5 cells" in cli("sweep", "demo", "--dry_run").ok().text


def test_nothing_stale_is_served_after_the_folder_is_deleted(cli, config, server, cells_run):
    for _ in range(2):
        server.requests.clear()
        cli("sweep", config(["one"])).ok()
        assert len(server.asked("generation")) == 24
        shutil.rmtree("results")


def test_an_edit_reruns_just_the_cells_that_it_shapes(
    cli, config, tiny, tmp_path, cells_run, monkeypatch
):
    monkeypatch.setattr(measuring, "_usable_shares", lambda run: {})  # the models are random
    judge = shutil.copytree(tiny, tmp_path / "judge")
    files = {
        "edited_processor.py": "def make():\n    return lambda ids, scores: scores * 1\n",
        "plan.yaml": f"include: {TASKS_DIR}/_planned_yaml\ntask: plan\ndomain_to_text: '1 {{{{domain}}}}'",
        "words.jinja": "1 {{ source }}",
    }
    short = {"max_gen_toks": 3}
    presets = [
        {"name": "a", "gen_kwargs": short | {"logits_processor": "edited_processor.make"}},
        {"name": "b", "prompt": "plan.yaml", "gen_kwargs": short},
        {"name": "c", "prompt": "words.jinja", "gen_kwargs": short},
    ]

    def rerun(device="cpu", **more):
        cells_run.clear()
        models = [
            {"name": "tiny", "model_args": {"pretrained": str(tiny), "device": device} | more}
        ]
        metadata = {"k": 1, "judge_pretrained": str(judge)}
        cli("sweep", config(models=models, presets=presets, limit=1, metadata=metadata)).ok()
        return "".join(cell[7] for cell in cells_run)

    for name, text in files.items():
        Path(name).write_text(text)
    assert rerun() == "abc"
    assert rerun(device="cuda", parallelize=False) == ""
    for (name, text), cell in zip(files.items(), "abc", strict=True):
        Path(name).write_text("2".join(text.rsplit("1", 1)))
        assert rerun() == cell
    (judge / "model.safetensors").touch()
    assert rerun() == "abc"


def test_yaml_as_people_write_it(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("a.yaml").write_text(
        "models:\n- {name: no, model_args: {pretrained: ~/m, revision: 1.10}}\n- {name: 3.10}\n"
        "presets: [{name: 007}]\nmetadata: {data_file: ~/s.csv}\n"
    )
    found = load_config("~/a.yaml", {}, None)
    assert [part.name for part in (*found.models, *found.presets)] == ["no", "3.10", "007"]
    assert found.models[0].model_args == {"pretrained": f"{tmp_path}/m", "revision": "1.10"}
    assert found.settings.data_file == f"{tmp_path}/s.csv"
    Path("a.yaml").write_text("models: [{name: a}]\nlimit: 1\nmodels: [{name: b}]\n")
    with pytest.raises(InputError, match="line 3 repeats the key models"):
        load_config("a.yaml", {}, None)
