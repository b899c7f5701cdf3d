"""The data of the page's sample browser, within a fixed budget."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from lm_eval_analogy.analysis.leaderboard import Board
from lm_eval_analogy.results.reading import Result, Samples

BUDGET = 12_000_000
_BYTES_PER_ANALOGY = 100  # a low guess: what is kept is cut to the budget afterwards


def sources_to_keep(runs: Sequence[Result]) -> int:
    """How many of each run's sources are worth holding in memory."""
    return BUDGET // (_BYTES_PER_ANALOGY * sum(run.signature["k"] for run in runs)) + 1


def browser_data(boards: Sequence[Board], samples: Mapping[Result, Samples]) -> dict[str, Any]:
    """Sources come in the order of their hashes, so those that fit are a fair sample."""
    columns: list[dict[str, Any]] = []
    sources: dict[str, dict[str, Any]] = {}
    for number, board in enumerate(boards, 1):
        for entry in board.entries:
            for run in entry.runs:
                for doc in samples[run].first:
                    analysis = doc.get("analysis", {})
                    source = sources.setdefault(
                        doc["id"], {"text": doc["source"], "dataset": run.dataset, "answers": []}
                    )
                    parts = [
                        analysis.get(name) for name in ("scores", "target_domains", "clusters")
                    ]
                    source["answers"].append([len(columns), doc["analogies"], *parts])
            columns.append({"model": entry.model, "method": entry.method, "board": number})

    shown, size = [], 0
    for _, source in sorted(sources.items()):
        text = json.dumps(source)
        size += len(text) + 5 * sum(map(text.count, "<>&'"))  # as the page escapes it
        if size > BUDGET:
            break
        shown.append(source)
    total = len({key for of_run in samples.values() for key in of_run.metrics.index})
    return {"columns": columns, "sources": shown, "total": total, "boards": len(boards)}
