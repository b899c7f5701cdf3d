"""Separating a model's answer from its reasoning."""

import re

_TAG = r"(?:seed:)?(?:think|thinking|thought|thoughts|reasoning|reflection|scratchpad)"
_OPENS = (
    rf"<{_TAG}>|\[THINK\]|◁think▷|<\|(?:begin_of_thought|START_THINKING)\|>|<\|channel>thought"
    r"|<\|channel\|>(?:analysis|commentary)|\A\s*Here is my thought process:"
    r"|\A(?-i:analysis(?=[A-Z\"“]))"  # gpt-oss, once its special tokens are dropped
)
_CLOSES = (
    rf"</{_TAG}>|\[/THINK\]|◁/think▷|<\|(?:end_of_thought|END_THINKING)\|>|<channel\|>"
    r"|<\|channel\|>final\s*(?:<\|message\|>)?|(?-i:assistantfinal|\Afinal(?=[A-Z\"“][^A-Z]))"
    r"|(?<=\n)Here is my response:"
)
_MARKER = re.compile(rf"(?P<opens>{_OPENS})|{_CLOSES}", re.IGNORECASE)
_CHANNEL_PARTS = ("<|channel|>", "<|message|>", "<|channel>")


def after_thinking(reply: str | None) -> str:
    """The text outside reasoning blocks. A block that is never closed leaves nothing.

    A chat template may open the block in the prompt, so the reply may hold only its end.
    """
    text, kept, start, inside = reply or "", list[str](), 0, False
    for marker in _MARKER.finditer(text):
        if not marker["opens"] and not inside:
            kept = []
        elif marker["opens"] and not inside:
            kept.append(text[start : marker.start()])
        inside, start = bool(marker["opens"]), marker.end()
    return "" if inside else (text[start:].strip() or "".join(kept).strip())


def open_block(text: str) -> str:
    """The marker of a reasoning block that the text leaves open, or an empty string."""
    markers = list(_MARKER.finditer(text))
    return markers[-1]["opens"] or "" if markers else ""


def opened_by(prompt: str) -> str:
    """The marker with which a prompt ends, if it starts the model's reasoning for it."""
    marker = open_block(prompt[-40:])
    return marker if prompt.rstrip().endswith(marker) else ""


def invites_reasoning(prompt: str) -> bool:
    """Whether a prompt opens a reasoning block or asks for one, and has not closed it already."""
    markers = list(_MARKER.finditer(prompt))
    closed = markers and not markers[-1]["opens"] and not prompt[markers[-1].end() :].strip()
    return "Valid channels: analysis" in prompt or (bool(markers) and not closed)


def only_closes(reply: str) -> bool:
    """Whether the reply ends a block that it did not open."""
    first = _MARKER.search(reply)
    return bool(first and first.start() and not first["opens"])


def is_marker(token: str) -> bool:
    """Whether a special token must survive decoding for reasoning to be told from the answer."""
    return token in _CHANNEL_PARTS or bool(_MARKER.fullmatch(token))
