"""Short passes on a GPU as CUDA graphs: to launch their kernels takes longer than to run them.

A graph has fixed shapes, so a pass is padded to one of a few sizes. A replay runs no Python.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial

import torch
from transformers import PreTrainedModel

from lm_eval_analogy.decoding.attention import Step
from lm_eval_analogy.decoding.cache import Cache, Path
from lm_eval_analogy.decoding.devices import upload
from lm_eval_analogy.decoding.runner import forward
from lm_eval_analogy.decoding.sizing import GPU
from lm_eval_analogy.decoding.tiles import Tiles, cut

_TOKENS = (64, 256)
_WIDTH = 8
_FEWEST_KEYS = 512
_MOST_FETCHED = 1 << 16
"""Past this many keys in all tiles, the padding costs more than the launches."""


@dataclass
class _Graph:
    replay: Callable[[], None]
    inputs: torch.Tensor
    logits: torch.Tensor


def padded(
    ids: Sequence[int], paths: Sequence[Path], counts: Sequence[int], spare: Path
) -> Tiles | None:
    """The pass behind filler tokens that use the `spare` slot, if it is short enough."""
    if len(ids) > _TOKENS[-1]:
        return None
    fill = next(size for size in _TOKENS if size >= len(ids)) - len(ids)
    tiles = cut(
        [*[ids[0]] * fill, *ids], [*[spare] * fill, *paths], [*[1] * fill, *counts], 0, [_WIDTH]
    )
    keys = max(_FEWEST_KEYS, 1 << (max(tiles.counts) - 1).bit_length())
    return tiles.with_keys(keys) if keys * len(tiles.counts) <= _MOST_FETCHED else None


class Graphs:
    def __init__(self, model: PreTrainedModel, cache: Cache) -> None:
        self._model, self._cache = model, cache
        self._modules = list(model.modules())
        self._graphs: dict[tuple[int, ...], _Graph] = {}
        self._slots = 0

    def prepare(
        self, ids: Sequence[int], paths: Sequence[Path], counts: Sequence[int], rows: int
    ) -> Callable[[], torch.Tensor] | None:
        """The work that gives the last `rows` logits, unless this pass does not suit a graph."""
        spare = self._cache.take(1)
        if not self._cache.settled or self._hooked():
            return None
        if self._slots != self._cache.slots:  # the stores have moved
            self._graphs, self._slots = {}, self._cache.slots
            self._pool = torch.cuda.graph_pool_handle()
        tiles = padded(ids, paths, counts, spare)
        return partial(self._run, tiles, rows) if tiles else None

    def _hooked(self) -> bool:
        return any(
            module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module)
            for module in self._modules
        )

    def _run(self, tiles: Tiles, rows: int) -> torch.Tensor:
        device, count = self._model.device, tiles.tokens.shape[1]
        with torch.cuda.device(device):
            if graph := self._graphs.get(tiles.keys.shape):
                graph.inputs.copy_(upload(tiles.flat(), device))
                graph.replay()
                return graph.logits[-rows:].clone()
            first, again = (Step(self._cache, tiles, device, GPU.fetch_bytes) for _ in range(2))
            with _no_waiting():
                logits = forward(self._model, first, count)
            captured = torch.cuda.CUDAGraph()
            # torch.cuda.graph would also empty the allocator's cache, which takes many steps' time.
            with torch.cuda.stream(_stream(device)):
                captured.capture_begin(self._pool, capture_error_mode="thread_local")
                try:
                    output = forward(self._model, again, count)
                finally:
                    captured.capture_end()
            self._graphs[tiles.keys.shape] = _Graph(captured.replay, again.inputs, output)
            return logits[-rows:]


@cache
def _stream(device: torch.device) -> torch.cuda.Stream:
    """One for all captures, because cuBLAS keeps a workspace for each stream that it has seen."""
    stream = torch.cuda.Stream(device)
    with torch.cuda.stream(stream):  # and that workspace must not lie in a graph's pool
        torch.nn.functional.linear(*[torch.ones(16, 16, device=device)] * 2)
    return stream


@contextmanager
def _no_waiting() -> Iterator[None]:
    """A model that waits for the device raises here, and not half-way through a capture."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)
