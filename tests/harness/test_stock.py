"""Our tasks on lm-eval's own command and backends."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import lm_eval
import pytest
import torch
from lm_eval.api.model import LM

from lm_eval_analogy import TASKS_DIR, InputError, RunError
from lm_eval_analogy.harness.catalogue import task_manager
from tests.helpers import ROOT, figures, metadata, newest, replies


def stock(*flags):
    done = subprocess.run(
        [sys.executable, "-m", "lm_eval", *map(str, flags)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.mark.usefixtures("real_data")
def test_the_stock_command_runs_a_group_on_hf(tiny):
    stock(
        *("--include_path", ROOT / "tasks", "--model", "hf", "--model_args", f"pretrained={tiny}"),
        *("--apply_chat_template", "--tasks", "analogy_base", "--limit", 2, "--batch_size", 10),
        *("--metadata", "judge=none"),
        *("--gen_kwargs", "max_gen_toks=4", "--log_samples", "--output_path", "results"),
    )
    assert figures(task="analogy_base")["d_total"] > 0.7
    assert isinstance(figures(task="analogy_base")["vendi_stderr"], float)
    assert not [key for key in figures(task="analogy_ma_base") if "_stderr_stderr" in key]
    assert [len(set(row)) for row in replies()] == [10, 10]
    assert newest("generations_analogy_munch_base_*").is_file()


def test_the_stock_command_runs_our_model_given_a_yaml_path(tiny, run_tiny):
    stock(
        *("--model", "analogy-hf", "--model_args", f"pretrained={tiny}", "--apply_chat_template"),
        *(
            "--tasks",
            TASKS_DIR / "analogy_starter_base.yaml",
            "--limit",
            3,
            "--metadata",
            "k=3,judge=none",
        ),
        *(
            "--gen_kwargs",
            "max_gen_toks=6,loop_depth=0.5",
            "--log_samples",
            "--output_path",
            "stock",
        ),
    )
    run_tiny(gen="loop_depth=0.5").ok()
    assert replies("stock") == replies()
    assert figures("stock") == figures()
    assert metadata("stock")["recipe"] == metadata()["recipe"]


@pytest.mark.parametrize(
    "setting",
    ["g2_theta=0", "entropy_gate=0.9", "loop_depth=0.5", "top_n_sigma=1", "logits_processor=a.B"],
)
def test_stock_hf_refuses_to_steer_even_after_our_model_ran(run_tiny, tiny, setting):
    lm_eval.api.registry.get_model("analogy-hf")(str(tiny))
    Path("a.py").write_text("class B: ...")
    run_tiny(model="hf", gen=setting).refused("cannot honour", setting.split("=")[0], "analogy-hf")


def test_stock_hf_refuses_a_plan(run_tiny):
    run_tiny(model="hf", task="analogy_starter_planned").refused("two stages")


def test_stock_api_backends_get_independent_samples(cli, server, monkeypatch):
    def run(backend, name, *flags):
        args = f"model={name},base_url={server.url}/chat/completions,num_concurrent=4"
        return cli(
            "run",
            "--model",
            backend,
            "--model_args",
            args,
            "--tasks",
            "analogy_starter_base",
            "-L",
            2,
            *flags,
        )

    run("local-chat-completions", "writer").ok()
    assert [len(set(row)) for row in replies()] == [10, 10]
    assert metadata()["model_defaults"] is True
    for body in server.requests:
        assert (body["seed"], body["temperature"], body["max_tokens"]) == (None, 0.7, 100)
        assert "\n\n" not in body["stop"]
        assert "top_k" not in body

    server.requests.clear()
    monkeypatch.setenv("OPENAI_API_KEY", "placeholder")
    run("local-chat-completions", "writer", "--gen_kwargs", "top_k=20").refused("top_k")
    run("openai-chat-completions", "writer-3.5").refused("forces temperature 1")
    assert not server.requests


class Scripted(LM):
    loglikelihood = loglikelihood_rolling = None

    def generate_until(self, requests):
        self.sent = requests[0].args[1]
        return [f"{torch.rand(1).item()}" for _ in requests]


class VLLM(Scripted):
    """The attributes of lm-eval's vllm backend that the tasks read. vLLM itself needs a GPU."""

    max_length, data_parallel_size, enable_thinking = 4096, 1, None
    tokenizer = SimpleNamespace(chat_template="")

    def __init__(self):
        super().__init__()
        self.chat_template_args = {}

    def tok_encode(self, text):
        return text.split()


def evaluate(lm, meta=None, **options):
    manager = task_manager(meta or {})
    return lm_eval.simple_evaluate(
        model=lm, tasks=["analogy_starter_base"], task_manager=manager, limit=2, **options
    )


def test_vllm_gets_only_what_it_knows_and_its_replicas_are_refused():
    lm = VLLM()
    evaluate(lm, gen_kwargs={"min_p": 0.1})
    assert lm.sent == {
        "temperature": 0.7,
        "min_p": 0.1,
        "max_gen_toks": 100,
        "until": [],
        "do_sample": True,
    }
    with pytest.raises(InputError, match="loop_depth"):
        evaluate(lm, gen_kwargs={"loop_depth": 0.5})
    lm.data_parallel_size = 2
    with pytest.raises(InputError, match="share one seed"):
        evaluate(lm)


def test_each_rank_of_a_stock_backend_gets_a_seed_of_its_own():
    class Second(Scripted):
        rank = 1

        def generate_until(self, requests):
            raise StopIteration(torch.initial_seed())

    with pytest.raises(StopIteration, match="1235"):
        evaluate(Second())


def test_a_misspelt_setting_is_refused_without_our_command():
    with pytest.raises(InputError, match="Did you mean embedding_model"):
        evaluate(Scripted(), {"embeding_model": "x"})


def test_the_built_in_judge_is_the_default_here_too():
    found = evaluate(Scripted())
    assert 1 <= found["results"]["analogy_starter_base"]["quality,clean"] <= 5
    assert (
        found["configs"]["analogy_starter_base"]["metadata"]["signature"]["judge"] == "tiny-judge-1"
    )


def test_frames_that_cannot_be_read_stop_the_run(monkeypatch):
    monkeypatch.setattr("lm_eval_analogy.harness.stock._frames", dict)
    with pytest.raises(RunError, match="cannot see how"):
        evaluate(Scripted())


def test_our_own_command_reads_no_frame(run_tiny, monkeypatch):
    monkeypatch.setattr("lm_eval_analogy.harness.stock._frames", lambda: pytest.fail("it did"))
    run_tiny(model="hf").ok()


def test_a_task_that_is_run_twice_gets_each_model():
    (task,) = task_manager({"judge": "none"}).load(["analogy_starter_base"])["tasks"].values()
    for lm in (Scripted(), VLLM()):
        found = lm_eval.simple_evaluate(
            model=lm, tasks=[task], task_manager=task_manager({}), limit=1
        )
        recipe = found["configs"]["analogy_starter_base"]["metadata"]["recipe"]
        assert recipe["model"]["backend"] == type(lm).__name__
