"""The paper's fragile region: the looped depth that costs the most quality for its diversity."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def undominated(x: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray[np.bool_]:
    """The points, along the last axis, that no other beats in x or y without losing in the other."""
    dx, dy = x[..., None, :] - x[..., None], y[..., None, :] - y[..., None]
    beaten = (dx >= 0) & (dy >= 0) & (dx + dy > 0)
    front: NDArray[np.bool_] = ~beaten.any(-1) & ~np.isnan(x + y)
    return front


def fragile_shares(quality: ArrayLike, d_total: ArrayLike) -> NDArray[np.float64]:
    """Each depth's share of the sources' votes, from arrays of shape [sources, depths].

    A source votes for its undominated depth with the largest (5 - quality) * d_total, and ties
    share the vote. A depth with a NaN is no candidate, and a source with no candidate has no vote.
    """
    harm, diversity = 5 - np.asarray(quality, np.float64), np.asarray(d_total, np.float64)
    front = undominated(harm, diversity)
    effect = np.where(front, harm * diversity, -np.inf)[front.any(1)]
    if not len(effect):
        return np.full(harm.shape[1], np.nan)
    winners = np.isclose(effect, effect.max(1, keepdims=True), rtol=0, atol=1e-12)
    shares: NDArray[np.float64] = (winners / winners.sum(1, keepdims=True)).mean(0)
    return shares
