"""The figures of our own study for each source, so that a run can be placed among known models.

`python -m lm_eval_analogy.analysis.reference RESULTS` adds a study's runs to them, or replaces them.
"""

import json
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from lm_eval_analogy.analysis.entries import Pool, pools_of
from lm_eval_analogy.analysis.leaderboard import Board, scoring_of
from lm_eval_analogy.recipe import Recipe
from lm_eval_analogy.results.reading import Result, read_results
from lm_eval_analogy.results.samples import Samples
from lm_eval_analogy.storage.folders import write_whole

FILE = Path(__file__).with_name("reference.jsonl")
_METRICS = """
    good_domains quality d_total d_cos domain_d_cos domain_d_total n_clusters linkage_average
    valid_rate copy_rate refusal_rate judged_rate tokens
""".split()  # noqa: SIM905


def _lines() -> list[dict[str, Any]]:
    return [json.loads(line) for line in FILE.read_bytes().splitlines()]


def reference_pools() -> list[Pool]:
    samples = {}
    for line in _lines():
        table = pd.DataFrame(line["values"], line["ids"], dtype=float)
        figures: dict[Any, float] = table.mean().to_dict() | dict.fromkeys(
            line["withheld"], math.nan
        )
        recipe = Recipe.model_validate(line["recipe"])
        metadata = line["metadata"] | recipe.sampling.model_dump(include={"prompt", "decoding"})
        run = Result("", metadata, recipe, len(table), figures, len(table), 0, FILE, None)
        samples[run] = Samples(table)
    pools = pools_of(list(samples), samples)
    for pool in pools:
        pool.reference = True
    return pools


def among_known(pools: Sequence[Pool], boards: Sequence[Board]) -> Board | None:
    """The first board that shares sources with the reference rows, on those sources."""
    own = {pool.key: pool for pool in pools}
    known = [pool for pool in reference_pools() if pool.key not in own]
    for board in boards:
        rows = [own[entry.key] for entry in board.sound]
        alike = [pool for pool in known if rows and scoring_of(pool) == scoring_of(rows[0])]
        if shared := max((pool.sources & board.sources for pool in alike), key=len, default=None):
            return Board.of([*rows, *alike], shared)
    return None


def add_runs(runs: Sequence[Result]) -> None:
    lines = {json.dumps(line["metadata"]): line for line in _lines()}
    for run in runs:
        table = Samples.read(run).metrics.reindex(columns=_METRICS).round(4)
        metadata = {"model_label": run.model, "method_label": run.method, "dataset": run.dataset}
        lines[json.dumps(metadata)] = {
            "metadata": metadata,
            "recipe": run.recipe.model_dump(mode="json", exclude_defaults=True),
            "withheld": [name for name in _METRICS if math.isnan(run.figures[name])],
            "ids": list(table.index),
            "values": table.astype(object).where(table.notna(), None).to_dict("list"),
        }
    write_whole(FILE, (json.dumps(lines[k], separators=(",", ":")) + "\n" for k in sorted(lines)))


if __name__ == "__main__":
    add_runs([run for run in read_results([Path(sys.argv[1])]) if not run.is_memorization])
