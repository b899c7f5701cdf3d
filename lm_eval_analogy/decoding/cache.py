"""Keys and values in a pool with a slot for each token.

A text is a path of slots. Texts that start alike share the slots of that start, so the cache is a
tree, and holds each token once.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

Path = NDArray[np.int32]


class Cache:
    """Has room for `slots` tokens at first, and grows, quickly up to `capacity`. The lowest free
    slots are handed out first, because main memory that is never written costs nothing."""

    def __init__(self, slots: int, capacity: int = 0) -> None:
        self.slots, self._capacity = slots, capacity
        self._top = 0
        self._free: Path = np.empty(0, np.int32)
        self._stores: list[torch.Tensor] = []

    @property
    def used(self) -> int:
        return self._top - len(self._free)

    @property
    def settled(self) -> bool:
        """Whether the next pass finds its stores as the last one left them."""
        return bool(self._stores) and len(self._stores[-1]) == self.slots

    def keep(self, paths: Sequence[Path]) -> None:
        """Free every slot that is on none of these paths. -1 is a slot that is not yet given."""
        free = np.ones(self._top + 1, bool)
        if paths:
            free[np.concatenate(paths)] = False
        self._free = np.flatnonzero(free[:-1]).astype(np.int32)

    def take(self, count: int) -> Path:
        reused, self._free = self._free[:count], self._free[count:]
        new = np.arange(self._top, self._top + count - len(reused), dtype=np.int32)
        self._top += len(new)
        if self._top > self.slots:
            self.slots = (
                min(2 * self._top, self._capacity)
                if self._top <= self._capacity
                else self._top * 5 // 4
            )
        return np.concatenate([reused, new])

    def store(self, call: int, like: torch.Tensor) -> torch.Tensor:
        """[slots, heads, key and value] for a pass's `call`-th attention.

        It is made on first use, so it follows each layer's device, precision and shape.
        """
        if call == len(self._stores):
            self._stores.append(like[:0])
        if len(before := self._stores[call]) < self.slots:
            self._stores[call] = like.new_empty(self.slots, *like.shape[1:])
            self._stores[call][: len(before)] = before
        return self._stores[call]

    def token_bytes(self) -> Counter[torch.device]:
        sizes: Counter[torch.device] = Counter()
        for store in self._stores:
            sizes[store.device] += store[0].nbytes
        return sizes
