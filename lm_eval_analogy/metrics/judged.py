"""The metrics that rest on a judge's verdicts about one source."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from lm_eval_analogy.metrics.evidence import Evidence
from lm_eval_analogy.metrics.parts import Parts


def quality(evidence: Evidence) -> Parts | None:
    """The mean of the usable scores."""
    scores = evidence.verdicts.scores
    count = len(scores) - scores.count(None)
    return np.array([score or 0.0 for score in scores]) / count if count else None


def n_clusters(evidence: Evidence) -> float | None:
    return len(evidence.verdicts.clusters or ()) or None


def good_domains(evidence: Evidence) -> Parts | None:
    """Each cluster with a good analogy counts 1, which its good analogies share."""
    verdicts, good = evidence.verdicts, evidence.good
    unscored = [verdicts.scores[i] is None for i in evidence.places]
    if any(unscored) and all(unscored):
        return None
    if verdicts.clusters is None and (any(good) or any(unscored)):
        return None
    parts = np.zeros(len(good))
    for cluster in verdicts.clusters or ():
        if members := [i for i in cluster if good[i]]:
            parts[members] = 1 / len(members)
    return parts


def judged_rate(evidence: Evidence) -> float | None:
    """The usable share of the kind of verdict that has the lowest."""
    counts = evidence.verdicts.usable(evidence.item.analogies).values()
    return min((usable / asked for usable, asked in counts if asked), default=None)


def expected_clusters(sizes: Sequence[int], k: int, drawn: int) -> float:
    """How many of the clusters `drawn` of the K reach, on average over all ways to draw them."""
    return sum(_reached(size, k, drawn) for size in sizes)


@cache
def _reached(size: int, k: int, drawn: int) -> float:
    return 1 - math.comb(k - size, drawn) / math.comb(k, drawn)
