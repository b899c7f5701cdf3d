"""Users' own sentences and generations, from the rows of a table."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lm_eval_analogy.data.grids import Record, fold
from lm_eval_analogy.data.tables import read_table
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.records import Reply
from lm_eval_analogy.log import logger
from lm_eval_analogy.settings import MAX_K
from lm_eval_analogy.data.datasets import collapse, in_order

MAX_SENTENCE = 20_000
MAX_GENERATION = 100_000
_SOURCE_NAMES = ("source", "sentence", "text")
_GENERATION_NAMES = ("generation", "generations")


@dataclass(frozen=True)
class Generations:
    replies: dict[str, list[Reply]]
    run: dict[str, Any]
    """What one of our own files says about the run that made it."""

    @property
    def k(self) -> int:
        return max(map(len, self.replies.values()), default=0)


def _text(value: Any, place: str, limit: int) -> str:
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


def _sentence(value: Any, place: str) -> str:
    """Accents are composed, so that one sentence has one id however it was typed."""
    return collapse(unicodedata.normalize("NFC", _text(value, place, MAX_SENTENCE)))


def _column(path: Path, records: Sequence[Record], names: Sequence[str], remedy: str) -> str:
    columns = list(dict.fromkeys(name for record in records for name in record.cells))
    found = [name for name in names if name in columns]
    if len(found) > 1:
        raise InputError(f"{path} is ambiguous: it has the columns {' and '.join(found)}. {remedy}")
    if not found:
        named = ", ".join(filter(None, columns)) or "none by name"
        raise InputError(f"{path} has no column {' or '.join(names)}. It has: {named}. {remedy}")
    for record in records:
        if found[0] not in record.cells:
            raise InputError(f"{path}, {record.place} has no {found[0]}.")
    return found[0]


def read_sentences(path: Path, column: str | None) -> list[str]:
    names = (fold(column),) if column else _SOURCE_NAMES
    records = read_table(path, names)
    columns = {name for record in records for name in record.cells}
    if len(columns) == 1 and not column:
        name = columns.pop()
    else:
        name = _column(path, records, names, "Name the one with the sentences in data_column.")
    texts = [_sentence(r.cells[name], f"{path}, {r.place}") for r in records]
    if blank := [record.place for record, text in zip(records, texts, strict=True) if not text]:
        logger.warning("%s: %d rows have no sentence, first %s.", path, len(blank), blank[0])
    sentences = in_order(filter(None, texts))
    if repeats := len(texts) - len(blank) - len(sentences):
        logger.warning("%s: %d rows repeat a sentence, which is used once.", path, repeats)
    if not sentences:
        raise InputError(f"{path} has no sentence in that column.")
    return sentences


def read_generations(path: Path, column: str | None = None) -> Generations:
    """A table with an analogy a row, JSON with a list for each source, or our logged samples."""
    names = (fold(column),) if column else _SOURCE_NAMES
    records = [
        _from_sample(path, record) for record in read_table(path, (*names, *_GENERATION_NAMES))
    ]
    if not column and "source" in records[0].cells:
        names = ("source",)
    source_name = _column(path, records, names, "Name the one with the sources in data_column.")
    name = _column(path, records, _GENERATION_NAMES, "Name the analogies' column generation.")
    return _collect(str(path), records, source_name, name)


def _collect(origin: str, records: Sequence[Record], source_name: str, name: str) -> Generations:
    replies: dict[str, list[Reply]] = {}
    for record in records:
        place, value = f"{origin}, {record.place}", record.cells[name]
        source = _sentence(record.cells[source_name], place)
        if not source:
            raise InputError(f"{place} has no source. Write the source in every row.")
        if isinstance(value, list):
            if source in replies:
                raise InputError(
                    f"{place} repeats an earlier source. Join their lists, or split the file."
                )
        elif name == "generations":
            raise InputError(
                f"{place}: generations must be a list. For one analogy a row, name it generation."
            )
        else:
            value = [value]
        texts = [_text(item, place, MAX_GENERATION) for item in value]
        details = record.cells.get("details") if isinstance(record.cells.get("run"), dict) else None
        replies.setdefault(source, []).extend(
            Reply.from_record({**detail, "text": text})
            for text, detail in zip(texts, details or [{}] * len(texts), strict=False)
        )
    run = records[0].cells.get("run") if records else None
    found = Generations(replies, run if isinstance(run, dict) else {})
    if not 0 < found.k <= MAX_K:
        raise InputError(
            f"{origin} has {found.k} generations for a source. K must be 1 to {MAX_K}."
        )
    return found


def generations_of(
    sources: Sequence[str], generations: Sequence[Sequence[str | None]]
) -> Generations:
    """The same checks as a file gets, for lists in memory."""
    if (
        isinstance(sources, str)
        or len(sources) != len(generations)
        or any(isinstance(g, str) for g in generations)
    ):
        raise InputError("Give a list of sources, and a list of analogies for each of them.")
    rows = enumerate(zip(sources, generations, strict=True))
    records = [Record(f"item {n}", {"source": s, "generations": list(g)}) for n, (s, g) in rows]
    return _collect("The input", records, "source", "generations")


def _from_sample(path: Path, record: Record) -> Record:
    """A logged sample in the form of a saved generation. Any other record stays as it is."""
    if not {"doc", "resps", "filtered_resps"} <= record.cells.keys():
        return record
    try:
        doc, raw, cleaned = (
            record.cells["doc"],
            record.cells["resps"][0],
            record.cells["filtered_resps"][0],
        )
        analysis, source = doc.get("analysis", {}), doc["source"]
    except (KeyError, IndexError, TypeError, AttributeError):
        raise InputError(f"{path}, {record.place} is not a sample of an analogy task.") from None
    if "rest" in doc:
        raise InputError(f"{path} holds memorisation samples, which are not analogies.")
    columns = {
        name: analysis[name] for name in ("tokens", "truncated", "steering") if name in analysis
    }
    details = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return Record(record.place, generations_record(source, raw, cleaned, details, {}))


def generations_record(
    source: str,
    raw: Sequence[str],
    cleaned: Sequence[str],
    details: list[dict[str, Any]],
    run: dict[str, Any],
) -> dict[str, Any]:
    """A line of `score`'s format. A `listed` reply gives its items, and its details go to the first."""
    record = {
        "source": source,
        "generations": list(raw[: len(cleaned)]),
        "details": details,
        "run": run,
    }
    if len(raw) < len(cleaned):
        rest = [{**detail, "tokens": 0} for detail in details] * (len(cleaned) - 1)
        record |= {"generations": list(cleaned), "details": details + rest, "reply": raw[0]}
    return record
