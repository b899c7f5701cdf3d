"""What every judge does, and how its answers are kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from tqdm import tqdm

from lm_eval_analogy.records import Deliver, Verdicts
from lm_eval_analogy.storage.store import Store

Pair = tuple[str, str]
"""A source and a candidate analogy."""
Question = TypeVar("Question")


class Judge(ABC):
    signature: dict[str, Any]
    """The fields of `Scoring` that name it."""

    @abstractmethod
    def check(self, k: int, analogies: int) -> None:
        """Before any generation: refuse what it could not judge, in sets of `k`."""

    @abstractmethod
    def scores(self, pairs: Sequence[Pair]) -> Sequence[float | None]:
        """From 1 to 5. None is an unusable answer."""

    @abstractmethod
    def clusters(self, sets: Sequence[Sequence[str]], k: int) -> list[list[list[int]] | None]:
        """A partition of each set of at most `k` texts, by domain."""

    @abstractmethod
    def verdicts(
        self, sources: Sequence[str], analogies: Sequence[Sequence[str]]
    ) -> list[Verdicts]:
        """All three verdicts on each source's K analogies. Empty ones are not asked about."""

    @abstractmethod
    def close(self) -> None:
        """Free its memory. It loads again when it is next asked."""


@dataclass
class Ledger:
    """Sees that each question is asked once. A quiet one shows no progress and keeps no file."""

    quiet: bool = False

    def answers(
        self,
        questions: Mapping[str, Question],
        ask: Callable[[dict[str, Question], Deliver[str, dict[str, Any]]], None],
        label: str,
        keeps: Callable[[dict[str, Any]], bool] = bool,
    ) -> dict[str, dict[str, Any]]:
        """The stored answers by key, and those that `ask` delivers for the other questions. An
        answer that `keeps` turns down is neither stored nor returned."""
        store = None if self.quiet else Store()
        stored = store.get(questions) if store else {}
        found = {key: answer for key, answer in stored.items() if keeps(answer)}
        if new := {key: question for key, question in questions.items() if key not in found}:
            with tqdm(total=len(new), desc=f"Judging {label}", disable=self.quiet) as progress:

                def deliver(batch: Mapping[str, dict[str, Any]]) -> None:
                    kept = {key: answer for key, answer in batch.items() if keeps(answer)}
                    if store and kept:
                        store.put(kept)
                    found.update(kept)
                    progress.update(len(batch))

                ask(new, deliver)
        return found
