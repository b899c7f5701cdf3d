"""`lm-eval-analogy run` on `analogy-hf`, through the real harness."""

import json
import math
import re
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import fmean, median, stdev

import pytest
from lm_eval.api.instance import Instance

from lm_eval_analogy.decoding.engine import Engine
from lm_eval_analogy.harness.hf import AnalogyHF
from lm_eval_analogy.models.local import LocalWriter
from tests.conftest import SMOL
from tests.helpers import COMMAND, ROOT, figures, metadata, replies, results, samples
from tests.real_servers import free_port


@pytest.fixture
def no_generation(monkeypatch):
    monkeypatch.setattr(Engine, "_attempt", lambda *args: pytest.fail("generation began"))


def test_a_real_model_gets_a_figure_and_lm_evals_files(cli):
    outcome = cli(
        "run", "--model_args", f"pretrained={SMOL}", "--tasks", "analogy_starter_base", "--limit", 3
    ).ok()
    found, logged = figures(), samples()
    values = [sample["d_total"] for sample in logged]
    assert re.fullmatch("[0-9a-f]{40}", metadata()["recipe"]["model"]["revision"])
    assert 0.15 < found["d_total"] < 0.7
    assert [found[f"d_total{end}"] for end in ("", "_median", "_std", "_stderr")] == pytest.approx(
        [fmean(values), median(values), stdev(values), stdev(values) / math.sqrt(3)]
    )
    for name in (
        "d_total_median",
        "d_total_std",
        "d_cos",
        "d_bleu",
        "d_ead",
        "vendi",
        "valid_rate",
        "copy_rate",
    ):
        assert isinstance(found[f"{name}_stderr"], float)
    assert {"quality", "good_domains", "n_clusters", "wrapped_rate"} < found.keys()
    assert not [key for key in found if "_stderr_stderr" in key]
    assert "judge=none switches it off" in outcome.text
    assert "One source's answers by domain" in outcome.text
    for sample in logged:
        assert len(sample["resps"][0]) == len(sample["filtered_resps"][0]) == 10
        assert sum(sample["doc"]["analysis"]["tokens"]) == sample["tokens"]
        assert sample["arguments"]["gen_args_0"]["arg_0"].endswith("<|im_start|>assistant\n")
    assert set(metadata()["signature"]) == {
        "version",
        "sources",
        "k",
        "embedding_model",
        "judge",
        "judge_prompts",
        "judge_weights",
    }
    assert (metadata()["chat_template"], metadata()["max_gen_toks"]) == (True, 100)


def test_samples_depend_on_the_seed_alone(run_tiny):
    run_tiny().ok()
    first = replies()
    assert len({reply for row in first for reply in row}) == 9
    run_tiny("--batch_size", 2, "--limit", 2, meta="k=2").ok()
    assert replies() == [row[:2] for row in first[:2]]
    run_tiny("--seed", 7).ok()
    assert not {reply for row in first for reply in row} & {
        reply for row in replies() for reply in row
    }


@pytest.mark.parametrize("model", ["analogy-hf", "hf"])
def test_lm_evals_caches_do_not_change_the_figure(run_tiny, model, tmp_path, monkeypatch):
    monkeypatch.setattr("lm_eval.caching.cache.PATH", str(tmp_path / "requests"))
    flags = ["--use_cache", tmp_path / "replies", "--cache_requests", "true"]
    run_tiny(*flags, model=model).ok()
    first = figures()
    run_tiny(*flags, model=model).ok()
    assert figures() == first
    assert first["d_bleu"] > 0.8
    run_tiny(*flags, model=model, gen="temperature=0").refused(
        "greedy decoding", "diversity is 0", code=0
    )
    assert figures()["d_cos"] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("model", ["analogy-hf", "hf"])
def test_the_models_own_generation_config_stays_out_unless_asked_for(
    run_tiny, tiny, tmp_path, model
):
    run_tiny(model=model).ok()
    plain, opinionated = replies(), shutil.copytree(tiny, tmp_path / "opinionated")
    stated = {
        "do_sample": True,
        "top_k": 1,
        "top_p": 0.1,
        "repetition_penalty": 2.0,
        "max_new_tokens": 2,
    }
    (opinionated / "generation_config.json").write_text(json.dumps(stated | {"eos_token_id": 2}))
    run_tiny(model=model, args=f"pretrained={opinionated}").ok()
    assert replies() == plain
    run_tiny(model=model, args=f"pretrained={opinionated}", meta="k=3,model_defaults=true").ok()
    assert all(len(set(row)) == 1 for row in replies())
    assert metadata()["model_defaults"] is True


@pytest.mark.parametrize("model", ["analogy-hf", "hf"])
def test_the_librarys_top_k_is_off(run_tiny, model):
    run_tiny("--limit", 1, model=model, gen="temperature=50.0,max_gen_toks=1", meta="k=80").ok()
    assert len(set(replies()[0])) > 60


@pytest.mark.parametrize("model", ["analogy-hf", "hf"])
def test_thinking_is_off_and_the_date_is_fixed(run_tiny, tiny, tmp_path, model):
    thinker = shutil.copytree(tiny, tmp_path / "thinker")
    (thinker / "chat_template.jinja").write_text(
        "{{ enable_thinking }} {{ date_string }} {{ strftime_now('%Y') }} {{ messages[0].content }}"
    )
    run_tiny(model=model, args=f"pretrained={thinker}").ok()
    assert samples()[0]["arguments"]["gen_args_0"]["arg_0"].startswith(
        "False 26 Jul 2024 2024 Generate"
    )


def test_plain_prompts_by_choice_or_for_want_of_a_template(run_tiny, tiny, tmp_path):
    run_tiny("--no_chat_template").ok()
    plain, base_model = replies(), shutil.copytree(tiny, tmp_path / "base")
    (base_model / "chat_template.jinja").unlink()
    run_tiny(args=f"pretrained={base_model}").ok()
    assert replies() == plain
    assert metadata()["chat_template"] is False


@pytest.mark.usefixtures("no_generation")
@pytest.mark.parametrize(
    ("options", "phrases"),
    [
        ({"gen": "temprature=1"}, ["temprature", "Did you mean temperature?"]),
        ({"gen": "temperature=-1"}, ["temperature"]),
        ({"gen": "temperature=nan"}, ["temperature", "finite"]),
        ({"gen": "top_p=1.5"}, ["top_p"]),
        ({"gen": "top_k=2.5"}, ["top_k"]),
        ({"gen": "seed=1"}, ["--seed"]),
        ({"gen": "loop_depth=0"}, ["loop_depth"]),
        ({"gen": "entropy_gate=true"}, ["entropy_gate", "number"]),
        ({"gen": "g2_theta=-0.3"}, ["g2_theta"]),
        ({"gen": "entropy_gate=0.9,g2_theta=0.3"}, ["cannot be combined"]),
        ({"gen": "g2_theta=0.3", "task": "analogy_starter_listed"}, ["listed", "G2"]),
        ({"gen": "logits_processor=nowhere.Thing"}, ["nowhere"]),
        ({"gen": "max_gen_toks=1020"}, ["context of 1024", "max_gen_toks"]),
        ({"gen": "max_gen_toks=400,g2_theta=0.3"}, ["context of 1024"]),
        ({"gen": "max_gen_toks=1020", "model": "hf"}, ["context of 1024"]),
        ({"meta": "K=3"}, ["Did you mean k?"]),
        ({"meta": "k=0"}, ["k:"]),
        ({"meta": "k=1001"}, ["1000"]),
        ({"meta": "judge_modle=x"}, ["judge_model"]),
        ({"meta": "embedding_model=./nowhere"}, ["embedding model"]),
        ({"meta": "data_file=a.csv"}, ["analogy_custom"]),
        ({"task": "analogy_custom_base"}, ["data_file"]),
        ({"args": "dtyp=float32"}, ["dtyp"]),
        ({"args": "resume=maybe"}, ["resume"]),
        ({"model": "analogy_hf"}, ["Did you mean analogy-hf?"]),
        ({"task": "analogy_startr_base"}, ["Did you mean analogy_starter_base?"]),
    ],
    ids=str,
)
def test_bad_settings_stop_the_run_before_generation(run_tiny, options, phrases):
    run_tiny(**options).refused(*phrases)
    assert not list(Path().rglob("generations_*"))


@pytest.mark.usefixtures("no_generation")
def test_an_unwritable_folder_stops_the_run(run_tiny, tmp_path):
    (tmp_path / "file").touch()
    run_tiny("--output_path", "file/results").refused("Cannot write", "--output_path")


def test_resume_reuses_only_what_was_asked_for_the_same_way(run_tiny, monkeypatch):
    made, sample = [], LocalWriter._sample
    monkeypatch.setattr(
        LocalWriter,
        "_sample",
        lambda self, draws, *rest: (made.extend(draws), sample(self, draws, *rest)),
    )

    def count(*flags, **options):
        made.clear()
        run_tiny(*flags, **options).ok()
        return len(made)

    assert count() == count() == 9
    first = figures()
    assert count("--batch_size", 2, args="resume=true") == 0
    assert figures() == first
    assert count(args="resume=true", meta="k=4") == 3
    assert count(args="resume=true", gen="top_k=5") == 9
    assert count("--seed", 1, args="resume=true") == 9
    assert count("--output_path", "elsewhere", args="resume=true") == 9
    assert count(args="resume=true,dtype=bfloat16") == 9


@pytest.mark.usefixtures("real_data")
def test_groups_weigh_the_datasets_equally(run_tiny):
    run_tiny("--limit", 0.01, task="analogy", meta="k=2", gen="max_gen_toks=3").ok()
    members = [figures(task=f"analogy_{dataset}_base") for dataset in ("analobench", "ma", "munch")]
    group = figures(task="analogy_base")
    assert group["d_total"] == pytest.approx(fmean(member["d_total"] for member in members))
    assert group["d_total_stderr"] == pytest.approx(
        math.hypot(*(m["d_total_stderr"] for m in members)) / 3
    )
    assert not {"d_total_median", "d_total_std", "quality"} & group.keys()
    assert len(results()["configs"]) == 9


def test_steering_is_logged_and_its_neutral_values_change_nothing(run_tiny):
    def steering():
        return [entry for sample in samples() for entry in sample["doc"]["analysis"]["steering"]]

    run_tiny(meta="k=5").ok()
    plain = replies()
    for neutral in ("g2_theta=0", "entropy_gate=1"):
        run_tiny(gen=neutral, meta="k=5").ok()
        assert replies() == plain
    assert figures()["gate_rate"] == 0

    run_tiny(gen="g2_theta=2,top_k=20", meta="k=5").ok()
    assert [len(entry["guided_by"]) for entry in steering()[:5]] == [0, 1, 2, 3, 3]
    run_tiny(gen="loop_depth=0.5", meta="k=5").ok()
    assert steering() == [{"loop_block": 2}] * 15
    assert replies() != plain

    run_tiny(gen="entropy_gate=0.5", meta="k=5").ok()
    assert (
        0
        < figures()["gate_rate"]
        == pytest.approx(fmean(e["gate_position"] is not None for e in steering()))
    )
    for entry, before, after in zip(steering(), sum(plain, []), sum(replies(), []), strict=True):  # noqa: RUF017
        assert before == entry.get("draft", after)
        assert entry.get("gate_word", "") in before


def test_the_documented_logits_processor(run_tiny, tmp_path, monkeypatch):
    page = (ROOT / "docs/models.md").read_text(encoding="utf-8")
    (tmp_path / "my_module.py").write_text(
        re.search(r"```python\n(# my_module.py.*?)```", page, re.S)[1]
    )
    monkeypatch.setattr(sys, "path", list(sys.path))
    run_tiny(gen="temperature=0").ok()
    greedy = replies()
    run_tiny(gen="temperature=0,logits_processor=my_module.MyProcessor").ok()
    assert all(a[0][:3] != b[0][:3] for a, b in zip(greedy, replies(), strict=True))


def test_a_local_judge_loads_after_our_model_is_gone(run_tiny, tiny, monkeypatch):
    models, init = [], Engine.__init__

    def watched(self, model, *args, **kwargs):
        assert all(
            p.untyped_storage().nbytes() <= 4 for earlier in models for p in earlier.parameters()
        )
        models.append(model)
        init(self, model, *args, **kwargs)

    monkeypatch.setattr(Engine, "__init__", watched)
    run_tiny("--limit", 2, meta=f"k=2,judge_pretrained={tiny}").refused(
        "withheld", "check-judge", code=0
    )
    assert len(models) == 2
    assert figures()["judged_rate"] == 0
    assert math.isnan(figures()["quality"])
    assert results()["config"]["model_num_parameters"] > 1e6


def test_two_ranks_give_what_one_gives_and_ask_no_question_twice(
    run_tiny, tiny, server, monkeypatch
):
    run_tiny(meta=f"k=3,{server.judge}").ok()
    asked = sorted(map(json.dumps, server.requests))
    server.requests.clear()
    monkeypatch.setenv("ANALOGY_CACHE_DIR", "another")
    launch = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2"]
    launch += ["--main_process_ip", "127.0.0.1", "--main_process_port", str(free_port())]
    flags = "--tasks analogy_starter_base --limit 3 --gen_kwargs max_gen_toks=6 "
    flags += f"--metadata k=3,{server.judge}"
    command = [
        sys.executable,
        *launch,
        *COMMAND[1:],
        "run",
        "--model_args",
        f"pretrained={tiny}",
        "--device",
        "cpu",
    ]
    monkeypatch.setenv("ACCELERATE_USE_CPU", "true")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = subprocess.run(
        [*command, *flags.split(), "-o", "ranks", "--verbose"],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert "on rank 1" in done.stderr
    assert replies("ranks") == replies()
    assert figures("ranks") == pytest.approx(figures())
    assert sorted(map(json.dumps, server.requests)) == asked


def test_light_commands_import_no_torch():
    code = (
        "import sys, lm_eval_analogy.cli as c; c.main(['path']); assert 'torch' not in sys.modules"
    )
    folder = subprocess.check_output([sys.executable, "-c", code], text=True).strip()
    assert Path(folder, "analogy_base.yaml").is_file()


def test_ls_lists_every_task(cli):
    listed = set(re.findall(r"^\|(analogy\w*) *\|", cli("ls").ok().text, re.M))
    assert len(listed) == 35 + 8 + 9


def test_another_tasks_requests_get_independent_samples_and_their_stop_strings(tiny):
    lm = AnalogyHF(str(tiny))

    def generate(**more):
        settings = {"temperature": 1.0, "max_gen_toks": 12} | more
        return lm.generate_until(
            [Instance("generate_until", {}, ("Once", settings), 0) for _ in range(4)]
        )

    whole = generate()
    assert len(set(whole)) == 4
    assert generate(until=["e"]) == [text.split("e")[0] for text in whole]
