"""Tables as CSV, Markdown and LaTeX, in which users' and models' text stays text."""

import csv
import re
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from lm_eval_analogy.storage.folders import write_whole

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",  # after a row's \\, a bracket or a star would be read as its argument
        "*": "{*}",
    }
)


def shown(value: object) -> str:
    """A cell as people read it."""
    if value is None or value is pd.NA or value != value:
        return ""
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3f}"
    return " ".join(str(value).split())


def _inert(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return (
        f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value
    )


def _markdown(text: str) -> str:
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _rows(table: pd.DataFrame, escape: Callable[[str], str]) -> list[list[str]]:
    rows = [tuple(table.columns), *table.itertuples(index=False)]
    return [[escape(shown(cell)) for cell in row] for row in rows]


def write_table(table: pd.DataFrame, stem: Path, caption: str) -> None:
    numeric = [pd.api.types.is_numeric_dtype(kind) for kind in table.dtypes]
    inert = table.astype(object).map(_inert).rename(columns=_inert)
    write_whole(stem.with_suffix(".csv"), inert.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC))

    head, *body = _rows(table, _markdown)
    rule = ["---:" if right else "---" for right in numeric]
    lines = [f"| {' | '.join(row)} |\n" for row in (head, rule, *body)]
    write_whole(stem.with_suffix(".md"), f"{_markdown(shown(caption))}\n\n{''.join(lines)}")

    header, *lines = (
        " & ".join(row) + " \\\\\n" for row in _rows(table, lambda text: text.translate(_LATEX))
    )
    columns = "".join("r" if right else "l" for right in numeric)
    write_whole(
        stem.with_suffix(".tex"),
        f"% {shown(caption).translate(_LATEX)}\n\\begin{{tabular}}{{{columns}}}\n\\hline\n{header}\\hline\n"
        f"{''.join(lines)}\\hline\n\\end{{tabular}}\n",
    )
