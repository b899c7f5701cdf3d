"""Paired t tests over sources, with the datasets weighted equally."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from lm_eval_analogy.metrics.bootstrap import ALPHA, Array


class Difference(NamedTuple):
    mean: Array
    low: Array
    high: Array
    p: Array


def paired(datasets: Sequence[Array]) -> Difference:
    """For each column of each dataset's [sources, columns] differences. NaN is undefined."""
    with np.errstate(invalid="ignore", divide="ignore"):
        counts = np.array([(~np.isnan(values)).sum(0) for values in datasets])
        means = np.array([np.nansum(values, 0) for values in datasets]) / counts
        squares = [np.nansum((v - mean) ** 2, 0) for v, mean in zip(datasets, means, strict=True)]
        variances = np.array(squares) / (counts - 1) / counts / len(datasets) ** 2
        mean, error = means.mean(0), np.sqrt(variances.sum(0))
        freedom = error**4 / (variances**2 / (counts - 1)).sum(0)  # Welch and Satterthwaite's
        reach = error * stats.t.isf(ALPHA / 2, freedom)
        p = 2 * stats.t.sf(np.abs(mean) / error, freedom)
    # Where every source differs alike there is no spread to go by, and the sign test decides.
    alike = error < 1e-12
    signs = np.where(np.abs(mean) < 1e-12, 1, 2.0 ** (1 - counts.sum(0)))
    reach = np.where(alike, np.nan, reach)
    return Difference(mean, mean - reach, mean + reach, np.where(alike, signs, p))


def holm(p: Array) -> Array:
    """Holm's corrected p-values. A NaN is no test."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    corrected = np.full(len(p), np.nan)
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return corrected


def between_all(datasets: Sequence[Array]) -> NDArray[np.float64]:
    """[columns, columns]: the p-value of each pair, corrected for all the pairs."""
    count = datasets[0].shape[1]
    rows = (paired([v[:, i : i + 1] - v[:, i + 1 :] for v in datasets]).p for i in range(count))
    p = np.ones((count, count))
    first, second = np.triu_indices(count, 1)
    p[first, second] = p[second, first] = holm(np.concatenate([np.empty(0), *rows]))
    return p
