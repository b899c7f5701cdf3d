"""G2 (Ruan et al. 2025): two guide contexts push an answer away from the earlier ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from lm_eval_analogy.decoding.method import Groups, Method
from lm_eval_analogy.decoding.sampling import entropy

MIN_ENTROPY = 0.1
MAX_LISTED = 3


@dataclass
class G2(Method):
    """A guided sample has three contexts: the prompt, the differ guide and the copy guide."""

    theta: float = 0.0

    def choose(self, logits: torch.Tensor, groups: Groups) -> list[int]:
        if len(logits) > len(groups):
            plain, differ, copy = logits.view(len(groups), 3, -1).unbind(1)
            strength = self.theta * (entropy(plain) >= MIN_ENTROPY)
            push = (differ.float() - copy).nan_to_num_(0.0, 0.0, 0.0)
            logits = push.mul_(strength[:, None]).add_(plain)
        return super().choose(logits, groups)


def pick_guides(embeddings: Sequence[NDArray[np.float32]]) -> list[int]:
    """The earlier answers to list: the first, then each time the one whose nearest chosen answer
    is the least similar. Embeddings are normalised."""
    vectors = np.stack(embeddings)
    similarity = (vectors @ vectors.T).round(5)  # so that copies tie, however they were batched
    chosen = [0]
    while len(chosen) < min(MAX_LISTED, len(vectors)):
        nearest = similarity[chosen].max(axis=0)
        nearest[chosen] = np.inf
        chosen.append(int(nearest.argmin()))
    return chosen
