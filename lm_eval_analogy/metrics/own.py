"""A user's own metric: a function of a source and its non-empty analogies."""

import math
import re
from collections.abc import Callable, Iterable
from typing import Any

from lm_eval_analogy import plugins
from lm_eval_analogy.errors import InputError, RunError
from lm_eval_analogy.metrics.catalogue import METRICS, Metric

_TAKEN = re.compile(
    r".*_(stderr|low|high|median|std)|model|method|dataset|task|source|id|analogies|score|rank|row"
    r"|k|judge|seed|file|doc|doc_id|target|arguments|resps|filter|metrics|name|alias|bypass"
)
"""The names of other columns and keys."""
_TRIAL = ("Time is money.", ["Sleep is fuel.", "Trust is credit."])


def name_of(path: str) -> str:
    return re.split("[.:]", path)[-1]


def own_metrics(paths: Iterable[str]) -> dict[str, Metric]:
    """By their functions' names. Each is tried once, so that a fault shows before any work."""
    metrics: dict[str, Metric] = {}
    for path in dict.fromkeys(paths):
        name, function = name_of(path), plugins.load(path, "metrics")
        if name in METRICS or name in metrics or _TAKEN.fullmatch(name):
            raise InputError(f"The name of the metric {path} is taken. Rename its function.")
        try:
            _value(function, path, _TRIAL[0], list(_TRIAL[1]))
        except RunError as error:
            raise InputError(str(error)) from error.__cause__
        metrics[name] = _metric(function, path)
    return metrics


def _metric(function: Callable[..., Any], path: str) -> Metric:
    return Metric(
        lambda e: _value(function, path, e.item.source, list(e.texts)) if e.texts else None,
        higher_is_better=bool(getattr(function, "higher_is_better", True)),
    )


def _value(function: Callable[..., Any], path: str, source: str, texts: list[str]) -> float | None:
    try:
        value = function(source, texts)
        return None if value is None or not math.isfinite(value) else float(value)
    except Exception as error:  # a user's function may raise anything
        raise RunError(
            f"The metric {path} failed on {source[:80]!r}: {type(error).__name__}: {error}. It "
            "must take a source and a list of analogies, and return a number or None."
        ) from error
