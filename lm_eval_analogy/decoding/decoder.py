"""The interface of a decoder: all the places where sampling can be steered."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import torch

from lm_eval_analogy.decoding.sample import Sample
from lm_eval_analogy.decoding.sampling import Sampler

if TYPE_CHECKING:
    from transformers import PreTrainedModel

Groups = Sequence[Sequence[Sample]]
"""For each row of a batch, the samples whose contexts and tokens are identical so far."""


@dataclass(frozen=True)
class Turn:
    """One answer that is about to be made."""

    source: str
    message: str
    """The user's message that asks for it."""
    earlier: dict[int, str]
    """The source's earlier analogies by their index, if the decoder works `in_turns`."""
    embed: Callable[[Sequence[str]], Any]
    """Texts to normalised embeddings, a row for each."""
    notes: dict[str, Any] = field(default_factory=dict)
    """What is put here is logged with the answer."""


class Decoder:
    """Override what you need. The constructor's keywords are the decoder's arguments."""

    in_turns: ClassVar[bool] = False
    """Make a source's answers one after another, so that each can see the earlier ones."""
    loop_block: int | None = None
    """A block, counted from 1, that runs twice."""

    def start(self, model: "PreTrainedModel", tokenizer: Any) -> None:
        """Called before any sampling. Raise `InputError` for a model that cannot be steered."""

    def contexts(self, turn: Turn) -> Sequence[str]:
        """Further user messages. Each gets the chat template, and is fed the same new tokens."""
        return ()

    def steer(self, logits: torch.Tensor, groups: Groups) -> torch.Tensor:
        """From [rows, contexts, vocabulary], the prompt's first, to the [rows, vocabulary] to draw
        from. Temperature and the truncation rules come afterwards."""
        return logits[:, 0]

    def sampler(self, sample: Sample, usual: Sampler) -> Sampler:
        """The rules under which this sample's next token is drawn."""
        return usual

    def looped(self, sample: Sample) -> bool:
        """Whether the sample's next token comes from the looped model. This may vary only when
        the last block is looped, since no later block's cache depends on that one."""
        return True

    def revise(self, sample: Sample) -> bool:
        """Called on a complete answer. To go on, cut `sample.tokens` back and return True."""
        return False

    def notes(self, sample: Sample) -> dict[str, Any]:
        """What to log with a finished answer."""
        return {}
