"""The entropy gate: redraw a draft's first uncertain domain word from the looped model."""

from dataclasses import dataclass, field

import numpy as np
import torch

from lm_eval_analogy.decoding.method import Groups, Method
from lm_eval_analogy.decoding.sample import Sample
from lm_eval_analogy.decoding.sampling import Sampler, entropy
from lm_eval_analogy.decoding.words import Words

CANDIDATES = 20


@dataclass
class EntropyGate(Method):
    """`loop_block` must be the last block. Its second pass runs at every position to fill its
    cache slot, so a roll-back needs no token to be computed again but the last."""

    quantile: float = field(kw_only=True)
    words: Words = field(kw_only=True)

    def looped(self, sample: Sample) -> bool:
        return sample.gate_position == len(sample.tokens)

    def choose(self, logits: torch.Tensor, groups: Groups) -> list[int]:
        # A sample that was rolled back has a group of its own, or one with its twins.
        drafts = [row for row, group in enumerate(groups) if group[0].gate_position is None]
        if drafts:
            for row, value in zip(drafts, entropy(logits[drafts]).tolist(), strict=True):
                for sample in groups[row]:
                    sample.entropies.append(value)
        gated = [row for row, group in enumerate(groups) if self.looped(group[0])]
        if not gated:
            return super().choose(logits, groups)

        for row in gated:
            initials = self.words.initials(groups[row][0].tokens)[: logits.shape[1]]
            logits[row, len(initials) :] = -torch.inf
            logits[row, : len(initials)].masked_fill_(~initials.to(logits.device), -torch.inf)
        plain = [row for row in range(len(groups)) if row not in gated]
        narrow = Sampler(temperature=self.sampler.temperature, top_k=CANDIDATES)
        chosen: dict[Sample, int] = {}
        for sampler, rows in ((self.sampler, plain), (narrow, gated)):
            if part := [groups[row] for row in rows]:
                samples = (sample for group in part for sample in group)
                chosen.update(zip(samples, self._draw(sampler, logits[rows], part), strict=True))
        return [chosen[sample] for group in groups for sample in group]

    def revise(self, sample: Sample) -> bool:
        if sample.gate_position is not None or not sample.tokens:
            return False
        entropies = np.array(sample.entropies[: len(sample.tokens)])
        for position in np.flatnonzero(entropies > np.quantile(entropies, self.quantile)).tolist():
            if self.words.domain_word(sample.tokens, position, sample.source):
                sample.gate_position = position
                sample.processors = []  # their state belongs to the draft
                sample.draft, sample.tokens = sample.tokens, sample.tokens[:position]
                return True
        return False
