"""What the figures share. Names go on axes and in legends, never among the points, so none overlap."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from itertools import batched, product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from lm_eval_analogy.presets import PRESETS

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name with two dollar signs is not a formula
    "text.usetex": False,
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,
}
# Okabe and Ito's palette for colour-blind readers, without its yellow, which white hides.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000")
MARKERS = "os^DvPX<>phH"
Look = dict[str, Any]
WIDTH = 7.0
"""In inches: the text width of a two-column paper. No figure is taller than 9."""


def label(name: object, width: int = 26) -> str:
    """At most two lines. A longer name keeps its end, where sizes and versions stand."""
    text = " ".join(str(name).split())
    if len(text) > 2 * width:
        text = f"{text[: width - 1]}…{text[-width:]}"
    lines = textwrap.wrap(text, width)
    return "\n".join(lines if len(lines) <= 2 else (text[:width], text[width:]))


def looks(names: Sequence[str]) -> dict[str, Look]:
    """A colour and a marker for each name. The two cycles differ in length, so no pair repeats."""
    order = sorted(set(names), key=lambda name: ([*PRESETS, name].index(name), name))
    return {
        name: {"color": COLOURS[i % len(COLOURS)], "marker": MARKERS[i % len(MARKERS)]}
        for i, name in enumerate(order)
    }


def pages(table: pd.DataFrame, size: int) -> list[pd.DataFrame]:
    """The rows of that many models at a time, so that each figure fits a page."""
    models = sorted(set(table["model"]))
    return [table[table["model"].isin(part)] for part in batched(models, size, strict=False)]


def panels(count: int, height: float, across: int = 3, **options: Any) -> tuple[Figure, list[Axes]]:
    columns = min(count, across)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(WIDTH, height * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def legend(figure: Figure, entries: Mapping[str, Look]) -> None:
    """Below the panels, with the figure made taller to hold it."""
    names = [label(name) for name in entries]
    widest = max(len(line) for name in names for line in name.split("\n") or [""])
    columns = max(1, min(len(names), int(figure.get_figwidth() / (0.6 + 0.065 * widest))))
    lines = math.ceil(len(names) / columns) * max(name.count("\n") + 1 for name in names)
    figure.set_figheight(figure.get_figheight() + 0.17 * lines + 0.1)
    unjoined: Look = {"linestyle": ""}
    handles = [Line2D([], [], **unjoined | look) for look in entries.values()]
    figure.legend(handles, names, loc="outside lower center", ncols=columns, frameon=False)


def dot_panels(
    table: pd.DataFrame, metrics: Mapping[str, str], styles: Mapping[str, Look]
) -> Figure:
    """A panel for each metric, a row for each model, and a mark for each method."""
    models = sorted(set(table["model"]))
    figure, axes = panels(len(metrics), 1.0 + 0.5 * len(models), across=4, sharey=True)
    for ax, (metric, title) in zip(axes, metrics.items(), strict=True):
        for i, (method, look) in enumerate(styles.items()):
            rows = table[table["method"] == method]
            offset = 0.6 * ((i + 0.5) / len(styles) - 0.5)
            ax.scatter(
                rows[metric], [models.index(model) + offset for model in rows["model"]], **look
            )
        ax.set_yticks(range(len(models)), [label(model, 20) for model in models])
        ax.set_ylim(len(models) - 0.5, -0.5)
        ax.set_xlabel(title)
        ax.locator_params(axis="x", nbins=3)
        ax.margins(x=0.12)
        for boundary in range(1, len(models)):
            ax.axhline(boundary - 0.5, color="0.88", linewidth=0.8)
    legend(figure, styles)
    return figure


def heat_maps(tables: Mapping[str, tuple[pd.DataFrame, float | None]], across: int = 2) -> Figure:
    """Each title's table, with its values written in if they fit, coloured from 0 to the given top."""
    rows, columns = (max(table.shape[i] for table, _ in tables.values()) for i in (0, 1))
    named = any(isinstance(name, str) for table, _ in tables.values() for name in table.columns)
    across = across if columns <= 6 else 1
    tallest = 8.8 / math.ceil(len(tables) / across)
    height = min(tallest, 0.8 + 0.35 * rows + 1.2 * named)
    figure, axes = panels(len(tables), height, across=across, sharey=True)
    for ax, (title, (table, top)) in zip(axes, tables.items(), strict=True):
        values = table.to_numpy(dtype=float)
        top = top or float(np.nanmax(values, initial=1e-9))
        ax.imshow(values, cmap="cividis", vmin=0, vmax=top, aspect="auto")
        ax.set_title(label(title, 30 if across > 1 < len(tables) else 60))
        ax.set_xticks(range(table.shape[1]), map(label, table.columns), rotation=90 if named else 0)
        ax.set_yticks(range(len(table)), map(label, table.index))
        if not named:
            ax.set_xlabel("looped depth")
        for i, j in product(*map(range, values.shape)):
            if max(values.shape) <= 14 and not np.isnan(value := values[i, j]):
                ax.text(
                    j,
                    i,
                    f"{value:.2f}",
                    ha="center",
                    va="center",
                    color="white" if value < 0.55 * top else "black",
                )
    return figure
