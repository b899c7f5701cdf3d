"""Keeping many families' scripts going: what each waits for, and what is still to be made."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NoReturn

from tqdm import tqdm

from lm_eval_analogy.models.draws import Draw, Job
from lm_eval_analogy.records import Reply
from lm_eval_analogy.storage.hashing import digest
from lm_eval_analogy.storage.store import Store

Script = Generator[tuple[Sequence[Draw], Job], list[Reply], list[Reply]]
"""Yields the draws that it needs next, is sent their replies, and returns the family's. By asking
for none, it lets the other scripts catch up."""


def reply_keys(draws: Sequence[Draw], shared: str) -> dict[Draw, str]:
    return {d: digest("generation", shared, d.prompt, d.contexts, d.index) for d in draws}


@dataclass(eq=False)
class _Place:
    number: int
    script: Script
    asked: list[str] | None = None
    missing: set[str] = field(default_factory=set)


class Desk:
    """Draws that are equal are made once. `stored` finds replies that need not be made at all."""

    def __init__(
        self,
        scripts: Sequence[Script],
        stored: Callable[[Mapping[Draw, str], Job], dict[str, Reply]],
        store: Store,
        progress: tqdm[NoReturn],
    ) -> None:
        self.open: dict[Job, list[Draw]] = {}
        """The draws that nobody has begun. Whoever begins some takes them out."""
        self.results: list[list[Reply]] = [[] for _ in scripts]
        self.reused = 0
        self._stored, self._store, self._progress = stored, store, progress
        self._job_key = cache(Job.key)
        self._keys: dict[Draw, str] = {}
        self._replies: dict[str, Reply] = {}
        self._waiting: dict[str, list[_Place]] = {}
        self._advance([_Place(number, script) for number, script in enumerate(scripts)])

    def used(self) -> list[str]:
        """The keys of all its replies, stored or new."""
        return list(self._replies)

    def deliver(self, batch: Mapping[Draw, Reply]) -> None:
        replies = {self._keys.pop(draw): reply for draw, reply in batch.items()}
        self._store.put({key: reply.as_json() for key, reply in replies.items()}, unfinished=True)
        self._replies |= replies
        self._progress.update(len(replies))
        served = []
        for key in replies:
            for place in self._waiting.pop(key):
                place.missing.remove(key)
                served += [] if place.missing else [place]
        self._advance(served)

    def _advance(self, places: list[_Place]) -> None:
        while places:
            asks: dict[Job, dict[_Place, Sequence[Draw]]] = {}
            for place in places:
                try:
                    if place.asked is None:
                        draws, job = next(place.script)
                    else:
                        draws, job = place.script.send([self._replies[k] for k in place.asked])
                    asks.setdefault(job, {})[place] = draws
                except StopIteration as end:
                    self.results[place.number] = end.value
            for job, of_job in asks.items():
                self._ask(of_job, job)
            places = [place for of_job in asks.values() for place in of_job if not place.missing]

    def _ask(self, asks: Mapping[_Place, Sequence[Draw]], job: Job) -> None:
        keys = reply_keys([draw for draws in asks.values() for draw in draws], self._job_key(job))
        stored = self._stored(keys, job) if keys else {}
        self.reused += len(stored.keys() - self._replies.keys())
        self._replies |= stored
        new = []
        for place, draws in asks.items():
            place.asked = [keys[draw] for draw in draws]
            for draw, key in zip(draws, place.asked, strict=True):
                if key in self._replies or key in place.missing:
                    continue
                if key not in self._waiting:
                    self._keys[draw] = key
                    new.append(draw)
                self._waiting.setdefault(key, []).append(place)
                place.missing.add(key)
        self._progress.update(len(keys) - len(new))
        if new:
            self.open.setdefault(job, []).extend(new)
