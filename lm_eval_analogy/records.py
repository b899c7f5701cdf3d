"""What the stages of a run hand to each other."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

Embed = Callable[[Sequence[str]], NDArray[np.float32]]
"""Texts to normalised embeddings, a row for each."""
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
Deliver = Callable[[Mapping[_Key, _Value]], None]
"""Takes a batch of answers, by their questions, as soon as they are complete."""
Messages = list[dict[str, str]]
DETAILS = ("tokens", "truncated", "steering", "refused")


class Reply(str):
    """A model's raw text, with what its backend knows about it. None means that it does not know."""

    tokens: int | None = None
    truncated: bool | None = None
    steering: dict[str, Any] | None = None
    refused: bool | None = None
    """The provider itself said that it declines."""

    @classmethod
    def of(cls, text: str | None, **details: Any) -> Self:
        """Half a surrogate pair, which an API may send and no file can hold, becomes `?`."""
        reply = cls((text or "").encode(errors="replace").decode())
        vars(reply).update(vars(text) if isinstance(text, Reply) else {}, **details)
        return reply

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        return cls.of(fields["text"], **{name: fields[name] for name in DETAILS if name in fields})

    def noting(self, **steering: Any) -> Self:
        """A copy that says more about how it was steered."""
        return self.of(self, steering=(self.steering or {}) | steering)

    def as_json(self) -> dict[str, Any]:
        return {"text": str(self), **vars(self)}


@dataclass(frozen=True)
class Extraction:
    """What one reply holds."""

    analogies: list[str]
    wrapped: bool = False
    """More had to go than white space, reasoning, enclosing quotes and a list's numbers."""
    refused: bool = False


@dataclass
class Verdicts:
    """A judge's answers about one source. Lists run over all K analogies, and None is an empty
    analogy or an unusable answer."""

    scores: list[float | None]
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


@dataclass
class Item:
    """One source on its way through a run. Each stage fills in the next fields."""

    doc: dict[str, Any]
    """`id` and `source`, and for memorisation `prefix` and `rest`."""
    replies: list[Reply] = field(default_factory=list)
    extractions: list[Extraction] = field(default_factory=list)
    analogies: list[str] = field(default_factory=list)
    """Exactly K. A missing one is empty."""
    verdicts: Verdicts | None = None
    metrics: dict[str, float | None] = field(default_factory=dict)
    parts: dict[str, list[float]] = field(default_factory=dict)
    """What each of the K adds to a metric, for those that are a sum."""
    analysis: dict[str, Any] = field(default_factory=dict)
    """What the samples file says about it, beside its texts and metrics."""
    number: int = 0
    """Its place in the dataset."""
    prompt: Any = ""
    """As the backend got it."""

    @property
    def source(self) -> str:
        return str(self.doc["source"])
