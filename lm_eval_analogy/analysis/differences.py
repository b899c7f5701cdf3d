"""Each row against its baseline, and the sentence that says who leads."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from lm_eval_analogy.analysis.entries import Entry
from lm_eval_analogy.analysis.leaderboard import WITH_INTERVALS, Board
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.metrics.bootstrap import ALPHA
from lm_eval_analogy.metrics.catalogue import METRICS
from lm_eval_analogy.metrics.paired import Difference, holm, paired
from lm_eval_analogy.settings import suggestion

_COLUMNS = ["model", "method", "baseline", "metric", "difference"]
_COLUMNS += ["difference_low", "difference_high", "p"]


def check_baseline(boards: Sequence[Board], name: str | None) -> None:
    entries = [entry for board in boards for entry in board.sound]
    known = dict.fromkeys(n for e in entries for n in (e.model, e.method, f"{e.model}/{e.method}"))
    if name is not None and name not in known:
        raise InputError(
            f"The baseline {name} is no row with sound figures. {suggestion(name, known)}"
        )


def baselines(board: Board, name: str | None) -> dict[Entry, Entry]:
    """`name` is a method, which each model is held against, a model, which each method is held
    against, or `model/method`. By default it is `base`, or else the best row."""
    rows = board.sound

    def baseline_of(row: Entry) -> Entry | None:
        for other in rows:
            if (
                name == f"{other.model}/{other.method}"
                or (other.method == (name or "base") and other.model == row.model)
                or (other.model == name and other.method == row.method)
            ):
                return other
        return None

    found = {row: other for row in rows if (other := baseline_of(row)) and other is not row}
    return found if found or name else dict.fromkeys(rows[1:], *rows[:1])


def _between(row: Entry, other: Entry, names: Sequence[str]) -> Difference:
    return paired([a - b for a, b in zip(row.values(names), other.values(names), strict=True)])


def differences(board: Board, name: str | None) -> pd.DataFrame:
    """A line for each row and metric. `p` is corrected for the number of rows."""
    names, lines = list(dict.fromkeys([*WITH_INTERVALS, *board.own_metrics, *METRICS])), []
    for row, other in baselines(board, name).items():
        for metric, *found in zip(names, *_between(row, other, names), strict=True):
            if not math.isnan(found[0]):
                lines.append(
                    [row.model, row.method, f"{other.model}/{other.method}", metric, *found]
                )
    table = pd.DataFrame(lines, columns=_COLUMNS)
    table["p"] = table.groupby("metric")["p"].transform(lambda p: holm(p.to_numpy()))
    return table


def finding(board: Board, name: str | None) -> str:
    """The best row against the next, or with a named baseline, the best of the others against it."""
    if not (rows := board.sound):
        return "No row has figures that are sound enough to be ranked."
    pairs = list(baselines(board, name).items()) if name else []
    row, other = pairs[0] if pairs else (rows[0], rows[1] if len(rows) > 1 else None)
    k, value = board.signature["k"], row.figure(board.by)
    opening = f"At {value:.2f} good domains in {k} analogies"
    if not board.judged:
        opening = f"With no judge, only the wording is measured. At a d_total of {value:.2f}"
    if other is None:
        return f"{opening}, {row} has no other row to be compared with."
    mean, low, high, _ = (float(part[0]) for part in _between(row, other, [board.by]))
    p = row.p_values[other]
    if pairs:
        p = holm(np.array([_between(*pair, [board.by]).p[0] for pair in pairs]))[0]
    if abs(mean) < 1e-9:
        return f"{opening}, {row} and {other} are level."
    facts = [] if math.isnan(low) else [f"95% interval {low:+.2f} to {high:+.2f}"]
    facts += [] if math.isnan(p) else [f"corrected p {'< 0.001' if p < 0.001 else f'= {p:.3f}'}"]
    return (
        f"{opening}, {row} {'leads' if mean > 0 else 'trails'} {other} by {abs(mean):.2f}, "
        f"which is {'' if p < ALPHA else 'not '}significant ({', '.join(facts) or 'too few sources'})."
    )
