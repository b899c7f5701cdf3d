"""No reply is lost, whatever happens to the files."""

import errno
import shlex
import shutil
import sqlite3
from pathlib import Path

import pytest

from lm_eval_analogy import load_results
from tests.helpers import figures, newest, read_jsonl, replies
from tests.scripted import default_reply


def fill_disk(monkeypatch, is_full):
    """Writing through `Path.open` fails, as on a full disk, for the paths that `is_full` picks."""
    opened = Path.open

    def guarded(path, mode="r", *args, **kwargs):
        if "w" in mode and is_full(path):
            raise OSError(errno.ENOSPC, "No space left on device")
        return opened(path, mode, *args, **kwargs)

    monkeypatch.setattr(Path, "open", guarded)


def test_a_full_output_disk_keeps_the_replies_and_names_the_way_on(run_tiny, cli, monkeypatch):
    with monkeypatch.context() as patch:
        fill_disk(patch, lambda path: "results" in path.parts)
        outcome = run_tiny(model="hf")
    outcome.refused("Could not save", "No space left", code=1)
    assert len(read_jsonl(newest("generations_*", "cache"))) == 3
    cli(*shlex.split(outcome.text.split("finish the job:\n")[1].splitlines()[0])[1:]).ok()
    assert figures()["valid_rate"] == 1


def test_with_no_room_anywhere_the_replies_are_printed(run_api, server, monkeypatch):
    fill_disk(monkeypatch, lambda path: path.suffix == ".partial")
    outcome = run_api()
    outcome.refused("standard output", code=1)
    assert all(default_reply(body) in outcome.text for body in server.asked("generation"))


def test_a_store_that_runs_out_of_room_does_not_stop_the_run(run_api, monkeypatch):
    class Full(sqlite3.Connection):
        def executemany(self, *args):
            raise sqlite3.OperationalError("database or disk is full")

    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: connect(*a, factory=Full, **k))
    run_api(judged=True).refused("could not be resumed", code=0)
    assert figures()["valid_rate"] == figures()["judged_rate"] == 1


@pytest.mark.parametrize("model", ["analogy-hf", "hf"])
def test_a_very_long_checkpoint_path(run_tiny, tiny, tmp_path, model):
    deep = shutil.copytree(tiny, tmp_path.joinpath(*["a-long-name-" * 8] * 4, "checkpoint-500"))
    run_tiny(model=model, args=f"pretrained={deep}").ok()
    assert load_results("results")["model"].tolist() == [str(deep)]


def test_half_a_surrogate_pair_from_a_stock_backend(cli, server):
    server.reply = lambda body: f"{default_reply(body)[:-1]} \ud83d."
    args = f"model=writer,base_url={server.url}/chat/completions"
    flags = "--model local-chat-completions --tasks analogy_starter_base --limit 2"
    cli("run", "--model_args", args, *flags.split()).ok()
    assert [text[-2:] for row in replies() for text in row] == ["?."] * 20
