"""Reading hidden states with the loop's cache and attention, where nothing is generated."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from transformers import PreTrainedModel

from lm_eval_analogy.decoding.attention import Step
from lm_eval_analogy.decoding.cache import Block, Level
from lm_eval_analogy.decoding.layer_loop import blocks
from lm_eval_analogy.decoding.runner import PACKED, attention_by, input_device, run
from lm_eval_analogy.decoding.sample import Tokens

_CPU_TOKENS = 320
_GPU_TOKENS = 4096


@dataclass(frozen=True)
class _Span:
    tokens: Tokens
    chain: tuple[Block, ...]
    """The block of each level that it reads. The last is its own."""


class Reader:
    """Texts form a tree: one opening, stems that follow it, and leaves that follow a stem. Each
    part is computed once. `layers`, counted from 1, are those whose outputs are wanted."""

    def __init__(self, model: PreTrainedModel, opening: Tokens, layers: Sequence[int]) -> None:
        self._model, self._layers = model, layers
        self._root, self._opening = Level(1, len(opening)), Block(0, len(opening))
        self._root.arrange([self._opening])
        self._pass([self._root], [_Span(opening, (self._opening,))])

    def read(
        self, trees: Sequence[tuple[Tokens, Sequence[Tokens]]], pass_tokens: int | None = None
    ) -> Iterator[list[tuple[torch.Tensor, torch.Tensor]]]:
        """For each pass, its leaves in order: the states [layers, tokens, width] of the leaf's
        stem, and of the leaf."""
        on_cpu = input_device(self._model).type == "cpu"
        passes = list(self._passes(trees, pass_tokens or (_CPU_TOKENS if on_cpu else _GPU_TOKENS)))
        if not passes:
            return
        stems = Level(
            max(len({span.chain[1] for span in spans}) for spans in passes),
            max(len(stem) for stem, _ in trees),
        )
        of_stem: dict[Block, torch.Tensor] = {}
        for spans in passes:
            own = [span.chain[2] for span in spans if len(span.chain) == 3]
            leaves = Level(len(own), max(block.length for block in own))
            leaves.arrange(own)
            stems.arrange(live := dict.fromkeys(span.chain[1] for span in spans))
            states = self._pass([self._root, stems, leaves], spans)
            found = {span.chain[-1]: part for span, part in zip(spans, states, strict=True)}
            of_stem = {stem: found[stem] if stem in found else of_stem[stem] for stem in live}
            yield [(of_stem[s.chain[1]], found[s.chain[2]]) for s in spans if len(s.chain) == 3]

    def _passes(
        self, trees: Sequence[tuple[Tokens, Sequence[Tokens]]], room: int
    ) -> Iterator[list[_Span]]:
        spans: list[_Span] = []
        used = 0
        for stem, leaves in trees:
            chain = (self._opening, Block(self._opening.length, len(stem)))
            for n, leaf in enumerate(leaves):
                new = [_Span(stem, chain)] if n == 0 else []
                new.append(_Span(leaf, (*chain, Block(chain[1].start + len(stem), len(leaf)))))
                size = sum(len(span.tokens) for span in new)
                if spans and used + size > room:
                    yield spans
                    spans, used = [], 0
                spans += new
                used += size
        if spans:
            yield spans

    def _pass(self, levels: Sequence[Level], spans: Sequence[_Span]) -> Sequence[torch.Tensor]:
        lengths = [len(span.tokens) for span in spans]
        positions = np.concatenate([s.chain[-1].start + np.arange(len(s.tokens)) for s in spans])
        places = [[b.index for b in s.chain] + [-1] * (len(levels) - len(s.chain)) for s in spans]
        table = np.repeat(places, lengths, axis=0)
        step = Step(positions, [(level, table[:, [i]]) for i, level in enumerate(levels)])
        outputs: list[torch.Tensor] = []
        hooks = [
            blocks(self._model)[layer - 1].register_forward_hook(
                lambda module, args, output: outputs.append(output[0])
            )
            for layer in self._layers
        ]
        try:
            with attention_by(self._model, PACKED):
                run(self._model, [token for span in spans for token in span.tokens], step)
        finally:
            for hook in hooks:
                hook.remove()
        return torch.split(torch.stack(outputs).float().cpu(), lengths, 1)
