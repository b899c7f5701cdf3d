"""A board as a table."""

import math
from collections.abc import Sequence

import pandas as pd

from lm_eval_analogy.analysis.leaderboard import Board
from lm_eval_analogy.metrics.bootstrap import ALPHA

_RATES = ("valid_rate", "copy_rate", "refusal_rate", "judged_rate", "tokens")


def standings(board: Board) -> pd.DataFrame:
    """A column `x_low` or `x_high` holds a bound of the interval of `x`."""
    numbers = {entry: n for n, entry in enumerate(board.entries, 1)}
    differing, rows = board.differences(), []
    main = ["good_domains", "quality", "d_total", "score"]
    figures = (main if board.judged else ["d_total", "d_cos", "vendi"]) + board.own_metrics
    ranks = [entry.rank for entry in board.entries if entry.rank]
    for entry, number in numbers.items():
        row: dict[str, object] = {"rank": entry.rank} if board.judged else {}
        if not board.judged or len(set(ranks)) < len(ranks):  # tied_with counts rows
            row["row"] = number
        row |= {"model": entry.model, "method": entry.method}
        if any(other.reference for other in numbers):
            row["origin"] = "reference" if entry.reference else "yours"
        for name in figures:
            row[name] = entry.figure(name)
            if name not in ("d_cos", "vendi"):
                row[f"{name}_low"], row[f"{name}_high"] = entry.intervals.get(name, [math.nan] * 2)
        tied = [numbers[other] for other, p in entry.p_values.items() if not p < ALPHA]
        row["tied_with"] = _ranges(tied)
        row |= {name: entry.figure(name) for name in _RATES}
        row |= {name: values[number - 1] for name, values in differing.items()}
        faults = entry.faults()
        row["not_ranked"] = "; ".join(faults if board.judged else ["no judge", *faults]) or None
        rows.append(row)
    frame = pd.DataFrame(rows)
    optional = ["refusal_rate", "judged_rate", "tokens", "not_ranked"]
    frame = frame.drop(columns=[name for name in optional if frame[name].isna().all()])
    return frame.astype(
        {name: "Int64" for name in ("rank", "row", "max_gen_toks") if name in frame}
    )


def _ranges(numbers: Sequence[int]) -> str:
    """`1 to 3, 5`. A spreadsheet would read `1-3` as a date."""
    starts = [n for n in numbers if n - 1 not in numbers]
    ends = [n for n in numbers if n + 1 not in numbers]
    return ", ".join(str(a) if a == b else f"{a} to {b}" for a, b in zip(starts, ends, strict=True))
