"""Results as data frames."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from lm_eval_analogy.errors import InputError
from lm_eval_analogy.results.reading import Result


def _head(result: Result) -> dict[str, Any]:
    """`judge` is never null, because `groupby` drops such rows."""
    recipe = result.recipe
    return {
        "model": result.model,
        "method": result.method,
        "dataset": result.dataset,
        "task": result.task,
        "judge": recipe.scoring.judge or "none",
        "seed": recipe.sampling.seed,
        "k": recipe.scoring.k,
        "run": recipe.run_key()[:12],
    }


def by_task(results: Sequence[Result]) -> pd.DataFrame:
    return pd.DataFrame(
        _head(result)
        | {"n_sources": result.sources}
        | result.figures
        | {"signature": result.signature, **result.conditions, "file": str(result.file)}
        for result in results
    )


def by_source(results: Sequence[Result]) -> pd.DataFrame:
    rows = []
    for result in results:
        if result.samples_file is None:
            raise InputError(f"{result.file} has no logged samples. Run again with --log_samples.")
        head, names = _head(result), result.metric_names
        for sample in result.samples():
            doc = sample["doc"]
            texts = {
                "id": doc["id"],
                "source": doc["source"],
                "analogies": sample["filtered_resps"][0],
            }
            rows.append(head | texts | doc.get("analysis", {}) | {n: sample.get(n) for n in names})
    return pd.DataFrame(rows)
