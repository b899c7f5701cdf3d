"""From the weights that analogies give to the domains, to groups of analogies."""

from collections.abc import Mapping, Sequence

from scipy.cluster.hierarchy import fclusterdata

_APART = 0.4
"""The mean cosine distance from which two groups stay apart."""


def clusters_of(profiles: Mapping[int, Sequence[float]]) -> list[list[int]]:
    """Groups the keys by average linkage. The likeliest domain alone would part two analogies
    that are nearly the same, if they lie on the border of two domains."""
    if len(profiles) < 2:
        return [[place] for place in profiles]
    labels = fclusterdata(list(profiles.values()), _APART, "distance", "cosine", method="average")
    clusters: dict[int, list[int]] = {}
    for place, label in zip(profiles, labels, strict=True):
        clusters.setdefault(label, []).append(place)
    return list(clusters.values())
