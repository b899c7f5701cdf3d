"""What passes between our tasks and our models, beside lm-eval's prompts and strings."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from lm_eval.api.instance import Instance
from numpy.typing import NDArray

from lm_eval_analogy.settings import Decoding

Embed = Callable[[Sequence[str]], NDArray[np.float32]]
"""Texts to normalised embeddings, a row for each."""


class Reply(str):
    """A model's text, with what its backend knows about it. None means that it does not know."""

    tokens: int | None = None
    truncated: bool | None = None
    steering: dict[str, Any] | None = None

    @classmethod
    def of(cls, text: str | None, **details: Any) -> Self:
        reply = cls(text or "")
        vars(reply).update(vars(text) if isinstance(text, Reply) else {}, **details)
        return reply

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        details = {name: record.get(name) for name in ("tokens", "truncated", "steering")}
        return cls.of(record["text"], **details)

    def noting(self, **steering: Any) -> Self:
        """A copy that says more about how it was steered."""
        return self.of(self, steering=(self.steering or {}) | steering)

    def record(self) -> dict[str, Any]:
        return {"text": str(self), **vars(self)}


@dataclass(frozen=True)
class Brief:
    """What a task tells our models about one request."""

    source: str
    text: str
    """The user's message."""
    wrap: Callable[[str], str]
    """Turns another user message into a prompt, with the same system message and chat template."""
    embed: Embed
    folder: str
    """The run's output folder, which is part of a stored generation's key."""
    model_defaults: bool = False
    follow_up: Callable[[str], str] | None = None
    """Set when the request asks for a plan: gives the user message for one planned domain."""


@dataclass
class Request(Instance):
    brief: Brief | None = None


class Backend(ABC):
    """How our models announce themselves to our tasks."""

    @abstractmethod
    def prepare(
        self, decoding: Decoding, tokens: int, model_defaults: bool
    ) -> tuple[Decoding, bool]:
        """Refuse what cannot be honoured. `tokens` is the task's default token limit.

        Returns the settings that will be used, and whether the model's own defaults will apply.
        """

    def unload(self) -> None:  # noqa: B027
        """Free the device for a local judge."""

    def restore(self) -> None:  # noqa: B027
        """Give a model that belongs to the caller its device back."""
