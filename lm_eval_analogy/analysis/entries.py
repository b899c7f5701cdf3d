"""A leaderboard's row: the runs of one model and method, over their datasets and seeds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from lm_eval_analogy.metrics.bootstrap import Array
from lm_eval_analogy.results.reading import Result
from lm_eval_analogy.results.samples import Samples
from lm_eval_analogy.storage.hashing import digest

MIN_RATE = 0.9
Sources = frozenset[tuple[str, str]]
"""Datasets and ids."""


@dataclass(eq=False)
class Entry:
    """Datasets count equally, and a source's value is the mean over its seeds."""

    key: str
    """The same on every board."""
    runs: list[Result]
    tables: dict[str, pd.DataFrame]
    """Each dataset's values by source. There are none if the samples were not logged."""
    whole: bool = True
    """False if sources were left out, for others to be compared with it."""
    reference: bool = False
    rank: int | None = None
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    p_values: dict[Entry, float] = field(default_factory=dict)
    """Against each other sound row, in the figure that the board is sorted by."""

    @property
    def model(self) -> str:
        return self.runs[0].model

    @property
    def method(self) -> str:
        return self.runs[0].method

    def __str__(self) -> str:
        return f"{self.model} with {self.method}"

    @cached_property
    def seeds(self) -> list[int]:
        seeds = {run.recipe.sampling.seed for run in self.runs}
        return sorted(seed for seed in seeds if seed is not None)

    @property
    def conditions(self) -> dict[str, Any]:
        pooled = {"seed": " ".join(map(str, self.seeds))} if len(self.seeds) > 1 else {}
        return self.runs[0].conditions | pooled

    @cached_property
    def _means(self) -> list[dict[Any, float]]:
        """One for each dataset."""
        if self.tables:
            return [table.mean().to_dict() for table in self.tables.values()]
        figures = pd.DataFrame([run.figures for run in self.runs], [r.dataset for r in self.runs])
        return [row.to_dict() for _, row in figures.groupby(level=0).mean().iterrows()]

    def figure(self, name: str) -> float:
        if name == "score":
            return self.figure("quality") * self.figure("d_total")
        stated = (run.figures.get(name.partition("@")[0], math.nan) for run in self.runs)
        if any(map(math.isnan, stated)):  # withheld
            return math.nan
        return fmean(means.get(name, math.nan) for means in self._means)

    def values(self, names: Sequence[str]) -> list[Array]:
        """[sources, names] for each dataset, with NaN for a figure that is withheld."""
        kept = np.where([math.isnan(self.figure(name)) for name in names], np.nan, 1)
        return [t.reindex(columns=list(names)).to_numpy() * kept for t in self.tables.values()]

    def faults(self) -> list[str]:
        """Why its figures cannot be set against others."""
        faults = []
        for name in ("valid_rate", "judged_rate"):
            if low := [m[name] for m in self._means if m.get(name, 1) < MIN_RATE - 1e-9]:
                faults.append(f"{name} {math.floor(min(low) * 100) / 100} is under {MIN_RATE}")
        judged = self.runs[0].signature["judge"]
        if math.isnan(self.figure("good_domains" if judged else "d_total")):
            faults.append("its figures are withheld")
        if not self.tables:
            faults.append("its samples were not logged")
        return faults


@dataclass(eq=False)
class Pool:
    """Runs that differ only in their sources and seeds, with the sources of each."""

    key: str
    runs: dict[Result, Sources]
    samples: Mapping[Result, Samples]
    reference: bool = False

    @cached_property
    def sources(self) -> Sources:
        return frozenset().union(*self.runs.values())

    @cached_property
    def _tables(self) -> dict[str, pd.DataFrame]:
        parts: dict[str, list[pd.DataFrame]] = {}
        for run in self.runs:
            if len(table := self.samples[run].metrics):
                parts.setdefault(run.dataset, []).append(table)
        return {
            dataset: pd.concat(tables).groupby(level=0).mean() if len(tables) > 1 else tables[0]
            for dataset, tables in sorted(parts.items())
        }

    def covers(self, sources: Sources) -> bool:
        """Without samples a run cannot be cut down."""
        touched = [own for own in self.runs.values() if own & sources]
        exact = self._tables or all(own <= sources for own in touched)
        return sources <= self.sources and bool(exact)

    def on(self, sources: Sources) -> Entry:
        runs = sorted((r for r, own in self.runs.items() if own & sources), key=lambda r: r.dataset)
        ids: dict[str, list[str]] = {}
        for dataset, source in sorted(sources):
            ids.setdefault(dataset, []).append(source)
        tables = {name: self._tables[name].loc[ids[name]] for name in ids if self._tables}
        whole = self.sources == sources
        return Entry(self.key, runs, tables, whole, self.reference)


def pools_of(runs: Sequence[Result], samples: Mapping[Result, Samples]) -> list[Pool]:
    def place(run: Result) -> tuple[str, str]:
        return run.dataset, run.recipe.scoring.sources

    ids = {
        place(run): frozenset((run.dataset, source) for source in samples[run].metrics.index)
        for run in {place(run): run for run in runs if len(samples[run].metrics)}.values()
    }
    pools: dict[str, Pool] = {}
    draws: dict[str, list[str | None]] = {}
    for run in runs:
        setting = run.recipe.run_key({"scoring": {"sources"}, "sampling": {"seed", "replies"}})
        key = digest(run.model, run.method, setting, bool(len(samples[run].metrics)))
        # Texts with no seed may be anything, so two sets of them on one dataset stay apart.
        seen, draw = draws.setdefault(key + run.dataset, []), run.recipe.sampling.replies
        seen += [] if draw in seen else [draw]
        key = digest(key, seen.index(draw))[:8]
        unseen = ((run.dataset, f"{place(run)[1]} {n}") for n in range(run.sources))
        sources = ids.get(place(run)) or frozenset(unseen)
        pools.setdefault(key, Pool(key, {}, samples)).runs[run] = sources
    return list(pools.values())
