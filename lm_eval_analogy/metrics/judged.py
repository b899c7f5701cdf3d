"""The metrics that rest on a judge's verdicts about one source."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from lm_eval_analogy.metrics.diversity import diversity
from lm_eval_analogy.metrics.semantic import Embeddings, linkages

GOOD_SCORE = 4


@dataclass
class Verdicts:
    """Lists run over all K analogies. None is an empty analogy or an unusable answer."""

    scores: list[int | None]
    source_domains: list[str | None]
    target_domains: list[str | None]
    clusters: list[list[int]] | None

    def usable(self, analogies: Sequence[str]) -> dict[str, tuple[int, int]]:
        """For each kind of question: how many answers were usable, and how many were asked for."""
        count = sum(map(bool, analogies))
        asked = count > 1  # a lone analogy is its own cluster
        return {
            "quality": (sum(score is not None for score in self.scores), count),
            "domains": (sum(label is not None for label in self.target_domains), count),
            "clusters": (int(asked and self.clusters is not None), int(asked)),
        }


def judged_metrics(
    analogies: Sequence[str],
    copies: Sequence[bool],
    verdicts: Verdicts,
    vectors: Callable[[Sequence[str]], Embeddings],
) -> dict[str, float | None]:
    scores = [score for score in verdicts.scores if score is not None]
    labels = [label for label in verdicts.target_domains if label is not None]
    valid = [i for i, analogy in enumerate(analogies) if analogy]
    usable, asked = map(sum, zip(*verdicts.usable(analogies).values(), strict=True))
    metrics: dict[str, float | None] = {
        "quality": fmean(scores) if scores else None,
        "domain_d_cos": None,
        "domain_d_total": None,
        "n_clusters": None,
        **dict.fromkeys(linkages(vectors([]), [])),
        "good_domains": None if valid else 0.0,
        "judged_rate": usable / asked if asked else None,
    }
    # Too few labels mean no diversity only if the model, and not the judge, is why they are few.
    if len(labels) > 1 or len(valid) < 2:
        domains = diversity(labels, vectors(labels))
        metrics |= {"domain_d_cos": domains["d_cos"], "domain_d_total": domains["d_total"]}
    if clusters := verdicts.clusters:
        row = {i: n for n, i in enumerate(valid)}
        rows = [[row[i] for i in cluster] for cluster in clusters]
        metrics |= linkages(vectors([analogies[i] for i in valid]), rows)
        metrics["n_clusters"] = float(len(clusters))
        if scores:
            good = {i for i in valid if (verdicts.scores[i] or 0) >= GOOD_SCORE and not copies[i]}
            metrics["good_domains"] = float(sum(not good.isdisjoint(c) for c in clusters))
    return metrics
