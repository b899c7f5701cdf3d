"""G2 (Ruan et al. 2025): two guide contexts push an answer away from the earlier ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from lm_eval_analogy.decoding.decoder import Decoder, Groups, Turn
from lm_eval_analogy.decoding.sampling import entropy

MIN_ENTROPY = 0.1
MAX_LISTED = 3
_ASKS = (
    "Give a new answer that is different from every earlier answer.",
    "Give an answer that is a copy of an earlier answer.",
)


@dataclass
class G2(Decoder):
    """A guided sample has three contexts: the prompt, the differ guide and the copy guide."""

    theta: float
    in_turns = True

    def contexts(self, turn: Turn) -> Sequence[str]:
        """The ask comes last, so that the two guides share all before it."""
        indices, answers = list(turn.earlier), list(turn.earlier.values())
        picked = pick_guides(turn.embed(answers)) if answers else []
        turn.notes["guided_by"] = [indices[i] for i in picked]
        if not picked:
            return ()
        opening = turn.message.removesuffix("Answer:").rstrip()
        listed = "".join(f"- {' '.join(answers[i].split())}\n" for i in picked)
        return [f"{opening}\nEarlier answers:\n{listed}{ask}\nAnswer:" for ask in _ASKS]

    def steer(self, logits: torch.Tensor, groups: Groups) -> torch.Tensor:
        if logits.shape[1] == 1:
            return logits[:, 0]
        plain, differ, copy = logits.unbind(1)
        strength = self.theta * (entropy(plain) >= MIN_ENTROPY)
        return (differ - copy).nan_to_num_(0.0, 0.0, 0.0).mul_(strength[:, None]).add_(plain)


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
