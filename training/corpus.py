"""The labelled data. All of it is model-written and model-labelled."""

import json
import random
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lm_eval_analogy.judge.judge import Pair

DATA = Path(__file__).with_name("data")


@dataclass(frozen=True)
class Example:
    source: str
    source_domain: str
    text: str
    origin: str
    """A model and its prompt, `frontier`, or `written` or `made` and the kind that was meant."""
    score: int
    domain: str
    second_score: int | None = None
    """From an independent labelling, where there is one."""
    second_domain: str | None = None

    @property
    def pair(self) -> Pair:
        return self.source, self.text

    @property
    def is_real(self) -> bool:
        """Whether a small model wrote it under one of our prompts."""
        return not self.origin.startswith(("written", "made", "frontier"))


def _lines(name: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (DATA / name).read_bytes().splitlines()]


def read_examples(split: str) -> list[Example]:
    """`train`, `dev` or `test`. No source is in two of them."""
    rows = _lines(f"{split}.jsonl")
    return [Example(row["source"], row["domain"], *c) for row in rows for c in row["candidates"]]


def read_sets(split: str) -> list[dict[str, Any]]:
    """A `system`'s ten `texts` for a `source`, with two labellings of their `clusters`."""
    return [row for row in _lines("sets.jsonl") if row["split"] == split]


def mismatched(examples: list[Example], each: int = 3) -> list[Example]:
    """For each source, good analogies of other sources, scored 1 by rule. The same text is then
    good in one pair and unrelated in another, so that its style cannot give the grade away."""
    rng, good = random.Random(0), [example for example in examples if example.score >= 4]
    domains = {example.source: example.source_domain for example in examples}
    return [
        replace(other, source=source, source_domain=domain, origin="made mismatched", score=1)
        for source, domain in domains.items()
        for other in rng.sample(good, each)
        if other.source != source
    ]
