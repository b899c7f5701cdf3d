"""Measures on normalised embeddings, a row for each text."""

from collections.abc import Sequence
from itertools import combinations
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from lm_eval_analogy.metrics.parts import Parts, total

Embeddings = NDArray[np.float32]


def _similarities(embeddings: Embeddings) -> NDArray[np.float64]:
    vectors = embeddings.astype(np.float64)
    cosines: NDArray[np.float64] = np.clip(vectors @ vectors.T, -1, 1)
    return cosines


def cosine_parts(embeddings: Embeddings) -> Parts:
    """Each text's part of `d_cos`: its mean distance from the others, over their number."""
    count = len(embeddings)
    if count < 2:
        return np.zeros(count)
    distances = 1 - _similarities(embeddings)
    np.fill_diagonal(distances, 0)
    parts: Parts = distances.sum(1) / (count * (count - 1))
    return parts


def d_cos(embeddings: Embeddings) -> float:
    """The mean pairwise cosine distance."""
    return total(cosine_parts(embeddings))


def vendi(embeddings: Embeddings) -> float:
    """The effective number of different texts (Friedman and Dieng 2023)."""
    if not len(embeddings):
        return 0.0
    shares = np.linalg.eigvalsh(_similarities(embeddings) / len(embeddings))
    shares = shares[shares > 0]
    return float(np.exp(-(shares * np.log(shares)).sum()))


def linkages(embeddings: Embeddings, clusters: Sequence[Sequence[int]]) -> dict[str, float]:
    """The least, largest and mean distance between two clusters, averaged over pairs of them."""
    distances = 1 - _similarities(embeddings)
    between = [distances[np.ix_(a, b)] for a, b in combinations(clusters, 2)]
    return {
        f"linkage_{name}": fmean(float(reduce(pair)) for pair in between) if between else 0.0
        for name, reduce in (("single", np.min), ("complete", np.max), ("average", np.mean))
    }
