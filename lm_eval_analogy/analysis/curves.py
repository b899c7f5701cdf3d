"""Figures as curves: over checkpoints, over a numeric setting, and over K."""

import math
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from lm_eval_analogy.analysis.entries import Entry
from lm_eval_analogy.analysis.leaderboard import WITH_INTERVALS, Board, add_intervals
from lm_eval_analogy.presets import method_name, usual_decoding
from lm_eval_analogy.results.samples import OVER_K, smaller_ks
from lm_eval_analogy.storage.hashing import digest

_COLUMNS = ["setting", "model", "method", "value", "metric", "figure", "figure_low", "figure_high"]
_CHECKPOINT = re.compile(r"(checkpoint|ckpt|step|epoch|iter[a-z]*)[-_ ]?(\d+)", re.IGNORECASE)


def _places(entry: Entry) -> Iterator[tuple[str, str, str, str, float]]:
    """For each curve that it could lie on: all that its points share, the setting, the curve's
    model and method, and this point's value."""
    model, sampling = entry.runs[0].recipe.model, entry.runs[0].recipe.sampling
    name = f"{entry.model} {model.arguments.get('revision', '')}".strip()
    for found in list(_CHECKPOINT.finditer(name))[-1:]:
        family = f"{name[: found.start(2)]}*{name[found.end(2) :]}"
        shared = digest(family, entry.method, sampling.decoding)
        yield shared, "checkpoint", family, entry.method, float(found[2])
    if not sampling.prompt:
        return
    decoding: dict[str, Any] = (
        {} if sampling.own_temperature else {"temperature": 0}
    ) | sampling.decoding
    own = {f"decoder.{n}": value for n, value in (decoding.pop("decoder_args", None) or {}).items()}
    values = model.arguments | decoding | own | {"max_gen_toks": sampling.max_gen_toks}
    fixed = sampling.model_dump(exclude={"decoding", "max_gen_toks", "seed", "thinks"})
    usual = {"temperature": usual_decoding(sampling.prompt)["temperature"]}
    for setting, value in values.items():
        if isinstance(value, int | float) and not isinstance(value, bool):
            rest = {n: v for n, v in decoding.items() if n != setting}
            shared = digest(setting, values | {setting: None}, fixed, model.name, model.weights)
            yield shared, setting, entry.model, method_name(sampling.prompt, usual | rest), value


def _point(entry: Entry, name: str) -> list[Any]:
    bounds = entry.intervals.get(name, (math.nan, math.nan))
    return [name.partition("@")[0], entry.figure(name), *bounds]


def over_settings(board: Board) -> pd.DataFrame:
    """Rows that differ in one number alone make a curve."""
    curves: dict[str, dict[float, tuple[list[str], Entry]]] = {}
    for entry in board.sound:
        for shared, setting, model, method, value in _places(entry):
            curves.setdefault(shared, {})[value] = [setting, model, method], entry
    lines = [
        [*points[min(points)][0], value, *_point(points[value][1], name)]
        for points in curves.values()
        if len(points) > 1
        for value in sorted(points)
        for name in (*WITH_INTERVALS, *board.own_metrics)
    ]
    return pd.DataFrame(lines, columns=_COLUMNS).dropna(subset="figure")


def over_k(board: Board) -> pd.DataFrame:
    """What fewer of each run's own K samples would reach."""
    ks = smaller_ks(board.signature["k"]) if board.judged else []
    names = {f"{name}@{k}": k for name in OVER_K for k in ks}
    if names:
        add_intervals(board.sound, list(names))
    lines = [
        ["K", entry.model, entry.method, k, *_point(entry, name)]
        for entry in board.sound
        for name, k in names.items()
    ]
    return pd.DataFrame(lines, columns=_COLUMNS).dropna(subset="figure")
