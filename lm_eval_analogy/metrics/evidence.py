"""What is known about one source's analogies. Each piece is worked out when a metric first asks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lm_eval_analogy.metrics.copies import is_copy
from lm_eval_analogy.metrics.diversity import diversity, diversity_parts
from lm_eval_analogy.metrics.memorization import recall
from lm_eval_analogy.metrics.parts import Parts
from lm_eval_analogy.metrics.semantic import Embeddings, linkages
from lm_eval_analogy.records import Item, Verdicts

GOOD_SCORE = 3.5
"""What rounds to 4."""


@dataclass
class Evidence:
    item: Item
    vectors: Callable[[Sequence[str]], Embeddings]
    """Looks up the embeddings of the source, of analogies and of domain labels."""
    rewording_cosine: float = 1.0

    @cached_property
    def places(self) -> list[int]:
        """Where the non-empty analogies stand among the K."""
        return [i for i, text in enumerate(self.item.analogies) if text]

    @cached_property
    def texts(self) -> list[str]:
        return [self.item.analogies[i] for i in self.places]

    @cached_property
    def embeddings(self) -> Embeddings:
        return self.vectors(self.texts)

    @cached_property
    def copies(self) -> list[bool]:
        return [is_copy(text, self.item.source) for text in self.item.analogies]

    @cached_property
    def diversity(self) -> dict[str, Parts]:
        """Over all K, with 0 for an empty analogy."""
        spread = {}
        for name, parts in diversity_parts(self.texts, self.embeddings).items():
            spread[name] = np.zeros(len(self.item.analogies))
            spread[name][self.places] = parts
        return spread

    @cached_property
    def recall(self) -> dict[str, float | None]:
        return recall(self.item.analogies[0], self.item.doc["prefix"], self.item.doc["rest"])

    @property
    def verdicts(self) -> Verdicts:
        assert self.item.verdicts, "only a judged metric may ask"
        return self.item.verdicts

    @cached_property
    def domain_diversity(self) -> dict[str, float]:
        """Too few labels mean no diversity only if the model, and not the judge, is the cause."""
        labels = [label for label in self.verdicts.target_domains if label is not None]
        defined = len(labels) > 1 or len(self.texts) < 2
        return diversity(labels, self.vectors(labels)) if defined else {}

    @cached_property
    def linkages(self) -> dict[str, float]:
        row = {i: n for n, i in enumerate(self.places)}
        clusters = [[row[i] for i in cluster] for cluster in self.verdicts.clusters or ()]
        return linkages(self.embeddings, clusters) if clusters else {}

    @cached_property
    def good(self) -> list[bool]:
        """For each of the K: whether it scored well and is no copy or rewording of the source."""
        good = [False] * len(self.item.analogies)
        source = self.vectors([self.item.source])[0]
        for i, vector in zip(self.places, self.embeddings, strict=True):
            reworded = self.copies[i] or float(vector @ source) >= self.rewording_cosine
            good[i] = (self.verdicts.scores[i] or 0) >= GOOD_SCORE and not reworded
        return good
