"""llama.cpp, Ollama and `transformers serve` generate and judge with a real small model."""

import os
import shutil

import pytest

from tests.helpers import figures, metadata, replies, results
from tests.real_servers import SMOL, llama_server, ollama, transformers_serve, write_gguf


def program(name, variable):
    found = os.environ.get(variable) or shutil.which(name)
    return found or pytest.skip(f"needs {name} on PATH, or named in {variable}")


@pytest.fixture(scope="module")
def gguf(tmp_path_factory):
    return write_gguf(tmp_path_factory.mktemp("gguf"))


def run(cli, url, model, gen, *settings):
    return cli(
        *("run", "--model", "analogy-api", "--model_args", f"model={model},base_url={url}"),
        *(
            "--tasks",
            "analogy_starter_base",
            "--limit",
            1,
            "--gen_kwargs",
            f"max_gen_toks=16,{gen}",
        ),
        *("--metadata", "k=2", *settings),
    )


def generates_and_judges(cli, url, kind, gen="temperature=1.5"):
    run(cli, url, "smol", gen, "judge_model=smol", f"judge_base_url={url}").ok()
    assert len(set(replies()[0])) == 2
    assert results()["config"]["server"] == kind
    assert results()["cost"]["judge"]["requests"] >= 6
    assert 1 <= figures()["quality"] <= 5


def test_llama_cpp(cli, request):
    found = program("llama-server", "LLAMA_SERVER")
    with llama_server(found, request.getfixturevalue("gguf"), "-np", "4", "-c", "8192") as url:
        generates_and_judges(cli, url, "llama.cpp", "temperature=1.5,top_n_sigma=1")


def test_ollama(cli, request):
    with ollama(program("ollama", "OLLAMA"), request.getfixturevalue("gguf")) as url:
        generates_and_judges(cli, url, "ollama")
    assert metadata()["model_defaults"] is True


def test_transformers_serve(cli, tmp_path):
    """It cannot hold a judge to a form, and this model is too small to give a score by itself."""
    with transformers_serve(tmp_path) as url:
        run(cli, url, SMOL, "temperature=1.5", "judge=none").ok()
        judge = f"judge_model={SMOL}", f"judge_base_url={url}", "judge_server=transformers"
        run(cli, url, SMOL, "", *judge).refused("gave no score")
    assert len(set(replies()[0])) == 2
    assert (results()["config"]["server"], metadata()["model_defaults"]) == ("transformers", False)
