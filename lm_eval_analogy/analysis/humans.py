"""AnaloBench's human groups through our metrics, for scale."""

import json
from collections.abc import Collection
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from lm_eval_analogy.data.datasets import human_groups
from lm_eval_analogy.encoders.embedder import load_embedder
from lm_eval_analogy.metrics import aggregation
from lm_eval_analogy.metrics.diversity import diversity
from lm_eval_analogy.metrics.semantic import vendi
from lm_eval_analogy.storage.folders import cache_folder, write_whole
from lm_eval_analogy.storage.hashing import digest, stamp

ALL_GROUPS_K = 5
"""Every group has a sentence to stand as the source, and at least this many more."""


def human_table(ks: Collection[int], embedding_model: str) -> pd.DataFrame:
    """A row for each K, over the groups that have a source and K more sentences.

    Rows are kept in the cache folder, since loading the embedder would be most of a small report.
    """
    groups, rows = human_groups(), []
    for k in sorted({ALL_GROUPS_K, *ks}):
        key = digest(
            version("lm_eval_analogy"), groups, k, embedding_model, stamp(Path(embedding_model))
        )
        path = cache_folder() / f"humans-{key[:16]}.json"
        if not path.is_file():
            write_whole(path, json.dumps(_row(groups, k, embedding_model)))
        rows.append(json.loads(path.read_bytes()))
    return pd.DataFrame(rows)


def _row(groups: list[list[str]], k: int, embedding_model: str) -> dict[str, float]:
    sets = [group[1 : k + 1] for group in groups if len(group) > k]
    rows = []
    if sets:
        table = load_embedder(embedding_model)([text for texts in sets for text in texts])
        for texts, vectors in zip(sets, table.reshape(len(sets), k, -1), strict=True):
            rows.append(diversity(texts, vectors) | {"vendi": vendi(vectors)})
    return {"K": k, "groups": len(sets)} | {
        name: aggregation.figure(aggregation.mean, [row[name] for row in rows])
        for name in ("d_total", "d_cos", "d_bleu", "d_ead", "vendi")
    }
