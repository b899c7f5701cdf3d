from pathlib import Path

import pytest

from lm_eval_analogy import Study, load_results
from tests.fabricate import fabricate


def boards():
    return Study("in").boards


def standings(board):
    return [
        (entry.rank, entry.model, [other.model for other, p in entry.p_values.items() if p >= 0.05])
        for entry in board.entries
    ]


def test_ranks_ties_and_rows_that_are_not_ranked():
    fabricate("in", "good", d_total=0.5)
    fabricate("in", "twin", d_total=0.5)
    fabricate("in", "gibberish", d_total=0.95, quality=3.9, good_domains=1)
    fabricate("in", "silent", d_total=0.8, valid_rate=0.89, good_domains=5)
    fabricate("in", "unlogged", d_total=0.7).unlink()
    (board,) = boards()
    first, second, *rest = standings(board)
    assert (first[2], second[2]) == ([second[1]], [first[1]])
    assert rest == [(3, "gibberish", []), (None, "silent", []), (None, "unlogged", [])]
    low, high = board.entries[0].intervals["good_domains"]
    assert low < board.entries[0].figure("good_domains") < high < low + 1
    assert board.entries[2].figure("score") > board.entries[0].figure("score")


def test_runs_that_are_not_comparable_are_never_ranked_together():
    fabricate("in", "a")
    fabricate("in", "b", max_gen_toks=50)
    fabricate("in", "other sources", text="More.")
    fabricate("in", "other judge", judge="other")
    fabricate("in", "no judge", judge=None)
    found = boards()
    assert [len(board.entries) for board in found] == [2, 1, 1, 1]
    assert list(found[0].differences()) == ["max_gen_toks"]
    assert standings(found[-1]) == [(None, "no judge", [])]


def test_datasets_count_equally_and_a_missing_one_sets_a_row_apart():
    for dataset, sources, d_total in (("ma", 10, 0.2), ("munch", 90, 0.6)):
        fabricate("in", "whole", dataset=dataset, sources=sources, d_total=d_total)
    fabricate("in", "half", dataset="ma", sources=10)
    shared, whole = boards()
    assert whole.entries[0].figure("d_total") == pytest.approx(0.4, abs=0.02)
    figures = {entry.model: entry.figure("d_total") for entry in shared.entries}
    assert figures == pytest.approx({"whole": 0.2, "half": 0.4}, abs=0.03)


def test_different_limits_meet_on_shared_sources_and_a_trial_run_costs_the_others_nothing():
    for model, sources in (("a", 30), ("b", 30), ("trial", 3)):
        fabricate("in", model, sources=sources)
    study = Study("in")
    full, short = study.boards
    assert (len(full.entries), full.scope()) == (2, "Sources: 30 of starter.")
    assert "that they share: 3 of starter" in short.scope()
    table = load_results("in", per_source=True)
    shared = table[table["id"].isin(table[table["model"] == "trial"]["id"])]
    expected = shared.groupby("model")["d_total"].mean().to_dict()
    assert study.leaderboard(2).set_index("model")["d_total"].to_dict() == pytest.approx(expected)


def test_seeds_pool_into_one_row():
    for seed, quality in enumerate((3, 4)):
        fabricate("in", "a", seed=seed, quality=quality)
    (row,) = Study("in").leaderboard().to_dict("records")
    assert (row["seed"], row["quality"]) == ("0 1", pytest.approx(3.5, abs=0.05))


def test_repeated_and_half_written_runs_are_left_out_by_name():
    fabricate("in", "a", d_total=0.2)
    fabricate("in", "a", d_total=0.6)
    cut = fabricate("in", "b")
    cut.write_bytes(cut.read_bytes()[:-50])
    Path("in/results_2027-01-02T00-00-00.json").write_text('{"resul')
    study = Study("in")
    notes, ((entry,),) = study.notes, (board.entries for board in study.boards)
    assert entry.figure("d_total") > 0.5
    assert [note.rsplit(" ", 2)[1:] for note in notes] == [
        ["is", "incomplete."],
        ["results", "file."],
        ["repeats", "it."],
    ]


def test_equal_figures_share_a_rank_whatever_else_differs():
    for seed, d_total in enumerate((0.3, 0.9)):
        fabricate("in", "a", d_total=d_total, max_gen_toks=seed + 1)
    assert [rank for rank, *_ in standings(boards()[0])] == [1, 1]


def test_runs_under_the_same_names_are_told_apart(run_api, server):
    for served in ("writer-0613", "writer-1106"):
        server.served = served
        run_api("--output_path", "in").ok()
    assert boards()[0].differences() == {"served_model": ["writer-0613", "writer-1106"]}
