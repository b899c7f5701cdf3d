"""The decode loop: admit samples while there is room, run a pass, draw, retire."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import torch

from lm_eval_analogy.decoding.layer_loop import Selection
from lm_eval_analogy.decoding.passes import Branch, Passes
from lm_eval_analogy.decoding.sample import Sample
from lm_eval_analogy.decoding.steering import Steering

OnFinished = Callable[[list[Sample]], Sequence[Sample] | None]
"""Gets the samples that a step completes, and may return further ones. Those start next."""


@dataclass
class _Batch:
    branches: list[Branch]
    work: Callable[[], torch.Tensor]


def _lanes(branch: Branch) -> int:
    return len(branch.places)


def _twins(samples: Iterable[Sample]) -> list[list[Sample]]:
    """Samples with equal contexts, in an order that keeps those with a common start together."""
    ordered = sorted(samples, key=lambda sample: sample.contexts)
    return [list(group) for _, group in groupby(ordered, lambda sample: sample.contexts)]


class Loop:
    """`size`, the most samples in flight, follows the rows of `passes` unless it is given."""

    def __init__(
        self,
        passes: Passes,
        steering: Steering,
        on_finished: OnFinished,
        size: int | None = None,
        max_size: int | None = None,
    ) -> None:
        self._passes, self._steering, self._on_finished = passes, steering, on_finished
        self._size = min(filter(None, (size, max_size)), default=passes.rows)
        self._rows = None if size else passes.rows
        self._queue: deque[list[Sample]] = deque()
        self._ready: list[Branch] = []
        self._busy: list[Branch] = []
        self._ended: list[Branch] = []
        self._drawn = self._finished = 0
        self.most_in_flight = 0

    def run(self, samples: Iterable[Sample], selection: Selection) -> None:
        """With many rows, two batches take turns: the host advances and prepares one while the
        device runs the other."""
        self._queue += _twins(samples)
        ahead, drawn = None, None
        while batch := ahead or self._schedule():
            if self._steering.looping.loop_block:
                looped = self._steering.looping.looped
                selection.rows = [looped(b.samples[0]) for b in batch.branches for _ in b.places]
            logits = batch.work()
            if drawn:
                self._advance(*drawn)
            ahead = self._schedule() if len(self._ready) >= self._passes.overlap_rows else None
            drawn = batch.branches, self._choose(logits, batch.branches)
            del logits
            if not ahead:
                self._advance(*drawn)
                drawn = None

    def _schedule(self) -> _Batch | None:
        self._admit()
        self._ended.clear()
        ready = self._ready
        while not self._passes.fits(self._busy + ready) and len(ready) > (not self._busy):
            self._queue.appendleft(ready.pop().samples)  # it is prefilled again when there is room
        halved = not self._busy and len(ready) >= 2 * self._passes.overlap_rows
        count = len(ready) // 2 if halved else len(ready)
        batch, self._ready = sorted(ready[:count], key=_lanes), ready[count:]
        self._busy += batch
        return _Batch(batch, self._passes.prepare(batch)) if batch else None

    def _admit(self) -> None:
        live = self._busy + self._ready
        samples = sum(len(branch.samples) for branch in live)
        rows = sum(len(branch.samples) * _lanes(branch) for branch in live)
        opened = False
        while self._queue:
            twins, lanes = self._queue[0], len(self._queue[0][0].contexts)
            most, room = self._size, self._size - samples
            if self._rows:
                most, room = min(most, self._rows // lanes), min(room, (self._rows - rows) // lanes)
            # Twins that start together share rows, so they wait for each other if they all fit.
            count = min(len(twins), max(room, not samples))
            if not count or (samples and count < len(twins) <= most):
                break
            if not opened:
                expected = (self._drawn + twins[0].stop.max_tokens / 2) / (self._finished + 1)
                opened = self._passes.open(live, self._ended, expected)
            if not opened or not (places := self._passes.place(twins[:count], not samples)):
                break
            self._ready.append(Branch(twins[:count], places))
            samples, rows = samples + count, rows + count * lanes
            del twins[:count]
            if not twins:
                self._queue.popleft()
        self.most_in_flight = max(self.most_in_flight, samples)

    def _choose(self, logits: torch.Tensor, branches: list[Branch]) -> list[int]:
        """A decoder sees the samples with one number of contexts at a time."""
        tokens: list[int] = []
        for lanes, run in groupby(branches, _lanes):
            groups = [branch.samples for branch in run]
            tokens += self._steering.choose(logits[: lanes * len(groups)], groups)
            logits = logits[lanes * len(groups) :]
        return tokens

    def _advance(self, branches: list[Branch], tokens: list[int]) -> None:
        """Give each sample its token, split the branches that diverged, and retire what ended."""
        del self._busy[: len(branches)]
        chosen, finished = iter(tokens), []
        for branch in branches:
            heirs: dict[object, list[Sample]] = {}
            for sample, token in zip(branch.samples, chosen, strict=False):
                if not sample.append(token):
                    heirs.setdefault(token, []).append(sample)
                elif not self._steering.revise(sample):
                    finished.append(sample)
                elif self._passes.rewinds:
                    heirs[sample] = [sample]
                else:
                    self._queue.appendleft([sample])
            for i, samples in enumerate(heirs.values()):
                places = [place.copy() for place in branch.places] if i else branch.places
                self._ready.append(Branch(samples, places))
            if not heirs:
                self._ended.append(branch)
        self._drawn += len(tokens)
        self._finished += len(finished)
        if finished:
            self._queue.extendleft(reversed(_twins(self._on_finished(finished) or ())))
