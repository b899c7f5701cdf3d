"""Splitting one reply that lists several items."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic_core import from_json

from lm_eval_analogy.filters.clean import CleanFilter, clean, exactly
from lm_eval_analogy.thinking import after_thinking

_NUMBERED = re.compile(
    r"[ \t#]*(\*\*)?\(?(?:(?:analogy|sentence|domain) )?\d{1,4}[.):](?(1)(?:\*\*)?)(?!\d)", re.I
)
_BULLETED = re.compile(r"[ \t]*[-*+•–](?=\s|$)")
_HEADING = re.compile(r"\*\*[^*]{1,60}(?::\*\*|\*\*\s*[:–—-])\s+(?=\S)")
_ENDED = re.compile(r"""[.!?…。！？]["'”’)*]*$""")
_JSON_START = re.compile(r"""(?:^|[:\n]|```(?:json)?)[ \t]*(\[\s*["{]|\{\s*")""")
_JSON_PART = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\[\]{}]', re.DOTALL)


def split_list(reply: str | None) -> list[str]:
    """The items of a numbered, bulleted or JSON list, without its preamble and closing remarks.

    A last item that was cut off is dropped. Our models say whether they hit the token limit. From
    another backend, an item counts as cut off if it alone lacks closing punctuation.
    """
    text = after_thinking(reply)
    items = _json_items(text)
    if items is None:
        items, reaches_end = _line_items(clean(text))
        truncated = getattr(reply, "truncated", None)
        if truncated is None:
            ended = [bool(_ENDED.search(item)) for item in items]
            truncated = len(items) > 1 and all(ended[:-1]) and not ended[-1]
        if truncated and reaches_end and not (reply or "").rstrip(" ").endswith("\n"):
            items = items[:-1]
    return [text for item in items if (text := clean(_without_heading(item)))]


def _without_heading(item: str) -> str:
    """A bold domain name before an analogy would count as diversity."""
    heading = _HEADING.match(item)
    return item[heading.end() :] if heading else item


def _json_items(text: str) -> list[str] | None:
    start = _JSON_START.search(text)
    if not start:
        return None
    body, depth = text[start.start(1) :], 0
    for part in _JSON_PART.finditer(body):
        depth += (part[0] in "[{") - (part[0] in "]}")
        if not depth:
            body = body[: part.end()]
            break
    try:
        value = from_json(body, allow_partial=True)  # leaves out a string that was cut off
    except ValueError:
        return None
    if isinstance(value, dict):
        lists = [member for member in value.values() if isinstance(member, list)]
        value = lists[0] if len(lists) == 1 else list(value.values())
    names = [name for item in value if isinstance(item, dict) for name in item]
    wanted = [name for name in names if name.lower() in ("analogy", "sentence", "text")] or names
    items = [item.get(wanted[0]) if isinstance(item, dict) and wanted else item for item in value]
    return [item for item in items if isinstance(item, str)]


def _line_items(text: str) -> tuple[list[str], bool]:
    """The items, and whether the last one runs to the end of the text."""
    lines = text.splitlines()
    if len(lines) == 1:
        lines = _unfold(text)
    marker = next((m for m in (_NUMBERED, _BULLETED) if any(map(m.match, lines))), None)
    if marker is None:
        kept = [line.strip() for line in lines if line.strip()]
        return [line for line in kept if not line.endswith(":") and line != "```"], True
    items: list[str] = []
    is_open = after_gap = False
    for line in lines:
        if start := marker.match(line):
            reopened = "**" if start[0].count("**") == 1 else ""
            items.append(reopened + line[start.end() :].strip())
            is_open = True
        elif line.strip() and is_open:
            awaited = not items[-1] or items[-1].endswith((":", "**"))
            wrapped = not after_gap and not _ENDED.search(items[-1]) and line != "```"
            is_open = awaited or wrapped or line[0].isspace()
            if is_open:
                items[-1] = f"{items[-1]} {line.strip()}".strip()
        after_gap = not line.strip()
    return items, is_open


def _unfold(line: str) -> list[str]:
    """A numbered list that was written on one line, as several."""
    starts: list[int] = []
    for number in re.finditer(r"(?<!\S)(\d{1,4})[.)] ", line):
        if int(number[1]) == len(starts) + 1:
            starts.append(number.start())
    if len(starts) < 2:
        return [line]
    return [line[a:b] for a, b in zip(starts, [*starts[1:], len(line)], strict=True)]


class ListFilter(CleanFilter):
    """K analogies from a source's one reply."""

    def apply(self, resps: Iterable[Sequence[str | None]], docs: Any) -> list[list[str]]:
        return [exactly(self.k, split_list(replies[0])) for replies in resps]
