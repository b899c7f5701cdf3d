"""Reading hidden states with the loop's cache and attention, where nothing is generated."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from transformers import PreTrainedModel

from lm_eval_analogy.decoding.attention import Step, Steps
from lm_eval_analogy.decoding.cache import Cache, Path
from lm_eval_analogy.decoding.devices import input_device
from lm_eval_analogy.decoding.layer_loop import blocks
from lm_eval_analogy.decoding.runner import PACKED, attention_by, run
from lm_eval_analogy.decoding.sample import Tokens
from lm_eval_analogy.decoding.sizing import sizes_for
from lm_eval_analogy.decoding.tiles import cut

_Leaf = tuple[Tokens | None, Tokens]
"""A leaf, after its stem if it is that stem's first."""
_Span = tuple[Tokens, Path]


class Reader:
    """Texts form a tree: one opening, stems that follow it, and leaves that follow a stem. Each
    part is computed once. `layers`, counted from 1, are those whose outputs are wanted."""

    def __init__(self, model: PreTrainedModel, opening: Tokens, layers: Sequence[int]) -> None:
        self._model, self._layers, self._sizes = model, layers, sizes_for(model)
        self._cache = Cache(len(opening) + self._sizes.pass_tokens)
        self._opening = self._cache.take(len(opening))
        self._pass([(opening, self._opening)])

    def read(
        self, trees: Sequence[tuple[Tokens, Sequence[Tokens]]], pass_tokens: int | None = None
    ) -> Iterator[list[tuple[torch.Tensor, torch.Tensor]]]:
        """For each pass, its leaves in order: the states [layers, tokens, width] of the leaf's
        stem, and of the leaf."""
        trunk, of_stem = self._opening, torch.empty(0)
        for leaves in _passes(trees, pass_tokens or self._sizes.pass_tokens):
            self._cache.keep([trunk])
            spans = []
            for stem, leaf in leaves:
                if stem is not None:
                    trunk = self._extended(self._opening, stem)
                    spans.append((stem, trunk))
                spans.append((leaf, self._extended(trunk, leaf)))
            states, found = iter(self._pass(spans)), []
            for stem, _ in leaves:
                of_stem = of_stem if stem is None else next(states)
                found.append((of_stem, next(states)))
            yield found

    def _extended(self, path: Path, tokens: Tokens) -> Path:
        return np.concatenate([path, self._cache.take(len(tokens))])

    def _step(self, spans: Sequence[_Span]) -> Step:
        ids, counts = [t for tokens, _ in spans for t in tokens], [len(t) for t, _ in spans]
        tiles = cut(ids, [path for _, path in spans], counts, self._sizes.fetch_cost)
        return Step(self._cache, tiles, input_device(self._model), self._sizes.fetch_bytes)

    def _pass(self, spans: Sequence[_Span]) -> Sequence[torch.Tensor]:
        """On a CPU each span attends apart, so that its sums run in the same order in any batch.
        8-bit products would turn a difference in the last bit into one of a percent."""
        apart = input_device(self._model).type == "cpu"
        step = Steps([self._step([span]) for span in spans]) if apart else self._step(spans)
        outputs: list[torch.Tensor] = []
        hooks = [
            blocks(self._model)[layer - 1].register_forward_hook(
                lambda module, args, output: outputs.append(output[0])
            )
            for layer in self._layers
        ]
        try:
            with attention_by(self._model, PACKED):
                run(self._model, step)
        finally:
            for hook in hooks:
                hook.remove()
        return torch.split(torch.stack(outputs).float().cpu(), [len(t) for t, _ in spans], 1)


def _passes(trees: Sequence[tuple[Tokens, Sequence[Tokens]]], room: int) -> Iterator[list[_Leaf]]:
    part: list[_Leaf] = []
    used = 0
    for stem, leaves in trees:
        for n, leaf in enumerate(leaves):
            size = len(leaf) + (0 if n else len(stem))
            if part and used + size > room:
                yield part
                part, used = [], 0
            part.append((None if n else stem, leaf))
            used += size
    if part:
        yield part
