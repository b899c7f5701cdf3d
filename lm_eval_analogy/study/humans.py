"""AnaloBench's human groups through our metrics, for scale."""

from collections.abc import Collection

import pandas as pd

from lm_eval_analogy.adapters.embedder import load_embedder
from lm_eval_analogy.exchange import Reply
from lm_eval_analogy.metrics import aggregation
from lm_eval_analogy.tasks.data import human_groups
from lm_eval_analogy.tasks.scoring import Item, score_analogies

ALL_GROUPS_K = 5
"""Every group has a sentence to stand as the source, and at least this many more."""


def human_table(ks: Collection[int], embedding_model: str) -> pd.DataFrame:
    """A row for each K, over the groups that have a source and K more sentences."""
    groups, rows = human_groups(), []
    for k in sorted({ALL_GROUPS_K, *ks}):
        items = [
            Item({"source": group[0]}, list(map(Reply, group[1 : k + 1])), group[1 : k + 1])
            for group in groups
            if len(group) > k
        ]
        if items:
            score_analogies(items, load_embedder(embedding_model), judge=None)
        row: dict[str, object] = {"K": k, "groups": len(items)}
        for name in ("d_total", "d_cos", "d_bleu", "d_ead", "vendi"):
            row[name] = aggregation.figure(aggregation.mean, [item.metrics[name] for item in items])
        rows.append(row)
    return pd.DataFrame(rows)
