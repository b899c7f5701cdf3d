"""Which runs may be compared, and how they rank."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from lm_eval_analogy.analysis.entries import Entry, Pool, Sources
from lm_eval_analogy.data.datasets import PAPER_DATASETS
from lm_eval_analogy.metrics.bootstrap import interval, resampled_means
from lm_eval_analogy.metrics.catalogue import METRICS
from lm_eval_analogy.metrics.paired import between_all
from lm_eval_analogy.results.reading import Result
from lm_eval_analogy.storage.hashing import digest

WITH_INTERVALS = ("good_domains", "quality", "d_total")


@dataclass
class Board:
    """Entries that were scored alike, on the same sources, best first."""

    entries: list[Entry]
    sources: Sources = frozenset()

    @classmethod
    def of(cls, pools: Sequence[Pool], sources: Sources) -> Board:
        board = cls([pool.on(sources) for pool in pools if pool.covers(sources)], sources)
        board._rank()
        return board

    @property
    def signature(self) -> dict[str, Any]:
        return self.entries[0].runs[0].signature | {"sources": digest(sorted(self.sources))[:16]}

    @property
    def judged(self) -> bool:
        return bool(self.entries[0].runs[0].signature["judge"])

    @property
    def by(self) -> str:
        """The figure that it is sorted by."""
        return "good_domains" if self.judged else "d_total"

    @property
    def sound(self) -> list[Entry]:
        return [entry for entry in self.entries if not entry.faults()]

    @property
    def own_metrics(self) -> list[str]:
        runs = (run for entry in self.entries for run in entry.runs)
        return list(dict.fromkeys(name for run in runs for name in run.recipe.scoring.metrics))

    def scope(self) -> str:
        """Its sources, in a sentence."""
        counts = sorted(Counter(dataset for dataset, _ in self.sources).items())
        parts = ", ".join(f"{count:,} of {dataset}" for dataset, count in counts)
        if all(entry.whole for entry in self.entries):
            return f"Sources: {parts}."
        return (
            f"Some rows have more sources, so all are compared on those that they share: {parts}."
        )

    def differences(self) -> dict[str, list[Any]]:
        """A value for each entry, of all that a reader needs to tell them apart or to compare them."""
        runs = [entry.runs[0] for entry in self.entries]
        conditions = [entry.conditions for entry in self.entries]
        particulars, columns = [run.particulars for run in runs], {}
        always = {
            "own_temperature": any(row["own_temperature"] for row in conditions),
            "seed": any(len(entry.seeds) > 1 for entry in self.entries),
        }
        for name in conditions[0]:
            values = [row[name] for row in conditions]
            differ = len(set(values) - (set() if name == "system_instruction" else {None})) > 1
            if differ or always.get(name):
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
        """A row for each entry whose figures are sound."""
        bounds = [f"{name}_{end}" for name in WITH_INTERVALS for end in ("low", "high")]
        rows = [
            [entry.model, entry.method, *map(entry.figure, METRICS)]
            + [end for n in WITH_INTERVALS for end in entry.intervals.get(n, (math.nan,) * 2)]
            for entry in self.sound
        ]
        return pd.DataFrame(rows, columns=["model", "method", *METRICS, *bounds])

    def _rank(self) -> None:
        by = self.by
        self.entries.sort(
            key=lambda e: (
                bool(e.faults()),
                -np.nan_to_num(e.figure(by), nan=-1),
                e.model,
                e.method,
            )
        )
        add_intervals(self.entries, [*WITH_INTERVALS, *self.own_metrics])
        if not (sound := self.sound):
            return
        columns = zip(*(entry.values([by]) for entry in sound), strict=True)
        p_values = between_all([np.hstack(of_dataset) for of_dataset in columns])
        figures = np.array([entry.figure(by) for entry in sound])
        for entry, figure, row in zip(sound, figures, p_values, strict=True):
            entry.rank = int((figures > figure + 1e-9).sum()) + 1 if self.judged else None
            entry.p_values = {e: p for e, p in zip(sound, row, strict=True) if e is not entry}


def add_intervals(entries: Sequence[Entry], names: Sequence[str]) -> None:
    """To entries on the same sources. With `quality` and `d_total`, `score` gets one too."""
    if not (logged := [entry for entry in entries if entry.tables]):
        return
    columns = zip(*(entry.values(names) for entry in logged), strict=True)
    datasets = [np.hstack(of_dataset) for of_dataset in columns]
    means = resampled_means(datasets).reshape(-1, len(logged), len(names))
    draws = {name: means[:, :, i] for i, name in enumerate(names)}
    if draws.keys() >= {"quality", "d_total"}:
        draws["score"] = draws["quality"] * draws["d_total"]
    sources = min(map(len, datasets))
    for i, entry in enumerate(logged):
        defined = [name for name in draws if not math.isnan(entry.figure(name))]
        entry.intervals |= {name: interval(draws[name][:, i], sources) for name in defined}


def latest(runs: Sequence[Result], notes: list[str]) -> list[Result]:
    """Of runs that repeat one another in every setting, the newest. `runs` go from old to new."""
    kept: dict[str, Result] = {}
    for run in runs:
        key = digest(
            run.model, run.method, run.dataset, run.metadata.get("ratio"), run.recipe.run_key()
        )
        if old := kept.get(key):
            notes.append(
                f"{old.task} of {old.model} in {old.file.name} is left out: {run.file.name} repeats it."
            )
        kept[key] = run
    return list(kept.values())


def scoring_of(pool: Pool) -> str:
    return digest(next(iter(pool.runs)).signature | {"sources": None})


def make_boards(pools: Sequence[Pool]) -> list[Board]:
    """One for each set of sources that was run, with every pool that covers it. So a short trial
    run gets a board of its own, and takes nothing from the others'. The fullest comes first."""
    alike: dict[str, list[Pool]] = {}
    for pool in pools:
        alike.setdefault(scoring_of(pool), []).append(pool)
    boards = []
    for group in alike.values():
        covering = {s: {p.key for p in group if p.covers(s)} for s in _source_sets(group)}
        boards += [
            Board.of(group, sources)
            for sources, keys in covering.items()
            if keys and not any(sources < more and keys == covering[more] for more in covering)
        ]
    return sorted(
        boards, key=lambda b: (not b.judged, len(b.entries) < 2, -len(b.entries) * len(b.sources))
    )


def _source_sets(pools: Sequence[Pool]) -> list[Sources]:
    """Each run's, with the paper's datasets at one limit as one, and what two mostly share."""
    found: dict[object, Sources] = {}
    for pool in pools:
        for run, sources in pool.runs.items():
            key = pool.key, run.limit if run.dataset in PAPER_DATASETS else run
            found[key] = found.get(key, frozenset()) | sources
    sets = list(dict.fromkeys(found.values()))
    shared = (a & b for a, b in combinations(sets, 2) if 2 * len(a & b) >= min(len(a), len(b)))
    return list(dict.fromkeys([*sets, *shared]))
