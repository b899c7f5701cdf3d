"""The figures that are ours: the leaderboard with its intervals, and the curves."""

from itertools import batched

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lm_eval_analogy.analysis.leaderboard import Board
from lm_eval_analogy.report.drawing import COLOURS, label, legend, looks, panels

_ROWS, _SERIES = 25, 10


def ranking(board: Board) -> list[Figure]:
    table = board.frame().head(_ROWS)
    if table.empty:
        return []
    by, places = board.by, range(len(table))
    figure, (ax,) = panels(1, 0.8 + 0.3 * len(table))
    ax.hlines(places, table[f"{by}_low"], table[f"{by}_high"], COLOURS[0])
    ax.plot(table[by], places, "o", color=COLOURS[0], clip_on=False)
    names = (f"{row.model}, {row.method}" for row in table.itertuples())
    ax.set_yticks(places, [label(name, 40) for name in names])
    ax.set(xlabel=by, xlim=(0, None), ylim=(len(table) - 0.5, -0.5))
    return [figure]


def curves(points: pd.DataFrame) -> list[Figure]:
    """A figure for each setting, with a panel for each metric. Of K, the leading rows alone."""
    points = points.assign(name=points["model"] + ", " + points["method"])
    figures = []
    for setting, rows in points.groupby("setting", sort=False):
        groups = list(batched(rows["name"].unique(), _SERIES, strict=False))
        for names in groups[:1] if setting == "K" else groups:
            figures.append(_curves(str(setting), rows[rows["name"].isin(names)]))
    return figures


def _curves(setting: str, points: pd.DataFrame) -> Figure:
    styles = looks(list(points["name"]))
    figure, axes = panels(points["metric"].nunique(), 2.4)
    for ax, (metric, rows) in zip(axes, points.groupby("metric", sort=False), strict=True):
        for name, line in rows.groupby("name"):
            line, look = line.drop_duplicates("value"), styles[str(name)]
            ax.plot(line["value"], line["figure"], markersize=3.5, linewidth=1, **look)
            bounds = line["figure_low"], line["figure_high"]
            ax.fill_between(line["value"], *bounds, color=look["color"], alpha=0.12, linewidth=0)
        ax.set(xlabel=label(setting), ylabel=label(metric))
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=bool((rows["value"] % 1 == 0).all())))
    legend(figure, {name: styles[name] for name in points["name"].unique()})
    return figure
