"""From a source and a candidate to the states that the heads read. Training uses this too."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch.nn.functional import normalize
from transformers import AutoTokenizer

from lm_eval_analogy.decoding.reading import Reader
from lm_eval_analogy.decoding.sample import Tokens
from lm_eval_analogy.judge.builtin.backbone import load_backbone
from lm_eval_analogy.judge.builtin.spec import Spec
from lm_eval_analogy.judge.judge import Pair

VIEWS = ("verdict", "end", "candidate", "source")
"""The state at the last token and at the first after the candidate, and each text's mean state."""


class States(NamedTuple):
    views: torch.Tensor
    """[pairs, views, layers, width]"""
    likeness: torch.Tensor
    """[pairs, measures]: how closely the two texts' tokens match."""


def _likeness(source: torch.Tensor, candidate: torch.Tensor, new: torch.Tensor) -> torch.Tensor:
    """For each layer, how well each text's tokens are matched in the other. Then the texts'
    lengths, and the share of the candidate's tokens that are `new`."""
    cosines = normalize(candidate, dim=-1) @ normalize(source, dim=-1).mT
    matches = (cosines.amax(2), cosines.amax(1))
    counts = torch.tensor([source.shape[1], candidate.shape[1]]).log()
    summaries = [how(best, 1) for best in matches for how in (torch.mean, torch.amin)]
    return torch.cat([*summaries, matches[0][:, -4:].mean(1), counts, new.float().mean()[None]])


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
    def __call__(self, pairs: Sequence[Pair]) -> Iterator[States]:
        """A few pairs at a time, in order. Neighbours with one source share its computation."""
        texts = [
            (self._text(source), [self._text(text) for _, text in group])
            for source, group in groupby(pairs, lambda pair: pair[0])
        ]
        trees = [(s + self._middle, [text + self._ending for text in of]) for s, of in texts]
        tokens = ((source, text) for source, of_source in texts for text in of_source)
        for batch in self._reader.read(trees):
            rows = [self._states(*next(tokens), stem, leaf) for stem, leaf in batch]
            yield States(*map(torch.stack, zip(*rows, strict=True)))

    def _states(
        self, source: Tokens, candidate: Tokens, stem: torch.Tensor, leaf: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        of_source, own = stem[:, : len(source)], leaf[:, : len(candidate)]
        new = torch.tensor([token not in source for token in candidate])
        views = torch.stack([leaf[:, -1], leaf[:, len(candidate)], own.mean(1), of_source.mean(1)])
        return views, _likeness(of_source, own, new)
