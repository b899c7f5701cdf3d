"""What one pass over a result's logged samples keeps."""

from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd

from lm_eval_analogy.metrics.judged import expected_clusters
from lm_eval_analogy.results.reading import Result

ENDS = 3
"""How many of the most and of the least diverse sources are kept."""
OVER_K = ("good_domains", "n_clusters")
_MOST_POINTS = 10
_SHOWN = ("good_domains", "quality", "d_total")


def smaller_ks(k: int) -> list[int]:
    if k <= _MOST_POINTS:
        return list(range(1, k + 1))
    return sorted({round(value) for value in np.geomspace(1, k, _MOST_POINTS)})


@dataclass(frozen=True)
class Samples:
    metrics: pd.DataFrame
    """A row for each source, by id. `good_domains@3` is what 3 of the K would reach."""
    domains: Counter[str] = field(default_factory=Counter)
    first: list[dict[str, Any]] = field(default_factory=list)
    """The documents of the first few sources, with their `analogies` and main `figures`."""
    ends: list[dict[str, Any]] = field(default_factory=list)
    """Those of the least and the most diverse, in that order."""

    @classmethod
    def read(cls, result: Result, keep: int = 0) -> Self:
        names, k = result.metric_names, result.recipe.scoring.k
        ks = smaller_ks(k) if "good_domains" in names else []
        rows, first, ends, domains = {}, [], list[dict[str, Any]](), Counter[str]()
        for sample in result.samples():
            doc, analysis = sample["doc"], sample["doc"].get("analysis", {})
            rows[doc["id"]] = [sample.get(name) for name in names] + _over_k(sample, k, ks)
            domains.update(filter(None, analysis.get("target_domains", ())))
            doc["analogies"] = sample["filtered_resps"][0]
            doc["figures"] = {name: sample[name] for name in _SHOWN if name in sample}
            if sample["doc_id"] < keep:
                first.append(doc)
            ends = sorted([*ends, doc], key=_diversity)
            del ends[ENDS:-ENDS]
        columns = names + [f"{name}@{drawn}" for name in OVER_K for drawn in ks]
        table = pd.DataFrame(list(rows.values()), list(rows), columns, dtype=float).sort_index()
        return cls(table, domains, first, ends)


def _diversity(doc: dict[str, Any]) -> tuple[float, float]:
    return doc["figures"].get("good_domains") or 0, doc["figures"].get("d_total") or 0


def _over_k(sample: dict[str, Any], k: int, ks: list[int]) -> list[float | None]:
    analysis, values = sample["doc"].get("analysis", {}), list[float | None]()
    clusters, good = analysis.get("clusters") or (), analysis.get("good")
    sizes = {
        "good_domains": good and [sum(good[i] for i in cluster) for cluster in clusters],
        "n_clusters": [len(cluster) for cluster in clusters],
    }
    for name in OVER_K:
        if sample.get(name) is None or sizes[name] is None:
            values += [None] * len(ks)
        else:
            values += _curve(tuple(sorted(sizes[name])), k, tuple(ks))
    return values


@lru_cache(1 << 12)
def _curve(sizes: tuple[int, ...], k: int, ks: tuple[int, ...]) -> list[float]:
    return [expected_clusters(sizes, k, drawn) for drawn in ks]
