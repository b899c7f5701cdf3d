"""Answers that come as JSON or as a table: picking the field that holds them."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic_core import from_json

from lm_eval_analogy.filters.markdown import Line

_JSON_START = re.compile(r"""(?:^|```(?:json)?|\A[^\n\d]{0,200}:)[ \t]*(\[\s*["{]|\{\s*")""", re.M)
_JSON_PART = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\[\]{}]', re.DOTALL)
_ANSWERS = re.compile(r"(?i)^(?!source|original|input).*(analog|sentence|answer|text|response)")
_NAMES = re.compile(r"(?i)domain|field|name|topic")
_ASIDES = re.compile(r"(?i)expla|why|reason|note|mapping|source|original")


def _best_field(columns: dict[str, list[str]], names: bool) -> str:
    """By its name, or else the first with words for a domain and the longest for an analogy."""
    worded = {
        name: texts
        for name, texts in columns.items()
        if any(character.isalpha() for text in texts for character in text)
    } or columns
    usable = [name for name in worded if not _ASIDES.search(name)] or list(worded)
    named = [name for name in usable if (_NAMES if names else _ANSWERS).search(name)] or usable
    return named[0] if names else max(named, key=lambda name: sum(map(len, worded[name])))


def table_column(rows: Sequence[Sequence[Line]], names: bool = False) -> list[Line]:
    """The cells that hold the analogies, or with `names` the domains."""
    if len(rows) < 2:
        return []
    body = [row for row in rows[1:] if len(row) == len(rows[0])]
    cells = {f"{head.text} {n}": [row[n] for row in body] for n, head in enumerate(rows[0])}
    texts = {name: [cell.text for cell in column] for name, column in cells.items()}
    return cells[_best_field(texts, names)]


def json_texts(text: str, names: bool = False) -> list[str] | None:
    """The answers in a reply that is JSON, but for one that was cut off. None if it is no JSON."""
    start = _JSON_START.search(text)
    if not start:
        return None
    body, depth = text[start.start(1) :], 0
    for part in _JSON_PART.finditer(body):
        depth += (part[0] in "[{") - (part[0] in "]}")
        if not depth:
            if body[part.end() :].partition("\n")[0].strip("`. \r"):
                return None  # a sentence that merely holds brackets
            body = body[: part.end()]
            break
    try:
        value: Any = from_json(body, allow_partial=True)
    except ValueError:
        return None
    if isinstance(value, dict):
        lists = [member for member in value.values() if isinstance(member, list)]
        one_record = sum(bool(_ANSWERS.search(name)) for name in value) == 1
        value = lists[0] if len(lists) == 1 else [value] if one_record else list(value.values())
    columns: dict[str, list[str]] = {}
    for item in value:
        for name, member in item.items() if isinstance(item, dict) else [("", item)]:
            if isinstance(member, str):
                columns.setdefault(name, []).append(member)
    return columns[_best_field(columns, names)] if columns else []
