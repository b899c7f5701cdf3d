"""What the decode loop asks of a way to run the model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from lm_eval_analogy.decoding.cache import Path
from lm_eval_analogy.decoding.sample import Sample


@dataclass(eq=False, slots=True)
class Branch:
    """Samples whose contexts and tokens are identical so far. They are computed once, in a row for
    each context."""

    samples: list[Sample]
    places: list[Path]
    """Where each row lies in the cache."""


class Passes(ABC):
    rows: int
    """The most rows that should be in flight."""
    overlap_rows: int
    """From this many rows on, a batch may be prepared while another runs."""
    rewinds: bool
    """Whether a row can go on after its answer was cut back."""

    @abstractmethod
    def open(self, live: Sequence[Branch], ended: Sequence[Branch], expected: float) -> bool:
        """Whether branches may join now. Answers are expected to have that many tokens."""

    @abstractmethod
    def place(self, samples: list[Sample], alone: bool) -> list[Path] | None:
        """The places of a new branch, if there is room. One that would be `alone` always fits."""

    def fits(self, live: Sequence[Branch]) -> bool:
        """Whether each of these branches can take one more token."""
        return True

    @abstractmethod
    def prepare(self, batch: Sequence[Branch]) -> Callable[[], torch.Tensor]:
        """The work that feeds each row its latest token, and gives the logits [rows, vocabulary]."""
