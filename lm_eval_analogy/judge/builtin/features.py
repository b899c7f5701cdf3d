"""From a source and a candidate to the states that the heads read. Training uses this too."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import torch
from transformers import AutoTokenizer

from lm_eval_analogy.decoding.reading import Reader
from lm_eval_analogy.decoding.sample import Tokens
from lm_eval_analogy.judge.builtin.backbone import load_backbone
from lm_eval_analogy.judge.builtin.spec import Spec
from lm_eval_analogy.judge.judge import Pair

VIEWS = ("verdict", "end", "candidate", "source")
"""The state at the last token and at the first after the candidate, and each text's mean state."""


class Features:
    def __init__(self, spec: Spec, device: torch.device, precision: str) -> None:
        self._spec = spec
        self._tokenizer: Any = AutoTokenizer.from_pretrained(spec.backbone, revision=spec.revision)
        model = load_backbone(spec.backbone, spec.revision, max(spec.layers), device, precision)
        self._middle, self._ending = self._encode(spec.middle), self._encode(spec.ending)
        with torch.inference_mode():
            self._reader = Reader(model, self._encode(spec.opening), spec.layers)

    def _encode(self, text: str, plain: bool = False) -> Tokens:
        return tuple(
            self._tokenizer.encode(text, add_special_tokens=False, split_special_tokens=plain)
        )

    def _text(self, text: str) -> Tokens:
        """On one line and with no special token, so that it cannot pose as the instruction."""
        tokens, half = (
            self._encode(f" {' '.join(text.split())}", plain=True),
            self._spec.max_tokens // 2,
        )
        return tokens if len(tokens) <= 2 * half else tokens[:half] + tokens[-half:]

    @torch.inference_mode()
    def __call__(
        self, pairs: Sequence[Pair], pass_tokens: int | None = None
    ) -> Iterator[torch.Tensor]:
        """[pairs, views, layers, width], a few pairs at a time. Neighbours share their source."""
        trees = [
            (
                self._text(source) + self._middle,
                [self._text(text) + self._ending for _, text in group],
            )
            for source, group in groupby(pairs, lambda pair: pair[0])
        ]
        middle, ending = len(self._middle), len(self._ending)
        for batch in self._reader.read(trees, pass_tokens):
            views = (
                (
                    leaf[:, -1],
                    leaf[:, -ending],
                    leaf[:, :-ending].mean(1),
                    stem[:, :-middle].mean(1),
                )
                for stem, leaf in batch
            )
            yield torch.stack([torch.stack(of_pair) for of_pair in views])
