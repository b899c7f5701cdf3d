"""Preallocated key-value storage, in levels of equally long blocks.

A row's history is a chain of blocks: the text that all prompts share, the rest of its prompt, and
pages for the tokens that it generated. A shared block is stored once, however many rows read it.
"""

import math
import mmap
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch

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
        """Zeros, because masked keys and values are multiplied by 0 and so must be finite."""
        shape = (self.capacity, like.shape[1], self.span, like.shape[-1])
        if not like.is_cpu:
            return like.new_zeros(shape)
        # The system's zero pages take no memory until they are written, and most never are.
        pages = mmap.mmap(-1, math.prod(shape) * like.itemsize, access=mmap.ACCESS_COPY)
        return torch.frombuffer(pages, dtype=like.dtype).view(shape)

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

        if moved:
            tensors = [tensor for pair in self._stores for tensor in pair]
            span = max(block.length for block in moved)
            route = torch.tensor([origins, [block.index for block in moved]])
            routes = {device: route.to(device) for device in {t.device for t in tensors}}
            for tensor in tensors:
                origin, target = routes[tensor.device]
                live = tensor[:, :, :span]
                live.index_copy_(0, target, live.index_select(0, origin))
