"""Tables as CSV, Markdown and LaTeX, in which users' and models' text stays text."""

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from lm_eval_analogy.report.latex import floats
from lm_eval_analogy.storage.folders import write_whole

NAMES = ("rank", "model", "method", "dataset", "first", "second", "metric", "depth", "K")
"""The columns that say which row it is."""
_BOUNDS = ("_low", "_high", "_stderr")


@dataclass
class Table:
    name: str
    """Its files' name."""
    title: str
    caption: str
    frame: pd.DataFrame
    """A column `x_low`, `x_high` or `x_stderr` belongs to `x`."""
    keys: Sequence[str] = ()
    """Each row's entry, where a row leads to its analogies."""
    signature: str = ""
    datasets: Sequence[str] = ()

    def main_columns(self) -> dict[str, bool]:
        """The columns that get a cell of their own, and whether each is numeric."""
        return {
            name: pd.api.types.is_numeric_dtype(kind) and not pd.api.types.is_bool_dtype(kind)
            for name, kind in zip(self.frame.columns, self.frame.dtypes, strict=True)
            if not any(
                name.endswith(end) and name.removesuffix(end) in self.frame for end in _BOUNDS
            )
        }

    def terms(self) -> list[object]:
        """All that a reader may need explained."""
        named = (self.frame[name] for name in ("metric", "method", "dataset") if name in self.frame)
        return [
            *self.main_columns(),
            *self.datasets,
            *(value for column in named for value in column.unique()),
        ]


def spread(row: Mapping[Any, Any], name: str) -> str:
    """A figure's interval or standard error."""
    low, high, error = (shown(row.get(name + end)) for end in _BOUNDS)
    return f"[{low}, {high}]" if low else f"± {error}" if error else ""


def shown(value: object) -> str:
    """A cell as people read it."""
    if value is None or value is pd.NA or value != value:
        return ""
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:z.3f}"
    return " ".join(str(value).split())


def _inert(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return (
        f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value
    )


def _markdown(text: str) -> str:
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def write_table(table: Table, folder: Path) -> None:
    frame, stem = table.frame, folder / table.name
    inert = frame.astype(object).map(_inert).rename(columns=_inert)
    write_whole(stem.with_suffix(".csv"), inert.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC))

    rule = ["---:" if pd.api.types.is_numeric_dtype(kind) else "---" for kind in frame.dtypes]
    head, *body = (
        [_markdown(shown(cell)) for cell in row]
        for row in (tuple(frame.columns), *frame.itertuples(index=False))
    )
    lines = "".join(f"| {' | '.join(row)} |\n" for row in (head, rule, *body))
    caption = _markdown(shown(f"{table.caption} {table.signature}"))
    write_whole(stem.with_suffix(".md"), f"{caption}\n\n{lines}")

    columns, rows = table.main_columns(), frame.to_dict("records")
    if "model" in columns and columns.pop("method", None) is not None:  # to leave room
        rows = [row | {"model": f"{row['model']}, {row['method']}"} for row in rows]
    cells = [
        [f"{shown(row[name])} {spread(row, name).replace(' ', '')}".strip() for name in columns]
        for row in rows
    ]
    names = [i for i, name in enumerate(columns) if name in NAMES]
    tex = floats(list(columns), cells, list(columns.values()), names, table.title, table.caption)
    write_whole(stem.with_suffix(".tex"), f"% {shown(table.signature)}\n{tex}")
