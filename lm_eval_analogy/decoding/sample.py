"""One sample in the making."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

Tokens = tuple[int, ...]
Processor = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
"""A transformers `LogitsProcessor`: (input ids [1, length], scores [1, vocabulary]) to scores."""


@dataclass(eq=False, slots=True)
class Sample:
    contexts: tuple[Tokens, ...]
    """The prompt, then any other contexts that are fed the same new tokens."""
    key: int
    """Fixes the sample's randomness."""
    source: str = ""
    """The sentence that it answers, for decoders that look at words."""

    tokens: list[int] = field(default_factory=list)
    """The answer so far, without an end token."""
    spent: int = 0
    """Tokens drawn, end tokens and discarded drafts included."""
    truncated: bool = False
    state: dict[str, Any] = field(default_factory=dict)
    """For a decoder's own use."""
    processors: list[Processor] = field(default_factory=list)

    def restart(self) -> None:
        self.tokens, self.state, self.processors = [], {}, []
        self.spent, self.truncated = 0, False
