"""Users' own source sentences, from the rows of a table."""

import unicodedata
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from lm_eval_analogy.data.datasets import collapse, in_order
from lm_eval_analogy.data.grids import Row, fold
from lm_eval_analogy.data.tables import read_table
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.filters.cues import ENDS_SENTENCE
from lm_eval_analogy.log import logger
from lm_eval_analogy.metrics.words import spaced

MAX_SENTENCE = 20_000
_LOOKED_AT = 200


def source_names(column: str | None) -> tuple[str, ...]:
    return (fold(column),) if column else ("source", "sentence", "text")


def text_of(value: Any, place: str, limit: int) -> str:
    if isinstance(value, dict | list):
        raise InputError(f"{place} holds a list or an object where a text belongs.")
    text = "" if value is None or value != value else str(value)  # pandas writes NaN for nothing
    if len(text) > limit:
        raise InputError(
            f"{place} holds a text of {len(text):,} characters. The limit is {limit:,}."
        )
    try:
        text.encode()
    except UnicodeError:
        raise InputError(f"{place} holds half of a surrogate pair, which is not text.") from None
    return text


def sentence_of(value: Any, place: str) -> str:
    """Accents are composed, so that one sentence has one id however it was typed."""
    return collapse(unicodedata.normalize("NFC", text_of(value, place, MAX_SENTENCE)))


def columns_of(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row.cells))


def holds_sentences(rows: Sequence[Row], column: str) -> bool:
    """Whether most of a column's cells are sentences, as opposed to names or numbers."""
    cells = (row.cells.get(column) for row in rows[:_LOOKED_AT])
    texts = [cell.strip()[-200:] for cell in cells if isinstance(cell, str) and cell.strip()]
    like = [
        bool(ENDS_SENTENCE.search(text)) or (len(spaced(text).split()) > 2 and not text.istitle())
        for text in texts
    ]
    return 2 * sum(like) > len(like)


def source_column(
    path: Path, rows: Sequence[Row], column: str | None, taken: Collection[str] = ()
) -> str:
    """`column` is the user's choice, and `taken` are columns that have another meaning."""
    columns, names = columns_of(rows), source_names(column)
    remedy = "Name the one with the source sentences in data_column."
    found = [name for name in names if name in columns]
    if not found:
        named = ", ".join(filter(None, columns)) or "none by name"
        raise InputError(f"{path} has no column {' or '.join(names)}. It has: {named}. {remedy}")
    if not column and not holds_sentences(rows, found[0]):  # `source` may say where a text is from
        others = (name for name in columns if name and name not in (*found, *taken))
        found += [name for name in others if holds_sentences(rows, name)]
    if len(found) > 1:
        raise InputError(
            f"{path} is ambiguous: the columns {' and '.join(found)} could each hold the "
            f"sentences. {remedy}"
        )
    for row in rows:
        if found[0] not in row.cells:
            raise InputError(f"{path}, {row.place} has no {found[0]}.")
    return found[0]


def read_sentences(path: Path, column: str | None) -> list[str]:
    rows = read_table(path, source_names(column))
    columns = columns_of(rows)
    name = columns[0] if len(columns) == 1 and not column else source_column(path, rows, column)
    texts = [sentence_of(row.cells[name], f"{path}, {row.place}") for row in rows]
    if blank := [row.place for row, text in zip(rows, texts, strict=True) if not text]:
        logger.warning("%s: %d rows have no sentence, first %s.", path, len(blank), blank[0])
    sentences = in_order(filter(None, texts))
    if repeats := len(texts) - len(blank) - len(sentences):
        logger.warning("%s: %d rows repeat a sentence, which is used once.", path, repeats)
    if not sentences:
        raise InputError(f"{path} has no sentence in that column.")
    return sentences
