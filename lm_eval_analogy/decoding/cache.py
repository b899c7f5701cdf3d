"""Preallocated key-value storage, in levels of equally long blocks.

A row's history is a chain of blocks: the text that all prompts share, the rest of its prompt, and
pages for the tokens that it generated. A shared block is stored once, however many rows read it.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

PAGE = 16
"""Tokens in a page. Every block's length is a multiple of it."""


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE)


@dataclass(eq=False, slots=True)
class Block:
    """The keys and values of the positions `start` to `start + length`."""

    start: int
    length: int
    index: int = -1
    """Where its data lies in the level, or -1 before it has any."""

    def fork(self) -> "Block":
        """A block that gets a copy of this one's data at the next `Level.arrange`."""
        return Block(self.start, self.length, self.index)


class Level:
    """Room for `capacity` blocks of at most `span` tokens.

    Live blocks always fill the first places, so that attention is one batched product over a
    slice, with no copy of keys or values and no work on finished rows.
    """

    def __init__(self, capacity: int, span: int) -> None:
        self.capacity = capacity
        self.span = pages_for(span) * PAGE
        self.starts = np.zeros(capacity, dtype=np.int64)
        self.lengths = np.zeros(capacity, dtype=np.int64)
        self._stores: list[tuple[torch.Tensor, torch.Tensor]] = []
        self._zeroed = np.zeros(capacity, dtype=np.int64)  # how much of each place is finite

    def store(
        self, slot: int, key: torch.Tensor, value: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The keys and values [capacity, heads, span, dim] of a pass's `slot`-th attention call.

        They are made on first use, so they follow each layer's device, precision and shape.
        """
        if slot == len(self._stores):
            self._stores.append((self._allocate(key), self._allocate(value)))
        return self._stores[slot]

    def _allocate(self, like: torch.Tensor) -> torch.Tensor:
        tensor = like.new_empty(self.capacity, like.shape[1], self.span, like.shape[-1])
        _zero([tensor], np.zeros_like(self._zeroed), self._zeroed)
        return tensor

    def arrange(self, live: Iterable[Block]) -> None:
        """Keep these blocks alone: place new ones, copy forked ones and close the gaps."""
        blocks = list(live)
        free = set(range(len(blocks)))
        moved, new = [], []
        for block in blocks:
            if block.index in free:
                free.remove(block.index)
            elif block.index < 0:
                new.append(block)
            else:
                moved.append(block)
        origins = [block.index for block in moved]
        for block, index in zip(moved + new, sorted(free), strict=True):
            block.index = index
            self.starts[index], self.lengths[index] = block.start, block.length

        tensors = [tensor for pair in self._stores for tensor in pair]
        span = pages_for(int(self.lengths[: len(blocks)].max(initial=0))) * PAGE
        needed = self._zeroed.copy()
        needed[: len(blocks)] = needed[: len(blocks)].clip(min=span)
        _zero(tensors, self._zeroed, needed)
        self._zeroed = needed
        if moved:
            route = torch.tensor([origins, [block.index for block in moved]])
            routes = {device: route.to(device) for device in {t.device for t in tensors}}
            for tensor in tensors:
                origin, target = routes[tensor.device]
                live = tensor[:, :, :span]
                live.index_copy_(0, target, live.index_select(0, origin))


def _zero(tensors: list[torch.Tensor], before: NDArray[np.int64], after: NDArray[np.int64]) -> None:
    """Zero each place from token `before` to token `after`. Neither rises from place to place.

    Masked keys and values are multiplied by 0, so they must be finite. Zeroing them only when
    attention first reaches them leaves the rest of the cache out of the CPU's resident memory.
    """
    grown = before < after
    for start, stop in set(zip(before[grown].tolist(), after[grown].tolist(), strict=True)):
        places = np.flatnonzero((before == start) & (after == stop))
        for tensor in tensors:
            tensor[places[0] : places[-1] + 1, :, start:stop] = 0
