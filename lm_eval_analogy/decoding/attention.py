"""Attention for tokens of many texts that are packed into one sequence."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.functional import pad, scaled_dot_product_attention

from lm_eval_analogy.decoding.cache import Cache
from lm_eval_analogy.decoding.devices import upload
from lm_eval_analogy.decoding.tiles import ALIGNMENT, Tiles


@dataclass(frozen=True, eq=False)
class Visibility:
    """Stands in for a mask, so that the model itself says which positions a layer sees."""

    rule: Callable[..., torch.Tensor]
    """transformers' mask function: of a batch, a head, a query's position and a key's."""


@dataclass
class _Batch:
    tiles: slice
    slots: torch.Tensor
    bias: torch.Tensor
    """[tiles, 1, queries, keys]: 0 for the keys that a query sees, and -inf for the others."""


class Step:
    """One forward pass. Each attention call takes the cache's next store, so a block that runs
    twice gets a second one. At most `fetch_bytes` of keys and values are fetched at a time."""

    def __init__(self, cache: Cache, tiles: Tiles, device: torch.device, fetch_bytes: int) -> None:
        self._cache, self._counts, self._fetch_bytes = cache, tiles.counts, fetch_bytes
        arrays = (tiles.tokens, tiles.queries, tiles.keys)
        self.inputs = upload(tiles.flat(), device)
        parts = self.inputs.split([array.size for array in arrays])
        self.tokens, self._queries, self._keys = (
            part.view(array.shape) for part, array in zip(parts, arrays, strict=True)
        )
        self._calls = 0
        self._batches: dict[object, list[_Batch]] = {}

    def attend(
        self,
        query: torch.Tensor,  # [tokens, heads, dim]
        key: torch.Tensor,  # [tokens, kv_heads, dim]
        value: torch.Tensor,  # [tokens, kv_heads, value_dim]
        visibility: Visibility,
        scaling: float,
        softcap: float | None,
        sinks: torch.Tensor | None,  # [heads]
    ) -> torch.Tensor:
        tokens, heads, dim = query.shape
        kv_heads, (_, tiles, width) = key.shape[1], self._queries.shape
        group = heads // kv_heads
        new = torch.cat([key, value], -1).to(query.dtype)
        store = self._cache.store(self._calls, new)
        store[self.tokens[2].to(store.device)] = new
        self._calls += 1

        kind = (visibility, store.device, store.dtype, store.shape, group)
        if kind not in self._batches:
            self._batches[kind] = list(self._batched(visibility, store, group))
        if spare := tiles * width - tokens:
            query = pad(query, (0, 0, 0, 0, 0, spare))
        # The heads that share keys become further queries.
        query = query.reshape(tiles, width, kv_heads, group, dim).transpose(1, 2).flatten(2, 3)
        if sinks is not None:
            sinks = sinks.view(kv_heads, group).repeat(1, width)[..., None]
        parts = []
        for batch in self._batches[kind]:
            fetched = store.index_select(0, batch.slots).unflatten(0, (len(batch.bias), -1))
            keys, values = fetched.transpose(1, 2).split([dim, value.shape[-1]], -1)
            part = _attention(query[batch.tiles], keys, values, batch.bias, scaling, softcap, sinks)
            parts.append(part.unflatten(2, (width, group)).transpose(1, 2))
        output = torch.cat(parts) if len(parts) > 1 else parts[0]
        return output.reshape(tiles * width, heads, -1)[:tokens]

    def _batched(self, visibility: Visibility, store: torch.Tensor, group: int) -> Iterator[_Batch]:
        queries, keys = self._queries.to(store.device), self._keys.to(store.device)
        seats = torch.arange(queries.shape[2], device=store.device)[:, None]
        zero = seats.new_zeros(1, 1, 1)
        for tiles, count in _runs(self._counts, self._fetch_bytes // store[0].nbytes):
            positions, shared = queries[:, tiles, :, None]
            slots, at, owners = keys[:, tiles, None, :count]
            # A key is seen from the token that lists it on, until one parts at or before it.
            parted = ((seats > owners) & (shared <= at)).cumsum(1, dtype=torch.uint8)
            seen = (seats >= owners) & (parted == 0) & visibility.rule(zero, zero, positions, at)
            bias = store.new_full(seen.shape, -torch.inf).masked_fill_(seen, 0)
            bias = bias[:, None, :, None].expand(-1, -1, -1, group, -1).flatten(2, 3)
            yield _Batch(tiles, slots.flatten(), bias)


class Steps:
    """One forward pass over the tokens of several steps, whose attention runs apart and in order."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps, self._counts = steps, [step.tokens.shape[1] for step in steps]
        self.tokens = torch.cat([step.tokens for step in steps], 1)

    def attend(
        self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *options: Any
    ) -> torch.Tensor:
        parts = zip(self._steps, *(x.split(self._counts) for x in (query, key, value)), strict=True)
        return torch.cat([step.attend(q, k, v, *options) for step, q, k, v in parts])


def _runs(counts: list[int], room: int) -> Iterator[tuple[slice, int]]:
    """Runs of tiles that hold at most `room` keys when they are padded, and the padded count."""
    start = most = 0
    for end, count in enumerate(-(-count // ALIGNMENT) * ALIGNMENT for count in counts):
        if end > start and max(most, count) * (end + 1 - start) > room:
            yield slice(start, end), most
            start, most = end, 0
        most = max(most, count)
    yield slice(start, len(counts)), most


def _attention(
    query: torch.Tensor,
    keys: torch.Tensor,
    values: torch.Tensor,
    bias: torch.Tensor,
    scaling: float,
    softcap: float | None,
    sinks: torch.Tensor | None,
) -> torch.Tensor:
    if not softcap and sinks is None:
        return scaled_dot_product_attention(query, keys, values, bias, scale=scaling)
    scores = (query @ keys.mT).mul_(scaling)
    if softcap:
        scores.div_(softcap).tanh_().mul_(softcap)
    scores += bias
    if sinks is not None:  # a sink takes its share of the weight, and has no value
        scores = torch.cat([scores, sinks.to(scores.dtype).expand(len(scores), -1, -1, -1)], -1)
    return scores.softmax(-1)[..., : keys.shape[2]] @ values
