"""Finding the separator and the header of a table as people save it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

from lm_eval_analogy.errors import InputError
from lm_eval_analogy.filters.cues import ENDS_SENTENCE
from lm_eval_analogy.log import logger

ONLY_COLUMN = ""
_HEADER_ROWS = 20
_SEPARATORS = ",;\t|"
# A lone column's cell is a whole line, or a quoted field that ends where a line does.
_LONE_CELL = re.compile(r'"((?:[^"]|"")*+)"[ \t]*(?:\n|\Z)|([^\n]*)(?:\n|\Z)')

Grid = list[tuple[int, list[str]]]
"""The non-empty rows, each with its line number."""


@dataclass(frozen=True)
class Row:
    place: str
    """Where it stands, for messages: `line 3`."""
    cells: dict[str, Any]


def fold(name: str) -> str:
    return " ".join(name.replace("\ufeff", "").split()).casefold()


def stem(name: str) -> str:
    """A column's name without the number or letter that counts the columns of a wide table."""
    return re.sub(r"[ _.#-]{0,2}\d{1,4}$|[ _.-][a-z]$", "", name)


def _headers(grid: Grid, names: Collection[str]) -> list[int]:
    return [
        i for i, (_, row) in enumerate(grid[:_HEADER_ROWS]) if any(fold(c) in names for c in row)
    ]


def has_header(grid: Grid, names: Collection[str]) -> bool:
    return bool(_headers(grid, names))


def _rows(
    text: str, separator: str, strict: bool = False, quoting: Literal[0, 3] = csv.QUOTE_MINIMAL
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        io.StringIO(text),
        delimiter=separator,
        skipinitialspace=True,
        strict=strict,
        quoting=quoting,
    )
    line = 1
    try:
        for row in reader:
            if "".join(row).strip():
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(
                f"line {line} has a stray quotation mark or an overlong cell ({error}). Put the "
                "cell in quotes, and double the quotation marks inside it."
            ) from None


def delimited_grid(text: str, names: Collection[str]) -> Grid:
    """Split on the separator that gives the widest header. A lone column is never split."""
    heads = {s: list(islice(_rows(text, s), _HEADER_ROWS)) for s in _SEPARATORS}
    widths = {
        s: len(head[found[0]][1]) for s, head in heads.items() if (found := _headers(head, names))
    }
    if widths:
        separator = max(widths, key=widths.__getitem__) if max(widths.values()) > 1 else None
    else:
        separator = next((s for s, head in heads.items() if _is_table(text, s, head)), None)
    if separator is None:
        return list(_lone_cells(text))
    try:
        return list(_rows(text, separator, strict=True))
    except InputError:
        if separator != "\t":
            raise
        return list(_rows(text, separator, True, csv.QUOTE_NONE))  # TSV is often written unquoted


def _is_table(text: str, separator: str, head: Grid) -> bool:
    """With no known header: whether the separator divides columns, and is not just punctuation."""
    if not head or any(len(row) < 2 for _, row in head[len(head) // 2 :]):
        return False
    in_prose = rf"(?<=\d),(?=\d{{3}})|{re.escape(separator)} " if separator != "\t" else "$^"
    first = text[:10_000].strip().split("\n")[:_HEADER_ROWS]
    tight = [separator in re.sub(in_prose, "", line) for line in first if line.strip()]
    labelled = any(len(row) > 1 and all(map(_is_label, row)) for _, row in head[:3])
    return labelled or 2 * sum(tight) > len(tight)


def _lone_cells(text: str) -> Iterator[tuple[int, list[str]]]:
    line = 1
    for match in _LONE_CELL.finditer(text):
        cell = match[2] if match[1] is None else match[1].replace('""', '"')
        if cell.strip(_SEPARATORS + " \n"):
            yield line, [cell]
        line += match[0].count("\n")


def _is_label(cell: str) -> bool:
    return len(cell.split()) <= 2 and not ENDS_SENTENCE.search(cell.strip())


def rows_of(grid: Grid, names: Collection[str]) -> list[Row]:
    """The rows below the header."""
    found = _headers(grid, names)
    if not found:
        return _lone_column(grid, names)
    line, header = grid[found[0]][0], [fold(cell) for cell in grid[found[0]][1]]
    for i in found[1:]:
        other = [fold(cell) for cell in grid[i][1]]
        if other != header and all(map(_is_label, other)):
            raise InputError(f"lines {line} and {grid[i][0]} both look like the header. Drop one.")
    if twice := [n for n, count in Counter(header).items() if count > 1 and stem(n) in names]:
        raise InputError(f"two columns are named {twice[0]}. Rename one.")
    above = ["".join(row).strip() for _, row in grid[: found[0]]]
    if sum(map(bool, header)) == 1 and any(map(ENDS_SENTENCE.search, above)):
        raise InputError(
            f"line {line} could be the header, or a sentence like those above it. Put the header "
            "first, or save the sentences as .txt, one to a line."
        )
    if found[0]:
        logger.info("Reading line %d as the header, and what is above it as a title.", line)
    rows = []
    for number, row in grid[found[0] + 1 :]:
        if "".join(row[len(header) :]).strip():
            raise InputError(
                f"line {number} has more cells than the header. Put a sentence that holds the "
                "separator in quotes, or give the extra column a name."
            )
        if len(header) == 1 or [fold(cell) for cell in row] != header:  # pasted tables repeat it
            cells = dict.fromkeys(header, "") | dict(zip(header, row, strict=False))
            rows.append(Row(f"line {number}", cells))
    return rows


def _lone_column(grid: Grid, names: Collection[str]) -> list[Row]:
    """A table with no known header is usable if it has one column of whole sentences, with at
    most a one-word name above them."""
    if not grid:
        return []
    wanted = " or ".join(names)
    if len({i for _, row in grid for i, cell in enumerate(row) if cell.strip()}) > 1:
        widest = max((row for _, row in grid[:_HEADER_ROWS]), key=lambda row: sum(map(bool, row)))
        raise InputError(
            f"no column is named {wanted}. Its columns are {', '.join(c[:40] for c in widest)}. "
            "Rename one, or name it in data_column."
        )
    cells = [(number, "".join(row).strip()) for number, row in grid]
    whole = [bool(ENDS_SENTENCE.search(cell)) for _, cell in cells]
    named = bool(re.fullmatch(r"[A-Za-z]\w*", cells[0][1], re.ASCII)) and len(cells) > 1
    if not all(whole[named:]):
        raise InputError(
            f"it is unclear where the sentences begin. Put a header named {wanted} right above "
            "them, name the header that is there in data_column, or save them as .txt."
        )
    if named:
        logger.info("Reading %r as the column's name.", cells[0][1])
    return [Row(f"line {n}", {ONLY_COLUMN: cell}) for n, cell in cells[named:]]
