"""The entropy gate: redraw a draft's first uncertain domain word from the looped model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel

from lm_eval_analogy.decoding.decoder import Decoder, Groups
from lm_eval_analogy.decoding.devices import upload
from lm_eval_analogy.decoding.layer_loop import blocks
from lm_eval_analogy.decoding.sample import Sample
from lm_eval_analogy.decoding.sampling import Sampler, entropy
from lm_eval_analogy.decoding.text import words_of

CANDIDATES = 20


@dataclass
class EntropyGate(Decoder):
    """The last block's second pass runs at every position to fill its cache slot, so a roll-back
    needs no token to be computed again but the last."""

    quantile: float

    def start(self, model: PreTrainedModel, tokenizer: Any) -> None:
        self.loop_block, self.words = len(blocks(model)), words_of(tokenizer)

    def looped(self, sample: Sample) -> bool:
        return sample.state.get("gate_position") == len(sample.tokens)

    def steer(self, logits: torch.Tensor, groups: Groups) -> torch.Tensor:
        logits = logits[:, 0]
        # A sample that was rolled back has a group of its own, or one with its twins.
        if drafts := [row for row, group in enumerate(groups) if "draft" not in group[0].state]:
            index = upload(np.array(drafts), logits.device)
            for row, value in zip(drafts, entropy(logits)[index].tolist(), strict=True):
                for sample in groups[row]:
                    sample.state.setdefault("entropies", []).append(value)
        for row, group in enumerate(groups):
            if self.looped(group[0]):
                initials = self.words.initials(group[0].tokens)[: logits.shape[1]]
                logits[row, len(initials) :] = -torch.inf
                logits[row, : len(initials)].masked_fill_(
                    upload((~initials).numpy(), logits.device), -torch.inf
                )
        return logits

    def sampler(self, sample: Sample, usual: Sampler) -> Sampler:
        return Sampler(usual.temperature, top_k=CANDIDATES) if self.looped(sample) else usual

    def revise(self, sample: Sample) -> bool:
        if "draft" in sample.state or not sample.tokens:
            return False
        entropies = np.array(sample.state["entropies"][: len(sample.tokens)])
        for position in np.flatnonzero(entropies > np.quantile(entropies, self.quantile)).tolist():
            if word := self.words.domain_word(sample.tokens, position, sample.source):
                draft = self.words.decode(sample.tokens)
                sample.state = {"gate_position": position, "gate_word": word, "draft": draft}
                sample.tokens = sample.tokens[:position]
                return True
        return False

    def notes(self, sample: Sample) -> dict[str, Any]:
        kept = ("gate_position", "gate_word", "draft") if "draft" in sample.state else ()
        return {"gate_position": None} | {name: sample.state[name] for name in kept}
