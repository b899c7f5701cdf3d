"""Holding down the source's own words, so that an analogy has to find others."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel

from lm_eval_analogy.decoding.decoder import Decoder, Groups
from lm_eval_analogy.decoding.devices import upload
from lm_eval_analogy.decoding.text import decode_text
from lm_eval_analogy.decoding.words import STOP_WORDS

_WORD = re.compile(r"[^\W\d_]{3,}")


@dataclass
class SourcePenalty(Decoder):
    """Lowers the logit of each token that begins one of the source's content words."""

    strength: float

    def start(self, model: PreTrainedModel, tokenizer: Any) -> None:
        @cache
        def beginnings(source: str) -> list[int]:
            words = set(_WORD.findall(source.lower())) - STOP_WORDS
            forms = [f for w in words for f in (f" {w}", w.capitalize(), f" {w.capitalize()}")]
            tokens = {t for f in forms for t in tokenizer.encode(f, add_special_tokens=False)[:1]}
            # A lone letter or space begins too many other words.
            return [token for token in tokens if len(decode_text(tokenizer, [token]).strip()) > 1]

        self._beginnings = beginnings

    def steer(self, logits: torch.Tensor, groups: Groups) -> torch.Tensor:
        tokens = [self._beginnings(group[0].source) for group in groups]
        rows = np.repeat(np.arange(len(groups)), list(map(len, tokens)))
        places = np.array([rows, [token for row in tokens for token in row]], np.int64)
        lowered = logits[:, 0].clone()
        lowered[tuple(upload(places, logits.device))] -= self.strength
        return lowered
