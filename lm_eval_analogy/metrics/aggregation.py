"""From per-source values to a task's figures. A null value is undefined and is left out."""

import math
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Values = Sequence[float | None]
Error = float | Literal["N/A"]
"""lm-eval prints and pools "N/A", where a standard error is undefined."""

_RESAMPLES = 1000

Statistic = Callable[[NDArray[np.float64]], float]


def mean(values: NDArray[np.float64]) -> float:
    return float(values.mean())


def median(values: NDArray[np.float64]) -> float:
    return float(np.median(values))


def std(values: NDArray[np.float64]) -> float:
    return float(values.std(ddof=1)) if len(values) > 1 else math.nan


def _defined(values: Values) -> NDArray[np.float64]:
    # Sorted, so that a figure does not depend on the order in which ranks delivered the values.
    return np.sort(np.array([value for value in values if value is not None], dtype=np.float64))


def figure(statistic: Statistic, values: Values) -> float:
    defined = _defined(values)
    return statistic(defined) if len(defined) else math.nan


def stderr(statistic: Statistic, values: Values) -> Error:
    """The usual formula for a mean, and a seeded bootstrap over sources for the others."""
    defined = _defined(values)
    if len(defined) < 2:
        return "N/A"
    if statistic is mean:
        return std(defined) / math.sqrt(len(defined))
    random = np.random.default_rng(0)
    draws = [statistic(random.choice(defined, len(defined))) for _ in range(_RESAMPLES)]
    return std(np.array(draws))
