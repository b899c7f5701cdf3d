import json
import subprocess
import sys
from pathlib import Path

import pytest

from lm_eval_analogy import load_results
from tests.helpers import figures, newest


def test_predict_only_never_judges_and_its_samples_can_be_scored_later(run_api, cli, server):
    run_api("--predict_only", judged=True).ok()
    assert {body["model"] for body in server.requests} == {"writer"}
    cli("score", newest("samples_*"), "--metadata", server.judge, "--output_path", "later").ok()
    run_api(judged=True).ok()
    assert figures("later") == figures()


@pytest.mark.parametrize("prompt", ["base", "listed", "planned"])
@pytest.mark.parametrize("file", ["samples_*", "generations_*"])
def test_scoring_our_own_files_repeats_the_run(run_api, cli, prompt, file):
    run_api(task=f"analogy_starter_{prompt}", judged=False).ok()
    cli("score", newest(file), "--output_path", "again", "--metadata", "judge=none").ok()
    assert figures("again", "analogy_scored") == figures()
    table = load_results("results", "again")
    assert (
        table[["model", "method", "dataset"]].to_numpy().tolist()
        == [["writer", prompt, "starter"]] * 2
    )
    assert table["run"][0] == table["run"][1]


def test_two_seeds_and_two_extra_bodies_stay_apart_after_rescoring(run_api, cli, server):
    run_api("--seed", 1).ok()
    run_api("--seed", 2).ok()
    arguments = {"model": "writer", "base_url": server.url, "extra_body": {"effort": "low"}}
    flags = "--model analogy-api --tasks analogy_starter_base --limit 4 --seed 2 --metadata k=4,judge=none"
    cli("run", "--model_args", json.dumps(arguments), *flags.split()).ok()
    for file in sorted(Path("results").rglob("generations_*")):
        cli("score", file, "--output_path", "again").ok()
    for folder in ("results", "again"):
        table = load_results(folder)
        assert (table["seed"].tolist(), table["run"].nunique()) == ([1, 2, 2], 3)
    assert load_results("results", "again").groupby(["model", "judge", "k"]).ngroups == 2


def test_scoring_needs_no_lm_eval():
    code = """
import sys
sys.modules["lm_eval"] = None
import lm_eval_analogy as analogy
print(analogy.score(["A cat."], [["A dog.", "A hen."]], judge="none")["valid_rate"].item())
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1.0\n"
