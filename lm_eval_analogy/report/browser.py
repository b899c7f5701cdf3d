"""The data of the page's sample browser, within a fixed budget."""

import json
from typing import Any

from lm_eval_analogy.analysis import study as studies
from lm_eval_analogy.metrics.copies import is_copy

_ENDS_SHARE = 0.25
"""Of the budget, at most this goes to the runs' most and least diverse sources."""


def _answer(doc: dict[str, Any], row: str, seed: int | None) -> dict[str, Any]:
    analysis, texts = doc.get("analysis", {}), doc["analogies"]
    return {
        "row": row,
        "seed": seed,
        "texts": texts,
        "scores": [score and round(score, 2) for score in analysis.get("scores") or ()],
        "domains": analysis.get("target_domains"),
        "clusters": analysis.get("clusters"),
        "good": [i for i, good in enumerate(analysis.get("good", ())) if good],
        "copies": [i for i, text in enumerate(texts) if is_copy(text, doc["source"])],
        "figures": {name: value and round(value, 2) for name, value in doc["figures"].items()},
    }


def _size(value: object) -> int:
    text = json.dumps(value)
    return len(text) + 5 * sum(map(text.count, "<>&'"))  # as the page escapes it


def browser_data(study: studies.Study) -> dict[str, Any]:
    """Sources come in the order of their hashes, so those that fit are a fair sample."""
    entries = {e.key: (n, e) for n, b in [*enumerate(study.boards, 1)][::-1] for e in b.entries}
    order = dict.fromkeys(entry.key for board in study.boards for entry in board.entries)
    runs = {run: pool.key for pool in study.pools for run in pool.runs if pool.key in order}
    sources: dict[str, dict[str, Any]] = {}
    placed, size = set[tuple[object, str]](), 0

    def add(wanted: list[tuple[Any, dict[str, Any]]], room: float) -> bool:
        nonlocal size
        new = [(r, d) for r, d in wanted if (r, d["id"]) not in placed]
        answers = [_answer(doc, runs[run], run.recipe.sampling.seed) for run, doc in new]
        needed = _size(answers) + _size(list({doc["source"] for _, doc in new}))
        if size + needed > room:
            return False
        size += needed
        for (run, doc), answer in zip(new, answers, strict=True):
            placed.add((run, doc["id"]))
            head = {"id": doc["id"], "text": doc["source"], "dataset": run.dataset, "answers": []}
            sources.setdefault(doc["id"], head)["answers"].append(answer)
        return True

    ends: dict[str, list[list[str]]] = {key: [] for key in order}
    by_source: dict[str, list[tuple[Any, dict[str, Any]]]] = {}
    for run, key in runs.items():
        samples = study.samples[run]
        if add([(run, doc) for doc in samples.ends], _ENDS_SHARE * studies.PAGE_BYTES):
            ends[key] += [[doc["id"] for doc in samples.ends]] if samples.ends else []
        for doc in samples.first:
            by_source.setdefault(doc["id"], []).append((run, doc))
    fair = 0
    for _, wanted in sorted(by_source.items()):
        if not add(wanted, studies.PAGE_BYTES):
            break
        fair += 1

    rows = [
        {
            "key": key,
            "model": entry.model,
            "method": entry.method,
            "board": board,
            "ends": ends[key],
        }
        for key in order
        for board, entry in [entries[key]]
    ]
    total = len({key for of_run in study.samples.values() for key in of_run.metrics.index})
    listed = sorted(sources.values(), key=lambda source: (-len(source["answers"]), source["id"]))
    return {"rows": rows, "sources": listed, "fair": fair, "total": total}
