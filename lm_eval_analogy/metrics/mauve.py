"""MAUVE (Pillutla et al. 2021) between two sets of features."""

from statistics import fmean, stdev

import numpy as np
from numpy.typing import NDArray
lazy from mauve import compute_mauve  # slow to import, and under the GPL

SEEDS = range(5)


def mauve_score(p: NDArray[np.float32], q: NDArray[np.float32]) -> tuple[float, float]:
    """The mean and the standard deviation over the seeds of mauve-text's clustering."""
    scores = [float(compute_mauve(p_features=p, q_features=q, seed=seed).mauve) for seed in SEEDS]
    return fmean(scores), stdev(scores)
