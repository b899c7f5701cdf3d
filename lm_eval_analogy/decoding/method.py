"""Plain sampling, and the places where a steering method can depart from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from lm_eval_analogy.decoding.randomness import derive
from lm_eval_analogy.decoding.sample import Processor, Sample
from lm_eval_analogy.decoding.sampling import Sampler

Groups = Sequence[Sequence[Sample]]
"""Samples, grouped by identical contexts and tokens. The model runs once for each group."""


@dataclass
class Method:
    sampler: Sampler
    processors: Callable[[], list[Processor]] | None = None
    """Makes a sample's own logits processors, so that they may keep state."""
    loop_block: int | None = None
    """The block, counted from 1, that runs twice."""

    def looped(self, sample: Sample) -> bool:
        """Whether the sample's next token comes from the looped model. This may vary only when
        the last block is looped, since no later block's cache depends on that one."""
        return True

    def choose(self, logits: torch.Tensor, groups: Groups) -> list[int]:
        """Each sample's next token. `logits` has a row for each context of each group."""
        return self._draw(self.sampler, logits, groups)

    def revise(self, sample: Sample) -> bool:
        """Called on a complete answer. To go on, cut `sample.tokens` back and return True."""
        return False

    def _draw(self, sampler: Sampler, logits: torch.Tensor, groups: Groups) -> list[int]:
        samples = [sample for group in groups for sample in group]
        rows = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        if self.processors:
            logits = torch.cat(
                [self._process(s, logits[row]) for s, row in zip(samples, rows, strict=True)]
            )
            rows = np.arange(len(samples))
        keys = derive(
            np.array([sample.key for sample in samples], dtype=np.uint64),
            np.array([sample.spent for sample in samples], dtype=np.uint64),
        )
        return sampler.draw(logits, rows, keys).tolist()

    def _process(self, sample: Sample, logits: torch.Tensor) -> torch.Tensor:
        assert self.processors
        sample.processors = sample.processors or self.processors()
        ids = torch.tensor([[*sample.contexts[0], *sample.tokens]], device=logits.device)
        scores = logits[None].to(torch.float32, copy=True)
        for processor in sample.processors:
            scores = processor(ids, scores)
        return scores
