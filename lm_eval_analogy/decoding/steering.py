"""A run's sampler, decoders and logits processors, as the one thing that the loop asks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from transformers import RepetitionPenaltyLogitsProcessor

from lm_eval_analogy.decoding.decoder import Decoder, Groups
from lm_eval_analogy.decoding.devices import upload
from lm_eval_analogy.decoding.randomness import derive
from lm_eval_analogy.decoding.sample import Processor, Sample
from lm_eval_analogy.decoding.sampling import Sampler
from lm_eval_analogy.errors import InputError


def gives_contexts(decoder: Decoder) -> bool:
    return type(decoder).contexts is not Decoder.contexts


@dataclass
class Steering:
    sampler: Sampler
    decoders: Sequence[Decoder] = ()
    processor: Callable[[], Processor] | None = None
    """Makes a sample's own logits processor, so that it may keep state."""
    repetition_penalty: float | None = None

    def __post_init__(self) -> None:
        # The one with further contexts goes first, and folds them into one row for the others.
        self.decoders = sorted(self.decoders, key=gives_contexts, reverse=True)
        looping = [decoder for decoder in self.decoders if decoder.loop_block]
        for clash in (looping, list(filter(gives_contexts, self.decoders))):
            if len(clash) > 1:
                names = " and ".join(type(decoder).__name__ for decoder in clash)
                raise InputError(f"The decoders {names} cannot be combined. Drop one.")
        self.looping = looping[0] if looping else Decoder()

    def choose(self, logits: torch.Tensor, groups: Groups) -> list[int]:
        """Each sample's next token. `logits` has a row for each context of each group."""
        for decoder in self.decoders:
            shape = (len(groups), logits.shape[-1])
            logits = decoder.steer(logits.reshape(len(groups), -1, shape[1]).float(), groups)
            if getattr(logits, "shape", None) != shape:
                raise InputError(f"{type(decoder).__name__}.steer must return [rows, vocabulary].")
        rows_of: dict[Sampler, list[int]] = {}
        for row, group in enumerate(groups if self.decoders else ()):
            sampler = self.sampler
            for decoder in self.decoders:
                sampler = decoder.sampler(group[0], sampler)
            rows_of.setdefault(sampler, []).append(row)
        if len(rows_of) < 2:
            return self._draw(next(iter(rows_of), self.sampler), logits, groups)
        chosen: dict[Sample, int] = {}
        for sampler, rows in rows_of.items():
            part = [groups[row] for row in rows]
            samples = (sample for group in part for sample in group)
            chosen.update(zip(samples, self._draw(sampler, logits[rows], part), strict=True))
        return [chosen[sample] for group in groups for sample in group]

    def revise(self, sample: Sample) -> bool:
        revised = any(decoder.revise(sample) for decoder in self.decoders)
        if revised:
            sample.processor = None  # its state belongs to the draft
        return revised

    def _draw(self, sampler: Sampler, logits: torch.Tensor, groups: Groups) -> list[int]:
        samples = [sample for group in groups for sample in group]
        rows = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        if self.repetition_penalty not in (None, 1):
            logits = self._penalise(logits, groups)
        if self.processor:
            logits = torch.cat(
                [self._process(s, logits[row]) for s, row in zip(samples, rows, strict=True)]
            )
            rows = np.arange(len(samples))
        keys = derive(
            np.array([sample.key for sample in samples], dtype=np.uint64),
            np.array([sample.spent for sample in samples], dtype=np.uint64),
        )
        return sampler.draw(logits, rows, keys)

    def _penalise(self, logits: torch.Tensor, groups: Groups) -> torch.Tensor:
        texts = [(*group[0].contexts[0], *group[0].tokens) for group in groups]
        width = max(map(len, texts))  # a token is penalised once, however often it stands
        ids = np.array([text + text[:1] * (width - len(text)) for text in texts])
        penalty: Processor = RepetitionPenaltyLogitsProcessor(float(self.repetition_penalty or 1))
        return penalty(upload(ids, logits.device), logits.float())

    def _process(self, sample: Sample, logits: torch.Tensor) -> torch.Tensor:
        assert self.processor
        if sample.processor is None:
            sample.processor = self.processor()
        ids = upload(np.array([[*sample.contexts[0], *sample.tokens]]), logits.device)
        return sample.processor(ids, logits[None].to(torch.float32, copy=True))
