"""Fixtures import what they need, so that the decode loop's tests run with torch and transformers."""

import os

import pytest

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("ANALOGY_CACHE_DIR", str(tmp_path / "cache"))
    for name in ("OPENAI_API_KEY", "OPENROUTER_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def tiny_heads(tmp_path_factory):
    from tests.tiny_judge import write_judge

    return write_judge(tmp_path_factory.mktemp("judge"), SMOL)


@pytest.fixture(autouse=True)
def _tiny_judge(request, monkeypatch):
    """The built-in judge runs on a random backbone, except where a test asks for `real_judge`."""
    if "real_judge" not in request.fixturenames and request.path.parent.name != "decoding":
        heads = request.getfixturevalue("tiny_heads")
        monkeypatch.setattr("lm_eval_analogy.judge.builtin.spec.HEADS", heads)


@pytest.fixture
def real_judge():
    if not os.environ.get("ANALOGY_TEST_JUDGE"):
        pytest.skip("needs the built-in judge's backbone, 5 GB: set ANALOGY_TEST_JUDGE=1")


def pytest_configure():
    if "PYTEST_XDIST_WORKER" in os.environ:  # workers that each took every core would crawl
        os.environ.setdefault("OMP_NUM_THREADS", "1")
    if folder := os.environ.get("ANALOGY_DATA_DIR"):
        os.environ["ANALOGY_DATA_DIR"] = os.path.abspath(folder)  # noqa: PTH100


@pytest.fixture
def real_data():
    if not os.environ.get("ANALOGY_DATA_DIR"):
        pytest.skip("needs the real datasets: set ANALOGY_DATA_DIR")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a random Llama with SmolLM2's tokenizer and chat template."""
    from transformers import AutoTokenizer

    from tests.tiny import tiny_model

    folder = tmp_path_factory.mktemp("models") / "tiny"
    tiny_model("Llama", vocab_size=49152, initializer_range=0.5).save_pretrained(folder)
    AutoTokenizer.from_pretrained(SMOL).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def embed():
    from lm_eval_analogy.encoders.embedder import load_embedder
    from lm_eval_analogy.encoders.language import ENGLISH_EMBEDDER

    return load_embedder(ENGLISH_EMBEDDER, "cpu")


@pytest.fixture
def server():
    from tests.scripted import ScriptedServer

    with ScriptedServer() as running:
        yield running


@pytest.fixture
def cli(capsys, caplog, monkeypatch):
    """Runs a command in this process, and gives its exit code and all that it printed."""
    import logging

    import torch.utils.collect_env

    from lm_eval_analogy.cli import main
    from tests.helpers import Outcome, describe_environment

    monkeypatch.setattr(torch.utils.collect_env, "get_pretty_env_info", describe_environment)
    caplog.set_level(logging.INFO, "lm_eval")

    def call(*args):
        caplog.clear()
        code = main([str(arg) for arg in args])
        printed = capsys.readouterr()
        return Outcome(code, printed.out + printed.err + caplog.text)

    return call


@pytest.fixture
def run_tiny(cli, tiny):
    def call(*flags, task="analogy_starter_base", model="analogy-hf", args="", gen="", meta="k=3"):
        meta += "" if "judge" in meta else ",judge=none"
        return cli(
            *(
                "run",
                "--model",
                model,
                "--model_args",
                f"pretrained={tiny},{args}",
                "--tasks",
                task,
            ),
            *("--limit", 3, "--gen_kwargs", f"max_gen_toks=6,{gen}", "--metadata", meta, *flags),
        )

    return call


@pytest.fixture
def run_api(cli, server):
    def call(*flags, task="analogy_starter_base", args="", meta="k=4", judged=False, limit=4):
        meta += f",{server.judge}" if judged else "" if "judge" in meta else ",judge=none"
        return cli(
            *(
                "run",
                "--model",
                "analogy-api",
                "--model_args",
                f"model=writer,base_url={server.url},{args}",
            ),
            *("--tasks", task, "--limit", limit, "--metadata", meta, *flags),
        )

    return call
