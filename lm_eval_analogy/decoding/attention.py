"""Attention for tokens of many rows that are packed into one sequence.

Keys and values never move. Queries are gathered next to the blocks that they read, each level is
one batched product, and only the small score vectors are brought together for the softmax.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import embedding_bag

from lm_eval_analogy.decoding.cache import PAGE, Level, pages_for

Indices = NDArray[np.int64]


class Access:
    """What the tokens of one forward pass do with one level of the cache.

    `table` [tokens, parts] holds the blocks that each token reads, padded with -1. A token is
    written to the one among them that covers its position.
    """

    def __init__(self, level: Level, table: Indices, positions: Indices) -> None:
        self.level = level
        self.used = table >= 0
        read = table[self.used]
        self.first = int(read.min())
        self.count = int(read.max()) + 1 - self.first
        self.blocks = table - self.first
        self.starts = level.starts[table]
        self.lengths = level.lengths[table] * self.used
        self.pages = pages_for(int(self.lengths.max()))

        # Each of a block's readers takes a seat, and every block has `width` seats.
        order = np.argsort(read, kind="stable")
        ranks = np.empty_like(read)
        ranks[order] = np.arange(len(read)) - np.searchsorted(read[order], read[order])
        self.seats = np.zeros_like(table)
        self.seats[self.used] = ranks
        self.width = int(ranks.max()) + 1

        offsets = positions[:, None] - self.starts
        self.writers, parts = np.nonzero((offsets >= 0) & (offsets < self.lengths))
        self.write_blocks = table[self.writers, parts]
        self.write_offsets = offsets[self.writers, parts]


@dataclass
class _Region:
    """One level's part of the flat query, score and output buffers."""

    access: Access
    seats: slice
    scores: slice
    writers: torch.Tensor
    destinations: torch.Tensor


class _Layout:
    """The index tensors of a pass, shared by the layers that have one device and head count."""

    def __init__(self, step: "Step", device: torch.device, heads: int, kv_heads: int) -> None:
        def on_device(array: NDArray[np.generic]) -> torch.Tensor:
            return torch.from_numpy(array).to(device)

        tokens, group = len(step.positions), heads // kv_heads
        head = torch.arange(heads, device=device)[None, :, None]
        kv_head = torch.arange(kv_heads, device=device)
        positions = on_device(step.positions)[:, None, None]
        self.regions: list[_Region] = []
        seat_ids, score_ids, distances = [], [], []
        n_seats = n_scores = 1  # entry 0 of each buffer stands for padding
        for access in step.accesses:
            used = on_device(access.used)[:, None]  # [tokens, 1, parts]
            batch = on_device(access.blocks)[:, None] * kv_heads + head // group
            seat = (batch * access.width + on_device(access.seats)[:, None]) * group + head % group
            seat_ids.append((seat + n_seats) * used)  # [tokens, heads, parts]
            page = seat[..., None] * access.pages + torch.arange(access.pages, device=device)
            score_ids.append(((page + n_scores) * used[..., None]).flatten(2))

            offset = torch.arange(access.pages * PAGE, device=device)
            distance = positions - on_device(access.starts)[..., None] - offset
            absent = offset >= on_device(access.lengths)[..., None]
            distances.append(distance.masked_fill_(absent, -1).flatten(1))

            size = access.count * heads * access.width
            written = on_device(access.write_blocks)[:, None] * kv_heads + kv_head
            destinations = written * access.level.span + on_device(access.write_offsets)[:, None]
            self.regions.append(
                _Region(
                    access,
                    seats=slice(n_seats, n_seats + size),
                    scores=slice(n_scores, n_scores + size * access.pages),
                    writers=on_device(access.writers),
                    destinations=destinations.flatten(),
                )
            )
            n_seats += size
            n_scores += size * access.pages

        self.n_scores = n_scores
        self.seat_ids = torch.cat(seat_ids, 2).flatten(0, 1)  # [tokens * heads, parts]
        self.score_ids = torch.cat(score_ids, 2).flatten()
        self.seated = torch.zeros(n_seats, dtype=torch.long, device=device)
        self.seated[self.seat_ids] = torch.arange(tokens * heads, device=device)[:, None]
        self._distances = torch.cat(distances, 1)[:, None]  # [tokens, 1, keys]
        self._biases: dict[int | None, torch.Tensor] = {}

    def bias(self, window: int | None, dtype: torch.dtype) -> torch.Tensor:
        """0 for the keys that a token may see and -inf for the others."""
        if window not in self._biases:
            hidden = self._distances < 0
            if window is not None:
                hidden |= self._distances >= window
            bias = torch.zeros_like(hidden, dtype=dtype)
            self._biases[window] = bias.masked_fill_(hidden, -torch.inf)
        return self._biases[window]


class Step:
    """One forward pass. Each attention call takes the next cache slot, so a block that runs
    twice gets a second slot of its own."""

    def __init__(self, positions: Indices, tables: Sequence[tuple[Level, Indices]]) -> None:
        self.positions = positions
        self.accesses = [
            Access(level, table, positions) for level, table in tables if (table >= 0).any()
        ]
        self.slots = 0
        self._layouts: dict[tuple[torch.device, int, int], _Layout] = {}

    def attend(
        self,
        query: torch.Tensor,  # [tokens, heads, dim]
        key: torch.Tensor,  # [tokens, kv_heads, dim]
        value: torch.Tensor,  # [tokens, kv_heads, value_dim]
        scaling: float,
        window: int | None,
        softcap: float | None,
    ) -> torch.Tensor:
        tokens, heads, dim = query.shape
        kv_heads, value_dim = value.shape[1:]
        shape = (query.device, heads, kv_heads)
        if shape not in self._layouts:
            self._layouts[shape] = _Layout(self, *shape)
        layout = self._layouts[shape]
        slot = self.slots
        self.slots += 1

        seated = (query * scaling).reshape(-1, dim).index_select(0, layout.seated)
        scores = query.new_empty(layout.n_scores, PAGE)
        scores[0] = 0
        pending = []
        for region in layout.regions:
            access = region.access
            stores = access.level.store(slot, key, value)
            if len(region.writers):
                for store, new in zip(stores, (key, value), strict=True):
                    rows = new if len(region.writers) == tokens else new[region.writers]
                    store.flatten(0, 2).index_copy_(0, region.destinations, rows.flatten(0, 1))
            span = access.pages * PAGE
            keys, values = (
                store[access.first : access.first + access.count, :, :span].flatten(0, 1)
                for store in stores
            )
            part = scores[region.scores].view(len(keys), -1, span)
            torch.bmm(seated[region.seats].view(len(keys), -1, dim), keys.mT, out=part)
            pending.append((region.seats, part, values))

        joined = scores.index_select(0, layout.score_ids).view(tokens, heads, -1)
        if softcap:
            joined.div_(softcap).tanh_().mul_(softcap)
        weights = joined.add_(layout.bias(window, joined.dtype)).softmax(-1)
        scores.index_copy_(0, layout.score_ids, weights.view(-1, PAGE))

        outputs = query.new_empty(len(seated), value_dim)
        outputs[0] = 0
        for seats, part, values in pending:
            torch.bmm(part, values, out=outputs[seats].view(len(values), -1, value_dim))
        return embedding_bag(layout.seat_ids, outputs, mode="sum").view(tokens, heads, value_dim)
