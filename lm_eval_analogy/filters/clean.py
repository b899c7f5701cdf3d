"""Removing what wraps an answer, and nothing else."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from lm_eval.api.filter import Filter

from lm_eval_analogy.thinking import after_thinking

_LABEL = re.compile(r"(\*\*)?(?:answer|sentence)(?(1)(?::\*\*|\*\*:)|:)", re.IGNORECASE)
_CLOSING = {'"': '"', "'": "'", "“": "”", "‘": "’", "«": "»", "„": "“"}


def clean(reply: str | None) -> str:
    """The reply without outer white space, a think block, a leading label and enclosing quotes."""
    text = after_thinking(reply)
    while True:
        if label := _LABEL.match(text):
            text = text[label.end() :].strip()
        elif _is_quoted(text):
            text = text[1:-1].strip()
        else:
            return text


def _is_quoted(text: str) -> bool:
    """Whether the first quotation mark is closed by the last character, and not before."""
    if len(text) < 2 or _CLOSING.get(text[0]) != text[-1]:
        return False
    depth = 1
    for mark in re.finditer(f"[{text[0]}{text[-1]}]", text[1:-1]):
        before, after = text[mark.start()], text[mark.end() + 1]
        if mark[0] in "'’" and before.isalnum() and after.isalnum():
            continue  # an apostrophe
        opens = not mark.start() or before.isspace() or before in "([—" or text[0] != text[-1]
        depth += 1 if mark[0] == text[0] and opens else -1
        if not depth:
            return False
    return True


def exactly(k: int, analogies: Sequence[str]) -> list[str]:
    """The first K. A missing analogy is an empty one, which lowers `valid_rate`."""
    return [*analogies[:k], *[""] * (k - len(analogies))]


class CleanFilter(Filter):
    """Keeps all K replies, where lm-eval's default filter keeps the first."""

    def __init__(self, k: int = 10) -> None:
        self.k = k

    def apply(self, resps: Iterable[Sequence[str | None]], docs: Any) -> list[list[str]]:
        return [exactly(self.k, [clean(reply) for reply in replies]) for replies in resps]
