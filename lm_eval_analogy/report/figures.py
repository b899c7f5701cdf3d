"""The paper's results figures, 3 to 9. Each gives none when its runs are missing."""

import re
from itertools import batched

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lm_eval_analogy.analysis.analyses import operating_points
from lm_eval_analogy.metrics.fragile import undominated
from lm_eval_analogy.presets import PROMPTS
from lm_eval_analogy.report.drawing import (
    COLOURS,
    MARKERS,
    Look,
    dot_panels,
    heat_maps,
    label,
    legend,
    looks,
    pages,
    panels,
)

_RADAR = ("d_total", "linkage_average", "quality", "n_clusters")
_DASHES = ("-", "--", ":")


def _dots(table: pd.DataFrame, metrics: dict[str, str]) -> list[Figure]:
    present = {name: title for name, title in metrics.items() if table[name].notna().any()}
    styles = looks(list(table["method"]))
    return [dot_panels(part, present, styles) for part in pages(table, 12) if present]


def prompts(table: pd.DataFrame) -> list[Figure]:
    metrics = {
        "d_total": "d_total",
        "d_cos": "d_cos",
        "domain_d_cos": "domain_d_cos",
        "quality": "quality",
    }
    return _dots(table[table["method"].isin(PROMPTS)], metrics)


def clusters(table: pd.DataFrame) -> list[Figure]:
    metrics = {"n_clusters": "clusters for each source", "linkage_average": "average linkage"}
    of_prompts = table[table["method"].isin(PROMPTS)]
    return _dots(table if of_prompts.empty else of_prompts, metrics)


def memorization(table: pd.DataFrame) -> list[Figure]:
    if table.empty:
        return []
    table = table.drop_duplicates(["model", "prompt", "ratio"], keep="last")
    metrics, styles = list(table.columns[4:]), looks(list(table["model"]))
    figure, axes = panels(len(metrics), 2.4, across=4, sharey=True)
    lines = {"named": "-", "control": "--"}
    for ax, metric in zip(axes, metrics, strict=True):
        for (model, prompt), rows in table.groupby(["model", "prompt"]):
            ax.plot(rows["ratio"], rows[metric], linestyle=lines[str(prompt)], **styles[str(model)])
        ax.set(
            title=metric,
            xlabel="share of the words given",
            xticks=[0.1, 0.4, 0.8],
            xlim=(0.05, 0.85),
        )
    legend(
        figure, styles | {f"{p} prompt": {"color": "0.4", "linestyle": s} for p, s in lines.items()}
    )
    return [figure]


def radar(table: pd.DataFrame) -> list[Figure]:
    table = table.dropna(subset=list(_RADAR))
    ranges = {
        name: (1, 5) if name == "quality" else (table[name].min(), table[name].max())
        for name in _RADAR
    }
    styles: dict[str, Look] = {
        m: look | {"linestyle": _DASHES[i // len(COLOURS) % 3]}
        for i, (m, look) in enumerate(looks(list(table["method"])).items())
    }
    return [_radar(part, ranges, styles) for part in pages(table, 6)]


def _radar(
    table: pd.DataFrame, ranges: dict[str, tuple[float, float]], styles: dict[str, Look]
) -> Figure:
    """On plain axes, whose titles and labels the layout can make room for."""
    spokes = np.array([(1, 1), (1, -1), (-1, -1), (-1, 1), (1, 1)])
    figure, axes = panels(table["model"].nunique(), 2.5)
    for ax, (model, rows) in zip(axes, table.groupby("model"), strict=True):
        for radius in (0.1, 0.55, 1):
            ax.plot(*(radius * spokes).T, color="0.85", linewidth=0.6)
        for (x, y), (name, (low, high)) in zip(spokes, ranges.items(), strict=False):
            ax.plot([0, x], [0, y], color="0.85", linewidth=0.6)
            text = f"{name.removesuffix('_average')}\n{low:.2f} to {high:.2f}"
            ax.text(0.8 * x, 1.3 * y, text, ha="center", va="center", fontsize=7)
        for _, row in rows.iterrows():
            shares = [(row[n] - a) / (b - a) if b > a else 1 for n, (a, b) in ranges.items()]
            radii = 0.1 + 0.9 * np.array([*shares, shares[0]])
            ax.plot(
                *(radii[:, None] * spokes).T, markersize=3, linewidth=1, **styles[row["method"]]
            )
        ax.set(xlim=(-1.4, 1.4), ylim=(-1.6, 1.6), title=label(model), aspect="equal")
        ax.set_axis_off()
    legend(figure, styles)
    return figure


def pareto_front(rows: pd.DataFrame) -> pd.DataFrame:
    front = undominated(rows["d_total"].to_numpy(), rows["quality"].to_numpy())
    return rows[front].sort_values("d_total")


def _family(method: str) -> str:
    """The looped depths share one look."""
    return re.sub(r"^loop_[\d.]+$", "looped depths", method)


def pareto(table: pd.DataFrame) -> list[Figure]:
    table = table.dropna(subset=["quality", "d_total"])
    styles = looks([_family(method) for method in table["method"]])
    return [_pareto(part, styles) for part in pages(table, 6)]


def _pareto(table: pd.DataFrame, styles: dict[str, Look]) -> Figure:
    best = operating_points(table)
    ring: Look = {"marker": "o", "markersize": 13, "color": "black", "markerfacecolor": "none"}
    figure, axes = panels(table["model"].nunique(), 2.4, across=2)
    for ax, (model, rows) in zip(axes, table.groupby("model"), strict=True):
        front = pareto_front(rows)
        ax.plot(front["d_total"], front["quality"], color="0.6", zorder=1)
        ax.hlines(
            rows["quality"], rows["d_total_low"], rows["d_total_high"], "0.75", lw=0.7, zorder=0
        )
        ax.vlines(
            rows["d_total"], rows["quality_low"], rows["quality_high"], "0.75", lw=0.7, zorder=0
        )
        for _, row in rows.iterrows():
            ax.plot(
                row["d_total"], row["quality"], markersize=4.5, **styles[_family(row["method"])]
            )
        point = best[best["model"] == model]
        ax.plot(point["d_total"], point["quality"], **ring)
        ax.set(title=label(model, 40), xlabel="d_total", ylabel="quality")
        ax.locator_params(nbins=5)
        ax.margins(0.1)
    more: dict[str, Look] = {
        "Pareto front": {"color": "0.6", "linestyle": "-"},
        "operating point": ring | {"markersize": 9},
    }
    legend(figure, styles | more)
    return figure


def fragile_region(shares: pd.DataFrame, controls: pd.DataFrame) -> list[Figure]:
    if shares.empty:
        return []
    tables: dict[str, tuple[pd.DataFrame, float | None]] = {
        "Share of the sources' votes": (shares, None)
    }
    if not controls.empty:
        tables["Control: KL on other text, in nats"] = (controls.reindex_like(shares), None)
    return [heat_maps(tables, across=1)]


def similarities(tables: dict[str, pd.DataFrame]) -> list[Figure]:
    """Models against models, from 0 to 1, two tables to a figure."""
    pairs = batched(tables.items(), 2, strict=False)
    return [heat_maps({title: (table, 1.0) for title, table in pair}) for pair in pairs]


def domain_against_sentence(table: pd.DataFrame) -> list[Figure]:
    table = table.dropna(subset=["d_total", "domain_d_total"])
    table = table.assign(method=table["method"].map(_family))
    return [_domains(part) for part in pages(table, len(MARKERS))]


def _domains(table: pd.DataFrame) -> Figure:
    styles, models = looks(list(table["method"])), sorted(set(table["model"]))
    figure, (ax,) = panels(1, 3.6)
    if len(models) == 1:
        entries = styles
        marks = [styles[method] for method in table["method"]]
    else:  # as in the paper: a method is a colour, and a model a marker
        by_model = {model: MARKERS[i % len(MARKERS)] for i, model in enumerate(models)}
        fills = {
            m: {
                "color": look["color"],
                "markerfacecolor": "none" if i >= len(COLOURS) else look["color"],
            }
            for i, (m, look) in enumerate(styles.items())
        }
        entries = {m: fill | {"marker": "o"} for m, fill in fills.items()}
        entries |= {model: {"color": "0.5", "marker": marker} for model, marker in by_model.items()}
        pairs = zip(table["method"], table["model"], strict=True)
        marks = [fills[method] | {"marker": by_model[model]} for method, model in pairs]
    for x, y, mark in zip(table["d_total"], table["domain_d_total"], marks, strict=True):
        ax.plot(x, y, **mark)
    ax.set(xlabel="sentence diversity (d_total)", ylabel="domain diversity (domain_d_total)")
    legend(figure, entries)
    return figure
