"""Generations that already exist, from the rows of a table or from lists."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lm_eval_analogy.data.grids import Row, stem
from lm_eval_analogy.data.sentences import (
    columns_of,
    holds_sentences,
    sentence_of,
    source_column,
    source_names,
    text_of,
)
from lm_eval_analogy.data.tables import read_table
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.records import DETAILS, Reply
from lm_eval_analogy.settings import MAX_K
from lm_eval_analogy.storage.hashing import digest

MAX_GENERATION = 100_000
_NAMES = (("generation", "generations"), ("analogy", "analogies"))
"""The second pair counts only in a table that has none of the first."""
_LIST_AS_TEXT = re.compile(r"""\s*\[\s*(?:["'].*["']\s*,?\s*)?\]\s*""", re.DOTALL)


@dataclass
class Generations:
    """Those of one model and method."""

    replies: dict[str, list[Reply]] = field(default_factory=dict)
    k: int = 0
    listed: bool = False
    """Each source has one reply, which lists all K."""
    model: str | None = None
    method: str | None = None
    run: dict[str, Any] = field(default_factory=dict)
    """What one of our own files says about the run that made it."""


def read_generations(path: Path, column: str | None = None) -> list[Generations]:
    """A long or a wide table, JSON with a list for each source, or our logged samples."""
    names = (*source_names(column), *_NAMES[0], *_NAMES[1])
    rows = [_from_sample(path, row) for row in read_table(path, names)]
    columns = [name for name in columns_of(rows) if name not in source_names(column)]
    found = next(filter(None, ([c for c in columns if stem(c) in pair] for pair in _NAMES)), [])
    found.sort(key=lambda name: (len(name), name))  # 2 before 10, wherever they stand
    source = source_column(path, rows, column, taken=[*found, "model", "method", "reply"])
    if not found:
        raise InputError(
            f"{path} has no column generation. Beside {source} it has: "
            f"{', '.join(filter(None, columns)) or 'none by name'}. Name the analogies' column "
            "generation, or with several in a row generation_1, generation_2 and so on."
        )
    if holds_sentences(rows, ""):
        raise InputError(f"{path} has sentences in a column without a name. Name it.")
    if len(found) == 1:
        _read_lists(path, rows, found[0])
    return _collect(str(path), rows, source, found)


def _read_lists(path: Path, rows: Sequence[Row], name: str) -> None:
    """pandas writes a column of lists to a CSV as their Python text."""
    filled = [row for row in rows if row.cells.get(name)]
    if not all(
        isinstance(c := row.cells[name], str) and _LIST_AS_TEXT.fullmatch(c) for row in filled
    ):
        return
    for row in filled:
        text, value = row.cells[name].strip(), None
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
            value = ast.literal_eval(text)
        if repr(value) != text:  # Python would join the items of a list that has no commas
            try:
                value = json.loads(text)
            except ValueError:
                raise InputError(
                    f"{path}, {row.place} holds a list that is neither JSON nor Python. Put one "
                    "analogy in each row."
                ) from None
        row.cells[name] = value


def _label(row: Row, name: str, place: str, has: bool) -> str | None:
    label = sentence_of(row.cells.get(name), place) if has else None
    if label == "":
        raise InputError(f"{place} has no {name}. Write the {name} in every row.")
    return label


def _collect(
    origin: str, rows: Sequence[Row], source_name: str, names: Sequence[str]
) -> list[Generations]:
    parts: dict[object, Generations] = {}
    has = {name: any(row.cells.get(name) for row in rows) for name in ("model", "method")}
    for row in rows:
        place, cells = f"{origin}, {row.place}", row.cells
        source = sentence_of(cells[source_name], place)
        if not source:
            raise InputError(f"{place} has no source. Write the source in every row.")
        model, method = (_label(row, name, place, has[name]) for name in has)
        ours = isinstance(cells.get("run"), dict)
        about = cells["run"] if ours else {}
        key = model, method, digest(about) if about else None
        part = parts.setdefault(key, Generations(model=model, method=method, run=about))
        values = _values(row, names, place, repeated=source in part.replies)
        replies = part.replies.setdefault(source, [])
        part.k = max(part.k, len(replies) + len(values))
        if ours and "reply" in cells:
            part.listed, part.k, values = True, about.get("k") or part.k, [cells["reply"]]
        replies += _replies(values, cells.get("details") if ours else None, place)
    for part in parts.values():
        if not 0 < part.k <= MAX_K:
            raise InputError(
                f"{origin} has {part.k} generations for a source. K must be 1 to {MAX_K}."
            )
    return list(parts.values())


def _values(row: Row, names: Sequence[str], place: str, repeated: bool) -> list[Any]:
    values = [row.cells[name] for name in names if name in row.cells]
    if not values:
        raise InputError(f"{place} has no {names[0]}.")
    if len(values) == 1 and isinstance(values[0], list):
        if repeated:
            raise InputError(
                f"{place} repeats an earlier source. Join their lists, or tell them apart by a "
                "model or a method."
            )
        return values[0]
    if names[0] in ("generations", "analogies") and values[0]:
        raise InputError(
            f"{place}: {names[0]} must be a list. For one analogy a row, name it generation."
        )
    return values


def _replies(values: Sequence[Any], details: Any, place: str) -> list[Reply]:
    known = dict(enumerate(details)) if isinstance(details, list) else {}
    return [
        Reply.from_json(
            (known[n] if isinstance(known.get(n), dict) else {})
            | {"text": text_of(value, place, MAX_GENERATION)}
        )
        for n, value in enumerate(values)
    ]


def sets_of(
    sources: Sequence[str], generations: Sequence[Sequence[str | None]]
) -> list[tuple[str, list[Reply]]]:
    """Lists in memory, with the checks that a file gets. A source may occur twice."""
    if (
        isinstance(sources, str)
        or not len(sources)
        or len(sources) != len(generations)
        or any(isinstance(texts, str) for texts in generations)
    ):
        raise InputError("Give a list of sources, and a list of analogies for each of them.")
    sets = []
    for n, (given, texts) in enumerate(zip(sources, generations, strict=True)):
        place = f"The input, item {n}"
        if not (source := sentence_of(given, place)):
            raise InputError(f"{place} has no source.")
        sets.append((source, _replies(list(texts), None, place)))
    return sets


def generations_of(sets: Sequence[tuple[str, list[Reply]]]) -> Generations:
    rows = [Row(f"item {n}", {"source": s, "generations": g}) for n, (s, g) in enumerate(sets)]
    return _collect("The input", rows, "source", ["generations"])[0]


def _from_sample(path: Path, row: Row) -> Row:
    """A logged sample in the form of a saved generation. Any other row stays as it is."""
    if not {"doc", "resps", "filtered_resps"} <= row.cells.keys():
        return row
    try:
        doc, raw, cleaned = row.cells["doc"], row.cells["resps"][0], row.cells["filtered_resps"][0]
        analysis, source = doc.get("analysis", {}), doc["source"]
        columns = {name: analysis[name] for name in DETAILS if name in analysis}
        details = [{name: of[n] for name, of in columns.items()} for n in range(len(raw))]
    except KeyError, IndexError, TypeError, AttributeError:
        raise InputError(f"{path}, {row.place} is not a sample of an analogy task.") from None
    if "rest" in doc:
        raise InputError(f"{path} holds memorisation samples, which are not analogies.")
    cells = {"source": source, "generations": raw[: len(cleaned)], "details": details, "run": {}}
    if len(raw) < len(cleaned):
        cells |= {"generations": cleaned, "reply": raw[0]}
    return Row(row.place, cells)
