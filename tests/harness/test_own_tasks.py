"""A user's own prompt and task."""

from pathlib import Path

import pytest

from lm_eval_analogy import TASKS_DIR, load_results
from tests.helpers import figures, metadata

INCLUDE = f"include: {TASKS_DIR / 'analogy_starter_base.yaml'}\ntask: mine\n"


def test_a_task_that_includes_ours_with_other_words_is_not_ours(run_api):
    Path("same.yaml").write_text(INCLUDE)
    Path("mine.yaml").write_text(INCLUDE + "doc_to_text: 'Be bold. {{source}}'")
    for task in ("analogy_starter_base", "mine.yaml", "same.yaml"):
        run_api(task=task).ok()
    table = load_results("results")
    assert table["method"].tolist() == ["base", "mine", "base"]
    assert table["run"][0] == table["run"][2] != table["run"][1]


def test_a_jinja_file_is_a_prompt_and_its_text_is_part_of_the_run(run_api, server):
    for text in ("Like {{ source }}, {{ k }} times.\n", "Unlike {{ source }}"):
        Path("bold.jinja").write_text(text)
        run_api(meta="k=2,prompt_file=bold.jinja").ok()
        assert server.requests[-1]["messages"][0]["content"].startswith(text[:5])
    table = load_results("results")
    assert table["method"].tolist() == ["bold", "bold"]
    assert table["run"].nunique() == 2


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("Say {source}", "never shows"),
        ("{{ sauce }}", "sauce"),
        ("{% if", "a.jinja"),
        ("", "no prompt"),
    ],
)
def test_a_faulty_prompt_is_refused(run_api, server, text, phrase):
    Path("a.jinja").write_text(text)
    run_api(meta="prompt_file=a.jinja").refused(phrase)
    assert not server.requests


@pytest.mark.parametrize("entry", ["!function listed_metric.count", "listed_metric.count"])
def test_a_tasks_metric_list_is_honoured(run_api, entry):
    Path("listed_metric.py").write_text(
        "def count(source, analogies):\n    return len(analogies)\n"
    )
    Path("mine.yaml").write_text(f"{INCLUDE}metric_list:\n- metric: d_total\n- metric: {entry}\n")
    run_api(task="mine.yaml").ok()
    assert (figures()["count"], figures()["count_stderr"]) == (4, 0)
    assert metadata()["prompt"] == "base"


@pytest.mark.parametrize(
    ("more", "phrase"),
    [
        ("metric_list: [{metric: bleu}]", "cannot hold bleu"),
        ("metric_list: [{metric: d_total, aggregation: median}]", "must be mean"),
        ("num_fewshot: 2", "zero-shot"),
        ("dataset_path: json", "data_file"),
        ("dataset_name: much", "Did you mean munch"),
        ("filter_list: [{name: a}]", "listed: true"),
        ("doc_to_txet: a", "doc_to_txet"),
    ],
)
def test_what_a_task_cannot_honour_is_refused(run_api, more, phrase):
    Path("mine.yaml").write_text(INCLUDE + more)
    run_api(task="mine.yaml").refused(phrase)


def test_another_kind_of_task_runs_beside_ours(run_tiny):
    Path("quiz.jsonl").write_text('{"q": "One and one?", "a": "two"}\n')
    Path("quiz.yaml").write_text(
        "task: quiz\ndataset_path: json\ndataset_kwargs: {data_files: quiz.jsonl}\ntest_split: train\n"
        "output_type: loglikelihood\ndoc_to_text: q\ndoc_to_target: a\nmetric_list: [{metric: acc}]"
    )
    run_tiny(task="analogy_starter_base,quiz.yaml").refused("|quiz", "|d_total", code=0)
    assert len(list(Path("results").rglob("samples_*"))) == 2
    assert load_results("results")["task"].tolist() == ["analogy_starter_base"]
