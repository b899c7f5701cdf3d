"""Intervals, by resampling sources."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Array = NDArray[np.float64]
RESAMPLES = 2000
ALPHA = 0.05


def resampled_means(datasets: Sequence[Array], seed: int = 0) -> Array:
    """The equally weighted mean over datasets of each column's mean, for each resample.

    Each dataset is [sources, columns] with NaN where undefined. All columns share the resamples,
    so that their differences and products are paired. The result is [resamples, columns].
    """
    random = np.random.default_rng(seed)
    means = []
    for values in datasets:
        count = len(values)
        weights = random.multinomial(count, np.full(count, 1 / count), RESAMPLES).astype(np.float64)
        with np.errstate(invalid="ignore"):
            means.append(weights @ np.nan_to_num(values) / (weights @ ~np.isnan(values)))
    result: Array = np.mean(means, axis=0)
    return result


def interval(draws: Array, sources: int) -> tuple[float, float]:
    """A 95% percentile interval, widened as Student's t widens a normal one.

    Plain percentiles cover too little on the few sources of a run with `--limit`.
    """
    draws = draws[~np.isnan(draws)]
    if sources < 2 or not len(draws):
        return np.nan, np.nan
    tail = stats.norm.cdf(np.sqrt(sources / (sources - 1)) * stats.t.ppf(ALPHA / 2, sources - 1))
    low, high = np.quantile(draws, [tail, 1 - tail])
    return float(low), float(high)
