"""Quotation marks around a text, in one pass."""

import re

_CLOSING = {'"': '"', "'": "'", "“": "”", "‘": "’", "«": "»", "„": "“", "「": "」", "『": "』"}
_DEEPEST = 3


def quoted_start(text: str) -> int:
    """The length of the quotation with which the text starts, marks included, or else 0."""
    opening, closing = text[:1], _CLOSING.get(text[:1])
    if closing is None:
        return 0
    depth = 1
    for mark in re.compile(f"[{opening}{closing}]").finditer(text, 1):
        before, after = text[mark.start() - 1], text[mark.end() : mark.end() + 1]
        if mark[0] in "'’" and before.isalnum() and after.isalnum():
            continue  # an apostrophe
        if opening == closing:
            opens = bool(after) and (mark.start() == 1 or before.isspace() or before in "([—")
        else:
            opens = mark[0] == opening
        depth += 1 if opens else -1
        if not depth:
            return mark.end()
    return 0


def unquoted(text: str) -> str:
    """Without the quotes that enclose all of it, or all but its full stop."""
    for _ in range(_DEEPEST):
        end = quoted_start(text)
        if not end or text[end:] not in ("", "."):
            break
        inner = text[1 : end - 1].strip()
        text = inner if inner.endswith((".", "!", "?")) else inner + text[end:]
    return text
