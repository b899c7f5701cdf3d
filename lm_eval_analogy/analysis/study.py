"""Result folders, and the answers that the report and the Python API draw from them."""

import os
from functools import cached_property
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from lm_eval_analogy.analysis import curves, differences
from lm_eval_analogy.analysis.entries import pools_of
from lm_eval_analogy.analysis.leaderboard import Board, latest, make_boards
from lm_eval_analogy.analysis.reference import among_known
from lm_eval_analogy.analysis.standings import standings
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.results.reading import read_results
from lm_eval_analogy.results.samples import Samples
lazy from lm_eval_analogy.analysis.agreement import agreement
lazy from lm_eval_analogy.analysis.ratings import write_sheet

StrPath = str | os.PathLike[str]
PAGE_BYTES = 12_000_000
"""The room for samples on the report's page."""
_BYTES_PER_ANALOGY = 100  # a low guess: what is kept is cut to that room afterwards


class Study:
    """Reads result folders or files. Runs that were scored alike on shared sources form a board,
    and `board` counts them from 1, the fullest first."""

    def __init__(self, *paths: StrPath) -> None:
        self.paths, self.notes = [Path(path).expanduser() for path in paths], list[str]()
        self.all_runs = latest(read_results(self.paths, self.notes), self.notes)
        self.runs = [run for run in self.all_runs if not run.is_memorization]
        keep = PAGE_BYTES // (_BYTES_PER_ANALOGY * sum(r.signature["k"] for r in self.all_runs)) + 1
        reading = tqdm(self.runs, desc="Reading samples", delay=2)
        self.samples = {run: Samples.read(run, keep) for run in reading}
        self.pools = pools_of(self.runs, self.samples)
        self.boards = make_boards(self.pools)

    @cached_property
    def known(self) -> Board | None:
        return among_known(self.pools, self.boards)

    def _board(self, number: int) -> Board:
        if not 1 <= number <= len(self.boards):
            raise InputError(
                f"These results have {len(self.boards)} boards, and no board {number}."
            )
        return self.boards[number - 1]

    def leaderboard(self, board: int = 1) -> pd.DataFrame:
        return standings(self._board(board))

    def among_known(self) -> pd.DataFrame:
        """The leaderboard with the reference rows, on the sources that they share, if any."""
        return standings(self.known) if self.known else pd.DataFrame()

    def finding(self, baseline: str | None = None, board: int = 1) -> str:
        """Who leads, and whether that is significant."""
        differences.check_baseline([self._board(board)], baseline)
        return differences.finding(self._board(board), baseline)

    def differences(self, baseline: str | None = None, board: int = 1) -> pd.DataFrame:
        """`baseline` is a method, a model or `model/method`."""
        differences.check_baseline([self._board(board)], baseline)
        return differences.differences(self._board(board), baseline)

    def curves(self, board: int = 1) -> pd.DataFrame:
        """Over checkpoints, over each numeric setting that varies, and over K."""
        parts = curves.over_settings(self._board(board)), curves.over_k(self._board(board))
        return pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)

    def agreement(self, *ratings: StrPath) -> pd.DataFrame:
        """Between each two judges of the same runs, and the raters of these filled-in sheets."""
        return agreement(self.runs, [Path(path).expanduser() for path in ratings])

    def write_sheet(self, path: StrPath, count: int = 200) -> int:
        """A blind, shuffled xlsx file for a rater. Returns how many analogies it holds."""
        if count < 1:
            raise InputError("A sheet needs at least one analogy.")
        return write_sheet(self.runs, Path(path).expanduser(), count)

    def extremes(self) -> pd.DataFrame:
        """Each run's most and least diverse sources: by `good_domains`, and then by `d_total`."""
        return pd.DataFrame(
            {"model": run.model, "method": run.method, "dataset": run.dataset}
            | {"seed": run.recipe.sampling.seed, "end": "most" if 2 * n < len(ends) else "least"}
            | doc["figures"]
            | {"source": doc["source"], "analogies": doc["analogies"]}
            for run in self.runs
            for ends in [self.samples[run].ends]
            for n, doc in enumerate(reversed(ends))
        )
