"""What the report finds across runs, beside the leaderboard."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from lm_eval_analogy.analysis.entries import Entry
from lm_eval_analogy.analysis.leaderboard import Board
from lm_eval_analogy.metrics.fragile import fragile_shares
from lm_eval_analogy.metrics.memorization import RECALL
from lm_eval_analogy.presets import loop_preset, method_name
from lm_eval_analogy.results.reading import Result
from lm_eval_analogy.results.samples import Samples


def paper_table() -> pd.DataFrame:
    """Table 1 of arXiv 2608.03233, as published: a row for each model, method and dataset."""
    return pd.read_csv(Path(__file__).parents[1] / "report" / "paper_table1.csv")


def over_datasets(table: pd.DataFrame) -> pd.DataFrame:
    return table.groupby(["model", "method"], sort=False).mean(numeric_only=True).reset_index()


def operating_points(table: pd.DataFrame) -> pd.DataFrame:
    """Each model's method with the largest quality x d_total."""
    scored = table.assign(score=table["quality"] * table["d_total"]).dropna(subset="score")
    return scored.loc[scored.groupby("model", sort=False)["score"].idxmax()]


def depth_of(entry: Entry) -> float | None:
    """The looped depth, if that is all that sets the entry apart from the base preset."""
    metadata = entry.runs[0].metadata
    depth: float | None = metadata["decoding"].get("loop_depth")
    return (
        depth
        if depth
        and method_name(metadata["prompt"], metadata["decoding"]) == loop_preset(depth).name
        else None
    )


def fragile_regions(board: Board) -> pd.DataFrame:
    """Models x depths: each depth's share of the votes of all the sources."""
    by_model: dict[str, dict[float, pd.DataFrame]] = {}
    for entry in board.entries:
        if (depth := depth_of(entry)) and entry.tables:
            table = pd.concat(entry.tables.values()).reindex(columns=["quality", "d_total"])
            withheld = np.isnan(entry.figure("score"))
            by_model.setdefault(entry.model, {}).setdefault(
                depth, table * np.nan if withheld else table
            )
    shares = {}
    for model, tables in by_model.items():
        quality, d_total = (
            np.stack([t[name] for t in tables.values()], 1) for name in ("quality", "d_total")
        )
        candidates = ~np.isnan(quality).all(0)
        if candidates.sum() > 1:
            votes = np.where(candidates, fragile_shares(quality, d_total), np.nan)
            shares[model] = dict(zip(tables, votes, strict=True))
    return pd.DataFrame.from_dict(shares, orient="index").sort_index(axis=1)


def domain_shares(
    board: Board, samples: Mapping[Result, Samples]
) -> tuple[pd.DataFrame, list[str]]:
    """Models x target domains: the share of a model's analogies, over the returned methods.

    They are the methods that every model ran, or else the one that most models ran.
    """
    counts: dict[str, dict[str, Counter[str]]] = {}
    for entry in board.entries:
        if not np.isnan(entry.figure("domain_d_cos")) and not depth_of(entry):
            pooled = sum((samples[run].domains for run in entry.runs), Counter[str]())
            if pooled:
                counts.setdefault(entry.method, {}).setdefault(entry.model, pooled)
    if not counts:
        return pd.DataFrame(), []
    models = max(counts.values(), key=len).keys()
    methods = sorted(method for method, by_model in counts.items() if by_model.keys() >= models)
    totals = {model: sum((counts[m][model] for m in methods), Counter[str]()) for model in models}
    table = pd.DataFrame(totals).fillna(0).T
    return table.div(table.sum(axis=1), axis=0), methods


def domain_overlap(shares: pd.DataFrame) -> pd.DataFrame:
    """The part that two models' distributions over domains have in common, from 0 to 1."""
    values = shares.to_numpy()
    return pd.DataFrame(
        [np.minimum(row, values).sum(1) for row in values], shares.index, shares.index
    )


def memorization_table(runs: Sequence[Result]) -> pd.DataFrame:
    rows = [
        {
            "model": run.model,
            "prompt": "control" if run.task.endswith("_control") else "named",
            "ratio": run.metadata["ratio"],
            "sources": run.sources,
        }
        | {name: run.figures[name] for name in RECALL}
        for run in runs
        if run.is_memorization
    ]
    table = pd.DataFrame(rows, columns=["model", "prompt", "ratio", "sources", *RECALL])
    return table.sort_values(["model", "prompt", "ratio"], kind="stable")
