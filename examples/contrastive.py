"""A decoder of your own: --gen_kwargs decoder=contrastive.Contrastive,decoder.strength=0.5

Contrastive decoding (Li et al. 2023), with the same model under another prompt as the amateur.
"""

import math
from dataclasses import dataclass

from lm_eval_analogy import Decoder


@dataclass
class Contrastive(Decoder):
    """Prefers what an analogy would say to what a mere rewording would."""

    strength: float = 0.5
    plausible: float = 0.1
    """Tokens with less than this share of the likeliest one's probability are never drawn."""

    def contexts(self, turn):
        return [f"Reword the sentence below.\nSentence: {turn.source}\nAnswer:"]

    def steer(self, logits, groups):
        expert, amateur = logits.unbind(1)
        floor = expert.amax(-1, keepdim=True) + math.log(self.plausible)
        return expert.lerp(amateur, -self.strength).masked_fill_(expert < floor, -math.inf)
