"""What answers a prompted judge's questions."""

from abc import ABC, abstractmethod
from typing import Any

from lm_eval_analogy.records import Deliver, Messages


class Oracle(ABC):
    name: str
    """The judge, as the run's signature gives it."""
    identity: Any
    """All that shapes a reply beside the question."""
    context: int | None = None
    """The most tokens that it reads and writes, where that is known."""

    @abstractmethod
    def answer(
        self,
        questions: dict[str, Messages],
        max_tokens: int,
        schema: dict[str, Any],
        deliver: Deliver[str, str],
    ) -> None:
        """Answer at temperature 0. `max_tokens` is the room for the verdict alone, and `schema`
        its form, for an oracle that can be held to one."""

    def close(self) -> None:  # noqa: B027
        """Free whatever answering took."""
