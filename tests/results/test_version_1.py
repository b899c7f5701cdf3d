"""What release 0.1 wrote: task version 1, and the store's format 1."""

import json
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from lm_eval_analogy import load_results
from lm_eval_analogy.harness.evaluation import Evaluation
from lm_eval_analogy.models.base import Writer
from lm_eval_analogy.storage.folders import cache_folder
from tests.helpers import ROOT, figures, read_jsonl, replies

OLD = ROOT / "tests/cases/version_1"


def test_results_and_samples_open_whole(cli):
    table, sources = load_results(OLD), load_results(OLD, per_source=True)
    assert table[["model", "method", "judge", "k"]].to_numpy().tolist() == [
        ["writer", method, "judge", 3] for method in ("base", "listed", "planned")
    ]
    assert sources.groupby("method")["quality"].mean().tolist() == pytest.approx(
        table["quality"].tolist()
    )
    cli("report", OLD).ok()
    assert len(pd.read_csv("results/tables/leaderboard.csv")) == 3


@pytest.mark.parametrize("prompt", ["base", "listed", "planned"])
@pytest.mark.parametrize("kind", ["samples", "generations"])
def test_score_brings_an_old_run_up_to_date(cli, server, kind, prompt):
    cli("score", next(OLD.glob(f"{kind}_*_{prompt}_*")), "--metadata", server.judge).ok()
    old, new = load_results(OLD).set_index("method").loc[prompt], load_results("results").iloc[0]
    assert (new["model"], new["method"], new["signature"]["version"]) == ("writer", prompt, 2)
    for name in ("d_total", "vendi", "tokens", "quality", "n_clusters", "good_domains"):
        assert figures()[name] == pytest.approx(old[name], abs=1e-6)


def test_stored_replies_are_resumed(run_api, server, monkeypatch):
    """Keys cover the server's address and the output folder, so the test stands in for those."""
    with closing(sqlite3.connect(cache_folder() / "responses.sqlite3")) as db:
        db.executescript((OLD / "store.sql").read_text())
    place = json.loads((OLD / "store.json").read_bytes())
    init, generate = Writer.__init__, Evaluation.generate
    monkeypatch.setattr(
        Writer, "__init__", lambda w, resume, i: init(w, resume, [place["url"], *i[1:]])
    )
    monkeypatch.setattr(Evaluation, "generate", lambda *args: generate(*args[:-1], place["folder"]))
    for _ in range(2):
        run_api(args="resume=true", meta="k=3", limit=2).ok()
        assert not server.asked("generation")
        assert replies() == [s["resps"][0] for s in read_jsonl(next(OLD.glob("samples_*_base_*")))]
