"""The one scoring path: each source's cleaned analogies to its metrics."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any

import numpy as np
from tqdm import tqdm

from lm_eval_analogy.exchange import Embed, Reply
from lm_eval_analogy.judge.judge import Judge
from lm_eval_analogy.metrics.copies import is_copy
from lm_eval_analogy.metrics.diversity import diversity
from lm_eval_analogy.metrics.judged import judged_metrics
from lm_eval_analogy.metrics.semantic import Embeddings, vendi


@dataclass
class Item:
    """One source on its way through a task."""

    doc: dict[str, Any]
    replies: list[Reply]
    cleaned: list[str]
    metrics: dict[str, float | None] = field(default_factory=dict)
    analysis: dict[str, Any] = field(default_factory=dict)


def score_analogies(items: Sequence[Item], embed: Embed, judge: Judge | None) -> dict[str, float]:
    """Fill in the metrics and the analysis. Returns the usable share of each kind of verdict."""
    verdicts = []
    if judge:
        verdicts = judge.verdicts([i.doc["source"] for i in items], [i.cleaned for i in items])
    texts = [text for item in items for text in item.cleaned]
    labels = [label for verdict in verdicts for label in verdict.target_domains]
    rows = {text: row for row, text in enumerate(dict.fromkeys(filter(None, texts + labels)))}
    table = embed(list(rows))

    def vectors(of: Sequence[str]) -> Embeddings:
        return table[np.array([rows[text] for text in of], dtype=np.int64)]

    usable: Counter[str] = Counter()
    asked: Counter[str] = Counter()
    for n, item in enumerate(tqdm(items, desc="Scoring", delay=2)):
        valid = [text for text in item.cleaned if text]
        copies = [is_copy(text, item.doc["source"]) for text in item.cleaned]
        item.metrics |= diversity(valid, vectors(valid))
        item.metrics |= {
            "vendi": vendi(vectors(valid)),
            "valid_rate": len(valid) / len(item.cleaned),
            "copy_rate": fmean(copies),
        }
        if verdicts:
            item.metrics |= judged_metrics(item.cleaned, copies, verdicts[n], vectors)
            item.analysis |= asdict(verdicts[n])
            for kind, (good, count) in verdicts[n].usable(item.cleaned).items():
                usable[kind] += good
                asked[kind] += count
    shares = {kind: usable[kind] / count for kind, count in asked.items() if count}
    if 2 * usable.total() < asked.total():  # such a judge's few readable answers are luck
        shares = {
            kind: min(share, usable.total() / asked.total()) for kind, share in shares.items()
        }
    return shares


def note_backend_details(items: Sequence[Item]) -> None:
    """Add what our own models report: tokens spent, the token limit, and steering."""
    replies = [reply for item in items for reply in item.replies]
    if any(reply.truncated is None for reply in replies):
        return
    steered = any(reply.steering for reply in replies)
    gated = any("gate_position" in (reply.steering or ()) for reply in replies)
    for item in items:
        tokens = [reply.tokens for reply in item.replies]
        truncated = [bool(reply.truncated) for reply in item.replies]
        item.analysis |= {"tokens": tokens, "truncated": truncated}
        item.metrics["truncated_rate"] = fmean(truncated)
        item.metrics["tokens"] = None if None in tokens else float(sum(filter(None, tokens)))
        steering = [reply.steering or {} for reply in item.replies]
        if steered:
            item.analysis["steering"] = steering
        if gated:
            item.metrics["gate_rate"] = fmean(s.get("gate_position") is not None for s in steering)
