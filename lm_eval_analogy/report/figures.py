"""The paper's results figures, 3 to 9. Each gives None when its runs are missing."""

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
    panels,
)

_RADAR = ("d_total", "linkage_average", "quality", "n_clusters")
_DASHES = ("-", "--", ":")


def _dots(table: pd.DataFrame, metrics: dict[str, str]) -> Figure | None:
    present = {name: title for name, title in metrics.items() if table[name].notna().any()}
    return dot_panels(table, present) if present else None


def prompts(table: pd.DataFrame) -> Figure | None:
    metrics = {
        "d_total": "d_total",
        "d_cos": "sentence diversity (d_cos)",
        "domain_d_cos": "domain diversity (domain_d_cos)",
        "quality": "quality",
    }
    return _dots(table[table["method"].isin(PROMPTS)], metrics)


def clusters(table: pd.DataFrame) -> Figure | None:
    metrics = {"n_clusters": "clusters for each source", "linkage_average": "average linkage"}
    of_prompts = table[table["method"].isin(PROMPTS)]
    return _dots(table if of_prompts.empty else of_prompts, metrics)


def memorization(table: pd.DataFrame) -> Figure | None:
    if table.empty:
        return None
    table = table.drop_duplicates(["model", "prompt", "ratio"], keep="last")
    metrics, styles = list(table.columns[4:]), looks(list(table["model"]))
    figure, axes = panels(len(metrics), 2.6, 2.8, across=4, sharey=True)
    lines = {"named": "-", "control": "--"}
    for ax, metric in zip(axes, metrics, strict=True):
        for (model, prompt), rows in table.groupby(["model", "prompt"]):
            ax.plot(rows["ratio"], rows[metric], linestyle=lines[str(prompt)], **styles[str(model)])
        ax.set(
            title=metric,
            xlabel="share of the words given",
            xticks=[0.1, 0.2, 0.4, 0.8],
            xlim=(0.05, 0.85),
        )
    legend(
        figure, styles | {f"{p} prompt": {"color": "0.4", "linestyle": s} for p, s in lines.items()}
    )
    return figure


def radar(table: pd.DataFrame) -> Figure | None:
    table = table.dropna(subset=list(_RADAR))
    if table.empty:
        return None
    ranges = {
        name: (1, 5) if name == "quality" else (table[name].min(), table[name].max())
        for name in _RADAR
    }
    styles: dict[str, Look] = {
        m: look | {"linestyle": _DASHES[i // len(COLOURS) % 3]}
        for i, (m, look) in enumerate(looks(list(table["method"])).items())
    }
    angles = np.pi / 4 - np.arange(5) * np.pi / 2
    figure, axes = panels(table["model"].nunique(), 3.9, 3.9, subplot_kw={"projection": "polar"})
    for ax, (model, rows) in zip(axes, table.groupby("model"), strict=True):
        for _, row in rows.iterrows():
            radii = [
                (row[n] - low) / (high - low) if high > low else 1
                for n, (low, high) in ranges.items()
            ]
            ax.plot(
                angles, [*radii, radii[0]], markersize=4, linewidth=1.2, **styles[row["method"]]
            )
        names = [
            f"{name.removesuffix('_average')}\n{low:.2f} to {high:.2f}"
            for name, (low, high) in ranges.items()
        ]
        ax.set_xticks(angles[:4] % (2 * np.pi), names)
        ax.tick_params(axis="x", pad=17)
        ax.set(ylim=(-0.15, 1.05), yticks=[0, 0.5, 1], yticklabels=[])
        ax.set_title(label(model), pad=14)
    legend(figure, styles)
    return figure


def pareto(table: pd.DataFrame) -> Figure | None:
    table = table.dropna(subset=["quality", "d_total"])
    if table.empty:
        return None
    styles, best = looks(list(table["method"])), operating_points(table)
    ring: Look = {"marker": "o", "markersize": 15, "color": "black", "markerfacecolor": "none"}
    figure, axes = panels(table["model"].nunique(), 3.5, 3.0)
    for ax, (model, rows) in zip(axes, table.groupby("model"), strict=True):
        front = rows[
            undominated(rows["d_total"].to_numpy(), rows["quality"].to_numpy())
        ].sort_values("d_total")
        ax.plot(front["d_total"], front["quality"], color="0.6", zorder=1)
        for _, row in rows.iterrows():
            ax.scatter(row["d_total"], row["quality"], **styles[row["method"]])
        point = best[best["model"] == model]
        ax.plot(point["d_total"], point["quality"], **ring)
        ax.set(title=label(model), xlabel="d_total", ylabel="quality")
        ax.locator_params(nbins=5)
        ax.margins(0.12)
    legend(
        figure,
        styles
        | {
            "Pareto front": {"color": "0.6", "linestyle": "-"},
            "operating point": ring | {"markersize": 11},
        },
    )
    return figure


def fragile_region(shares: pd.DataFrame, controls: pd.DataFrame) -> Figure | None:
    if shares.empty:
        return None
    tables: dict[str, tuple[pd.DataFrame, float | None]] = {
        "Share of the sources' votes": (shares, None)
    }
    if not controls.empty:
        tables["Control: KL on other text, in nats"] = (controls.reindex_like(shares), None)
    return heat_maps(tables, across=1)


def similarities(tables: dict[str, pd.DataFrame]) -> Figure | None:
    """Models against models, from 0 to 1."""
    return heat_maps({title: (table, 1.0) for title, table in tables.items()}) if tables else None


def domain_against_sentence(table: pd.DataFrame) -> Figure | None:
    table = table.dropna(subset=["d_total", "domain_d_total"])
    if table.empty:
        return None
    styles, models = looks(list(table["method"])), sorted(set(table["model"]))
    figure, (ax,) = panels(1, 7.0, 4.0)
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
