"""What answers the judge's questions. Each question is asked once, and its reply is stored."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tqdm import tqdm

from lm_eval_analogy.storage.store import Store, digest

Messages = list[dict[str, str]]
Deliver = Callable[[Mapping[str, str]], None]
"""Takes replies by key, as they arrive."""


class Oracle(ABC):
    name: str
    """The judge, as the run's signature gives it."""
    identity: Any
    """All that shapes a reply beside the question."""

    def __init__(self) -> None:
        self._store = Store()

    def ask(self, questions: Sequence[Messages], max_tokens: int, label: str) -> list[str | None]:
        """Each question's reply, or None if it was not answered."""
        keys = [digest("judge", self.identity, messages, max_tokens) for messages in questions]
        replies = {key: record["text"] for key, record in self._store.get(keys).items()}
        new = {key: q for key, q in zip(keys, questions, strict=True) if key not in replies}
        if new:
            with tqdm(total=len(new), desc=f"Judging {label}") as progress:

                def deliver(batch: Mapping[str, str]) -> None:
                    self._store.put({key: {"text": str(text)} for key, text in batch.items()})
                    replies.update(batch)
                    progress.update(len(batch))

                self._answer(new, max_tokens, deliver)
        return [replies.get(key) for key in keys]

    @abstractmethod
    def _answer(self, questions: dict[str, Messages], max_tokens: int, deliver: Deliver) -> None:
        """Answer at temperature 0. `max_tokens` is the room for the verdict alone."""

    def close(self) -> None:  # noqa: B027
        """Free whatever answering took."""
