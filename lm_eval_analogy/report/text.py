"""A board in a terminal."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from lm_eval_analogy.analysis.leaderboard import WITH_INTERVALS, Board
from lm_eval_analogy.analysis.study import Study
from lm_eval_analogy.pipeline.summary import short

_ROWS = 20


def _table(board: Board, most: int) -> str:
    """The leading rows, and those of the user wherever they stand among known ones."""
    rows, mixed = [], any(entry.reference for entry in board.entries)
    for n, entry in enumerate(board.entries):
        if n >= most and (entry.reference or not mixed):
            continue
        row = {
            "rank": entry.rank or "-",
            "model": short(entry.model),
            "method": short(entry.method),
        }
        for name in WITH_INTERVALS if board.judged else ["d_total"]:
            row[name] = f"{entry.figure(name):.2f}"
            if name == board.by:
                low, high = entry.intervals.get(name, (float("nan"),) * 2)
                row["95% interval"] = f"{low:.2f} to {high:.2f}"
        remarks = ["yours"] * (mixed and not entry.reference) + entry.faults()
        rows.append(row | {"": "; ".join(remarks)})
    text = pd.DataFrame(rows).replace(r"^nan( to nan)?$", "-", regex=True).to_string(index=False)
    left = len(board.entries) - len(rows)
    lines = [line.rstrip() for line in text.splitlines()]
    return "\n".join(lines + [f"and {left} more rows"] * bool(left))


def overview(board: Board, finding: str) -> str:
    return f"{_table(board, _ROWS)}\n\n{board.scope()}\n{short(finding, 1000)}"


def among_known(files: Sequence[Path]) -> str:
    """Empty if these results share no sources with the reference rows."""
    if not (board := Study(*files).known):
        return ""
    return f"Among known models, on {len(board.sources)} shared sources:\n{_table(board, 5)}\n"
