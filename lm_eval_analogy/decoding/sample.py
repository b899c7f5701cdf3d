"""One sample in the making."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

Tokens = tuple[int, ...]
Processor = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
"""A transformers `LogitsProcessor`: (input ids [rows, length], scores [rows, vocabulary]) to scores."""


@dataclass(frozen=True)
class Stop:
    """When an answer is complete."""

    max_tokens: int
    end_tokens: frozenset[int] = frozenset()
    matches: Callable[[Sequence[int]], bool] | None = None


@dataclass(eq=False, slots=True)
class Sample:
    contexts: tuple[Tokens, ...]
    """The prompt, then any other contexts that are fed the same new tokens."""
    key: int
    """Fixes the sample's randomness."""
    source: str = ""
    """The sentence that it answers, for decoders that look at words."""
    stop: Stop = field(kw_only=True)

    tokens: list[int] = field(default_factory=list)
    """The answer so far, without an end token."""
    spent: int = 0
    """Tokens drawn, end tokens and discarded drafts included."""
    truncated: bool = False
    state: dict[str, Any] = field(default_factory=dict)
    """For a decoder's own use."""
    processor: Processor | None = None

    def append(self, token: int) -> bool:
        """Add the token, and say whether the answer is complete."""
        stop = self.stop
        self.spent += 1
        self.truncated = False
        if token in stop.end_tokens:
            return True
        self.tokens.append(token)
        if stop.matches and stop.matches(self.tokens):
            return True
        self.truncated = len(self.tokens) >= stop.max_tokens
        return self.truncated

    def restart(self) -> None:
        self.tokens, self.state, self.processor = [], {}, None
        self.spent, self.truncated = 0, False
