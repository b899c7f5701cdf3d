"""Cutting a pass into tiles: runs of tokens that fetch their keys together.

Neighbours share most of their history, so a tile lists its first token's keys, and for each later
token only those past the point where it parts from the one before.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lm_eval_analogy.decoding.cache import Path

_WIDTHS = (1, 2, 4, 6, 8, 12, 16, 24, 32, 64, 128)
ALIGNMENT = 16
"""Fused attention wants a multiple of this many keys."""


@dataclass
class Tiles:
    tokens: NDArray[np.int32]
    """[3, tokens]: each token's id, position and slot."""
    queries: NDArray[np.int32]
    """[2, tiles, width]: its position, and how many keys it shares with the token before."""
    keys: NDArray[np.int32]
    """[3, tiles, keys]: each key's slot, its position, and the token of the tile that lists it."""
    counts: list[int]
    """Each tile's keys without the padding."""

    def flat(self) -> NDArray[np.int32]:
        return np.concatenate([self.tokens, self.queries, self.keys], axis=None)

    def with_keys(self, count: int) -> "Tiles":
        """The same tiles, each padded to that many keys."""
        keys = _no_keys(len(self.counts), count, self.keys[0, 0, 0], self.queries.shape[2])
        keys[..., : self.keys.shape[2]] = self.keys
        return Tiles(self.tokens, self.queries, keys, [count] * len(self.counts))


def _no_keys(tiles: int, count: int, written_slot: int, width: int) -> NDArray[np.int32]:
    """Padding is a slot that is written, and that no token lists."""
    keys = np.zeros((3, tiles, count), np.int32)
    keys[0], keys[2] = written_slot, width
    return keys


def cut(
    ids: Sequence[int],
    paths: Sequence[Path],
    counts: Sequence[int],
    fetch_cost: float,
    widths: Sequence[int] = _WIDTHS,
) -> Tiles:
    """`ids` are the last `counts` tokens of each path in turn. To fetch a key costs as much as
    `fetch_cost` tokens' products with it."""
    lengths, new = np.fromiter(map(len, paths), np.int32), np.array(counts)
    table = np.full((len(paths), lengths.max() + 1), -1, np.int32)
    table[np.arange(table.shape[1]) < lengths[:, None]] = np.concatenate(paths)
    rows, ends = np.repeat(np.arange(len(paths)), new), new.cumsum()
    positions = np.arange(len(ids)) + (lengths - ends)[rows]
    shared = positions.copy()
    parting = ((table[1:] != table[:-1]) | (table[1:] < 0)).argmax(1)
    shared[ends[:-1]] = np.minimum(parting, positions[ends[:-1]])

    own = int((positions + 1 - shared).sum())
    width = min(widths, key=lambda n: (own + shared[n::n].sum() + shared[0]) * (fetch_cost + n))
    width = -(-len(ids) // -(-len(ids) // width))  # as many tiles, with less padding
    shared[::width] = 0
    listed = positions + 1 - shared
    owners = np.repeat(np.arange(len(ids)), listed)
    at = np.arange(len(owners)) + (positions + 1 - listed.cumsum())[owners]
    sizes = np.add.reduceat(listed, np.arange(0, len(ids), width))

    keys = _no_keys(len(sizes), -(-sizes.max() // ALIGNMENT) * ALIGNMENT, table[0, 0], width)
    real = np.arange(keys.shape[2]) < sizes[:, None]
    for part, values in zip(keys, (table[rows[owners], at], at, owners % width), strict=True):
        part[real] = values
    queries = np.empty((2, len(sizes) * width), np.int32)
    queries[0], queries[1] = positions[-1], positions[-1] + 1  # padding repeats the last token
    queries[:, : len(ids)] = positions, shared
    tokens = np.array([ids, positions, table[rows, positions]], np.int32)
    return Tiles(tokens, queries.reshape(2, -1, width), keys, sizes.tolist())
