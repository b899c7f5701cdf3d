"""The labelled data. All of it is model-written and model-labelled."""

import json
import random
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, mode
from typing import Any

from lm_eval_analogy.judge.judge import Pair

DATA = Path(__file__).with_name("data")
_EASY = ("written", "made", "SmolLM2-135M", "SmolLM2-360M")


@dataclass(frozen=True)
class Example:
    source: str
    source_domain: str
    text: str
    origin: str
    """A model and its prompt, `frontier`, `imitation`, or how it was made and the kind meant."""
    scores: list[int]
    """One from each independent labelling."""
    domains: list[str]

    @property
    def pair(self) -> Pair:
        return self.source, self.text

    @property
    def score(self) -> float:
        return fmean(self.scores)

    @property
    def domain(self) -> str:
        return mode(self.domains)

    @property
    def is_real(self) -> bool:
        """Whether a small model wrote it under one of our prompts."""
        return not self.origin.startswith(("written", "story", "imitation", "made", "frontier"))


def _lines(name: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (DATA / name).read_bytes().splitlines()]


def read_examples(split: str) -> list[Example]:
    """`train`, `dev` or `test`. No source is in two of them."""
    rows = _lines(f"{split}.jsonl")
    return [Example(row["source"], row["domain"], *c) for row in rows for c in row["candidates"]]


def read_sets(split: str) -> list[dict[str, Any]]:
    """A `system`'s ten `texts` for a `source`, with two labellings of their `clusters`."""
    return [row for row in _lines("sets.jsonl") if row["split"] == split]


def thinned(examples: list[Example], most: int = 60) -> list[Example]:
    """At most so many of each easy kind, since each pair costs a forward pass."""
    kinds = defaultdict(list)
    for example in examples:
        kinds[example.origin].append(example)
    return [
        example
        for origin, kind in kinds.items()
        for example in (
            random.Random(origin).sample(kind, min(most, len(kind)))
            if origin.startswith(_EASY) and origin != "made noise"
            else kind
        )
    ]


def mismatched(examples: list[Example]) -> list[Example]:
    """For each source, an analogy of another source, scored 1 by rule. The same text is then good
    in one pair and unrelated in another, so that its style cannot give the grade away."""
    good = [e for e in examples if e.origin in ("frontier", "story loose", "story tight")]
    domains = {example.source: example.source_domain for example in examples}
    return [
        replace(other, source=source, source_domain=domain, origin="made mismatched", scores=[1])
        for source, domain in domains.items()
        if (other := random.Random(source).choice(good)).source != source
    ]
