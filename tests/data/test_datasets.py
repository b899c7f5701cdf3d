# ruff: noqa: E501
import functools
import hashlib
import re
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lm_eval_analogy import TASKS_DIR
from lm_eval_analogy.data import datasets as data
from lm_eval_analogy.errors import RunError
from lm_eval_analogy.harness.catalogue import task_manager
from lm_eval_analogy.harness.task_files import task_files


@pytest.mark.parametrize(
    ("name", "size"), [("analobench", 340), ("ma", 203), ("munch", 1000), ("starter", 60)]
)
def test_datasets(name, size, request):
    if name != "starter":
        request.getfixturevalue("real_data")
    sources = data.load_sources(name)
    assert len(set(sources)) == len(sources) == size
    assert sources == sorted(sources, key=lambda source: hashlib.sha256(source.encode()).digest())
    assert not [source for source in sources if re.search(r"</?[tmb]?/?>|\s\s|^\s|\s$", source)]


@pytest.mark.usefixtures("real_data")
def test_the_human_groups_hold_analobench():
    groups = data.human_groups()
    assert (len(groups), sum(map(len, groups))) == (47, 340)


def test_missing_and_damaged_files_are_refused(run_tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("ANALOGY_DATA_DIR", str(tmp_path))
    run_tiny(task="analogy_ma_base").refused("signed-met-1.3.csv is missing", "https://")
    (tmp_path / data.MA.name).write_text("tagged_sentence\nA.\n")
    run_tiny(task="analogy_ma_base").refused("is damaged", "SHA-256")


def test_a_download_is_checked_kept_and_mended(tmp_path, monkeypatch):
    monkeypatch.delenv("ANALOGY_DATA_DIR", raising=False)
    (tmp_path / "a.csv").write_bytes(b"s\nNA\n")
    file = data.DataFile("a.csv", ".", hashlib.sha256(b"s\nNA\n").hexdigest())
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as host:
        threading.Thread(target=host.serve_forever, daemon=True).start()
        monkeypatch.setattr(data, "_HOST", f"http://127.0.0.1:{host.server_port}")
        assert list(file.read()["s"]) == ["NA"]
        file.path().write_text("damaged")
        assert list(file.read()["s"]) == ["NA"]
        with pytest.raises(RunError, match="ANALOGY_DATA_DIR"):
            data.DataFile("a.csv", ".", "0" * 64).read()
        host.shutdown()
    assert list(file.read()["s"]) == ["NA"]


@pytest.mark.parametrize(
    ("prompt", "instruction"),
    [
        ("base", "Generate a sentence that is analogous to the sentence below. Directly output the answer with no explanation."),
        ("logic", "Generate a sentence that follows the same relational structure of the sentence below, but in a completely different domain. Directly output the sentence with no explanation."),
        ("diverse", "Generate a sentence that is analogous to the sentence below. Be as creative and diverse as possible in your choice of domain. Directly output the answer with no explanation."),
    ],
)  # fmt: skip
def test_the_prompts_are_the_papers(prompt, instruction):
    (task,) = task_manager({}).load([f"analogy_starter_{prompt}"])["tasks"].values()
    assert (
        task.doc_to_text({"source": "{{ 7*7 }} <b>"})
        == f"{instruction}\nSentence: {{{{ 7*7 }}}} <b>\nAnswer:"
    )


def test_each_dataset_has_a_task_for_each_prompt():
    """A failure here is mended by `python -m lm_eval_analogy.harness.task_files`."""
    for name, text in task_files().items():
        assert (TASKS_DIR / name).read_text(encoding="utf-8") == text
