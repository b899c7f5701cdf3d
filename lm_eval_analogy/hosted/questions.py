"""One request to a chat model, what it may cost, and its reply."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from lm_eval_analogy.filters.reasoning import after_thinking
from lm_eval_analogy.records import Messages, Reply

_CHARACTERS_PER_TOKEN = 4.3
_USUAL_TEMPLATE, _LONGEST_TEMPLATE = 18, 300
"""The tokens that a chat template adds."""


def likely_tokens(text: str) -> float:
    return len(text.encode(errors="replace")) / _CHARACTERS_PER_TOKEN


@dataclass(frozen=True)
class Question:
    messages: Messages
    max_tokens: int
    fields: Mapping[str, Any]
    likely_reply: float = 25
    """In tokens."""

    @property
    def likely_prompt(self) -> float:
        return _USUAL_TEMPLATE + sum(likely_tokens(m["content"]) for m in self.messages)

    @property
    def longest_prompt(self) -> int:
        """No token is shorter than a byte."""
        texts = (m["content"].encode(errors="replace") for m in self.messages)
        return _LONGEST_TEMPLATE + sum(map(len, texts))


@dataclass(frozen=True)
class Completion:
    reply: Reply
    model: str | None
    """The model that the server says it is."""
    reasoned: bool
    usage: tuple[int, int] | None = None
    """The tokens read and written, if the server counts them."""
    dollars: float | None = None

    @classmethod
    def of(cls, payload: Mapping[str, Any], redact: Callable[[str], str]) -> Self:
        choice, usage = payload["choices"][0], payload.get("usage") or {}
        message, ending = choice.get("message") or {}, str(choice.get("finish_reason"))
        text = message.get("content") or ""
        if isinstance(text, list):
            text = "".join(part.get("text", "") for part in text if part.get("type") == "text")
        read, shown = usage.get("prompt_tokens") or 0, usage.get("completion_tokens")
        # Some servers count reasoning in the total alone.
        hidden = max(0, (usage.get("total_tokens") or 0) - read - (shown or 0))
        written = None if shown is None else shown + hidden
        reply = Reply.of(redact(text), tokens=written, truncated=ending == "length")
        if not text and (
            message.get("refusal") or ending.startswith(("content_filter", "refusal"))
        ):
            reply.refused = True
        signs = (
            message.get("reasoning_content") or message.get("reasoning"),
            (usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or hidden,
            after_thinking(text).strip() != text.strip(),
            reply.truncated and not text,
        )
        model, cost = payload.get("model"), usage.get("cost")
        return cls(
            reply,
            redact(str(model)) if model else None,
            any(signs),
            None if written is None else (read, written),
            cost if isinstance(cost, int | float) else None,
        )
