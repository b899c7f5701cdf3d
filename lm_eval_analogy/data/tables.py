"""The one reader of users' tables: CSV, TSV, xlsx, JSON, JSON Lines and plain text."""

import json
import re
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

lazy from openpyxl import load_workbook

from lm_eval_analogy.data.grids import (
    ONLY_COLUMN,
    Grid,
    Row,
    delimited_grid,
    fold,
    has_header,
    rows_of,
)
from lm_eval_analogy.errors import InputError

MAX_BYTES = 256 << 20
_FENCE = re.compile(r"^```\w*$", re.MULTILINE)  # around a table that was pasted from a chat
_SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".ndjson", ".txt")


def read_table(path: Path, names: Collection[str]) -> list[Row]:
    """The non-empty rows, keyed by column names in lower case.

    The header is the row that holds one of `names`. A lone column with no such header is keyed
    `ONLY_COLUMN`.
    """
    suffix = path.suffix.lower()
    try:
        _check_size(path.stat().st_size)
        if suffix not in _SUFFIXES:
            raise InputError(f"its type is not one of {', '.join(_SUFFIXES)}. Save it as one.")
        if suffix == ".xlsx":
            rows = rows_of(_sheet(path, names), names)
        else:
            text = path.read_text(encoding="utf-8-sig")
            if "\0" in text:
                raise InputError(
                    "it holds NUL characters, so it is not UTF-8 text. Save it as UTF-8."
                )
            text = _FENCE.sub("", text) if _FENCE.match(text.lstrip()) else text
            rows = _text_rows(text, suffix, names)
        if not rows:
            raise InputError("it holds no rows.")
    except UnicodeError:
        raise InputError(
            f"Cannot read {path}: it is not UTF-8. Save it as UTF-8 (in Excel, 'CSV UTF-8') or xlsx."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    return rows


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"it holds over {MAX_BYTES >> 20} MiB, which is the limit. Split it.")


def _text_rows(text: str, suffix: str, names: Collection[str]) -> list[Row]:
    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines:
        return []
    if "json" in suffix:
        return [row for place, item in _json_items(text, lines) if (row := _row(place, item))]
    grid = delimited_grid(text, names)
    if suffix == ".txt" and not (has_header(grid[:1], names) and len(grid[0][1]) > 1):
        if fold(lines[0][1]) in names:
            raise InputError(
                f"plain text has no header, but line {lines[0][0]} looks like one. Delete it, or "
                "name the file .csv."
            )
        return [Row(f"line {n}", {ONLY_COLUMN: line}) for n, line in lines]
    return rows_of(grid, names)


def _json_items(text: str, lines: list[tuple[int, str]]) -> Iterator[tuple[str, Any]]:
    """A file that is one JSON value, or a value on each line, whatever its suffix says."""
    decoder = json.JSONDecoder()
    try:
        value, end = decoder.raw_decode(text, len(text) - len(text.lstrip()))
    except ValueError as error:
        raise InputError(f"it is not valid JSON: {error}.") from None
    if text[end:].strip():
        for number, line in lines:
            try:
                yield f"line {number}", decoder.decode(line)
            except json.JSONDecodeError as error:
                raise InputError(f"line {number} is not valid JSON: {error.msg}.") from None
        return
    if isinstance(value, dict) and value and all(isinstance(v, list) for v in value.values()):
        if len({len(column) for column in value.values()}) > 1:
            raise InputError("its lists are of different lengths. Give a list of objects.")
        rows = [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]
        first = next(iter(value.values()))
        value = first if len(value) == 1 and any(isinstance(v, dict) for v in first) else rows
    for number, item in enumerate(value if isinstance(value, list) else [value], 1):
        yield f"item {number}", item


def _row(place: str, item: Any) -> Row | None:
    pairs = item.items() if isinstance(item, dict) else [(ONLY_COLUMN, item)]
    cells = {fold(name): value for name, value in pairs}
    if len(cells) < len(pairs):
        raise InputError(f"{place} has two keys that differ only in case or spaces. Drop one.")
    return Row(place, cells) if any(value not in (None, "") for value in cells.values()) else None


def _sheet(path: Path, names: Collection[str]) -> Grid:
    """The one sheet that has the header, or else the only sheet with anything on it."""
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(sum(member.file_size for member in archive.infolist()))
        grids = _grids(path, computed=False)
    except zipfile.BadZipFile, KeyError, SyntaxError:
        raise InputError("it is not an xlsx workbook, or is damaged. Save it again.") from None
    titles = [title for title, grid in grids.items() if has_header(grid, names)] or list(grids)
    if len(titles) > 1:
        raise InputError(f"the sheets {', '.join(titles)} could all be meant. Keep only one.")
    if not titles:
        return []
    grid = grids[titles[0]]
    if any(cell.startswith("=") for _, row in grid for cell in row):
        computed = dict(_grids(path, computed=True).get(titles[0], []))
        # A formula that was never calculated has no value, and stays the text that it is.
        grid = [
            (n, [value or cell for cell, value in zip(row, computed.get(n, row), strict=True)])
            for n, row in grid
        ]
    return grid


def _grids(path: Path, computed: bool) -> dict[str, Grid]:
    grids = {}
    with path.open("rb") as file:
        for sheet in load_workbook(file, read_only=True, data_only=computed).worksheets:
            sheet.reset_dimensions()  # writers often state them wrongly
            rows = enumerate(sheet.iter_rows(values_only=True), 1)
            cells = ((n, ["" if value is None else str(value) for value in row]) for n, row in rows)
            if grid := [(n, row) for n, row in cells if "".join(row).strip()]:
                grids[sheet.title] = grid
    return grids
