"""Which runs may be compared, and how they rank."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from lm_eval_analogy.data.datasets import PAPER_DATASETS
from lm_eval_analogy.metrics.bootstrap import interval, resampled_means, ties
from lm_eval_analogy.metrics.catalogue import METRICS
from lm_eval_analogy.results.reading import Result, Samples

MIN_RATE = 0.9
WITH_INTERVALS = ("d_total", "quality", "good_domains")


@dataclass(eq=False)
class Entry:
    """One model and method, over one or more of the paper's datasets, weighted equally."""

    runs: list[Result]
    rank: int | None = None
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    tied_with: list[Entry] = field(default_factory=list)

    @property
    def model(self) -> str:
        return self.runs[0].model

    @property
    def method(self) -> str:
        return self.runs[0].method

    def figure(self, name: str) -> float:
        if name == "score":
            return self.figure("quality") * self.figure("d_total")
        return fmean(run.figures.get(name, math.nan) for run in self.runs)

    def faults(self) -> list[str]:
        """Why its figures cannot be set against others."""
        faults = []
        for name in ("valid_rate", "judged_rate"):
            if low := [
                r.figures[name] for r in self.runs if r.figures.get(name, 1) < MIN_RATE - 1e-9
            ]:
                faults.append(f"{name} {math.floor(min(low) * 100) / 100} is under {MIN_RATE}")
        if math.isnan(
            self.figure("good_domains" if self.runs[0].signature["judge"] else "d_total")
        ):
            faults.append("its figures are withheld")
        if not all(run.samples_file for run in self.runs):
            faults.append("its samples were not logged")
        return faults


@dataclass
class Board:
    """Entries with the same datasets, sources and signatures, best first."""

    entries: list[Entry]

    @property
    def signature(self) -> dict[str, Any]:
        runs = self.entries[0].runs
        sources = ", ".join(f"{r.dataset} {r.sources} ({r.signature['sources'][:8]})" for r in runs)
        return runs[0].signature | {"sources": sources}

    @property
    def judged(self) -> bool:
        return bool(self.signature["judge"])

    @property
    def own_metrics(self) -> list[str]:
        names = (
            n for entry in self.entries for run in entry.runs for n in run.recipe.scoring.metrics
        )
        return list(dict.fromkeys(names))

    def differences(self) -> dict[str, list[Any]]:
        """A value for each entry, of all that a reader needs to tell them apart or to compare them."""
        runs = [entry.runs[0] for entry in self.entries]
        conditions, particulars = [r.conditions for r in runs], [r.particulars for r in runs]
        columns = {}
        for name in conditions[0]:
            values = [row[name] for row in conditions]
            differ = len(set(values) - (set() if name == "system_instruction" else {None})) > 1
            if differ or (name == "own_temperature" and any(values)):
                columns[name] = values
        shown = [(r.model, r.method, *c.values()) for r, c in zip(runs, conditions, strict=True)]
        for name in particulars[0]:
            values = [row[name] for row in particulars]
            if len(set(zip(shown, values, strict=True))) > len(set(shown)):
                columns[name] = values
        for name in self.own_metrics:  # one name may have stood for two functions
            values = [run.recipe.scoring.metrics.get(name) for run in runs]
            if len(set(values) - {None}) > 1:
                columns[f"{name}_code"] = values
        return columns

    def frame(self) -> pd.DataFrame:
        """A row for each model and method whose figures are sound."""
        rows = [
            {"model": entry.model, "method": entry.method}
            | {name: entry.figure(name) for name in METRICS}
            for entry in self.entries
            if not entry.faults()
        ]
        return pd.DataFrame(rows, columns=["model", "method", *METRICS]).drop_duplicates(
            ["model", "method"]
        )


def _key(*parts: object) -> str:
    return json.dumps(parts, sort_keys=True, default=str)


def latest(runs: Sequence[Result], notes: list[str]) -> list[Result]:
    """Of runs that repeat one another in every setting, the newest. `runs` go from old to new."""
    kept: dict[str, Result] = {}
    for run in runs:
        key = _key(
            run.model, run.method, run.dataset, run.metadata.get("ratio"), run.recipe.run_key()
        )
        if old := kept.get(key):
            notes.append(
                f"{old.task} of {old.model} in {old.file.name} is left out: {run.file.name} repeats it."
            )
        kept[key] = run
    return list(kept.values())


def make_boards(runs: Sequence[Result], samples: Mapping[Result, Samples]) -> list[Board]:
    """The board with a judge and the most entries comes first."""
    groups: dict[str, list[dict[str, Result]]] = {}
    for run in runs:
        if run.dataset in PAPER_DATASETS:
            across = {"scoring": {"sources"}, "sampling": {"replies"}}
            key = _key(run.model, run.method, run.limit, run.recipe.run_key(across))
        else:
            key = _key(run.model, run.method, run.dataset, run.recipe.run_key())
        versions = groups.setdefault(key, [])
        if all(run.dataset in version for version in versions):
            versions.append({})
        next(version for version in versions if run.dataset not in version)[run.dataset] = run

    boards: dict[str, Board] = {}
    for version in (version for versions in groups.values() for version in versions):
        entry = Entry([version[dataset] for dataset in sorted(version)])
        key = _key([run.signature for run in entry.runs])
        boards.setdefault(key, Board([])).entries.append(entry)
    for board in boards.values():
        _rank(board, samples)
    return sorted(
        boards.values(), key=lambda b: (not b.judged, -len(b.entries), -len(b.entries[0].runs))
    )


def _rank(board: Board, samples: Mapping[Result, Samples]) -> None:
    by = "good_domains" if board.judged else "d_total"
    board.entries.sort(
        key=lambda e: (bool(e.faults()), -np.nan_to_num(e.figure(by), nan=-1), e.model, e.method)
    )
    logged = [entry for entry in board.entries if all(run.samples_file for run in entry.runs)]
    if not logged:
        return
    names = [*WITH_INTERVALS, *board.own_metrics]
    datasets = [
        pd.concat(
            [samples[entry.runs[i]].metrics.reindex(columns=names) for entry in logged],
            axis=1,
        ).to_numpy()
        for i in range(len(logged[0].runs))
    ]
    sources = min(map(len, datasets))
    means = resampled_means(datasets).reshape(-1, len(logged), len(names))
    draws = {name: means[:, :, i] for i, name in enumerate(names)}
    draws["score"] = draws["quality"] * draws["d_total"]
    for i, entry in enumerate(logged):
        defined = [name for name in draws if not math.isnan(entry.figure(name))]
        entry.intervals = {name: interval(draws[name][:, i], sources) for name in defined}

    sound = [entry for entry in logged if not entry.faults()]  # they come first
    tied = ties(
        np.array([entry.figure(by) for entry in sound]), draws[by][:, : len(sound)], sources
    )
    for i, entry in enumerate(sound):
        better = sum(other.figure(by) > entry.figure(by) + 1e-9 for other in sound)
        entry.rank = better + 1 if board.judged else None
        entry.tied_with = [other for j, other in enumerate(sound) if tied[i, j] and i != j]
