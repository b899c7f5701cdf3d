"""Passes that pack the tokens of all rows into one sequence, on a cache that they share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from transformers import PreTrainedModel

from lm_eval_analogy.decoding.attention import Step
from lm_eval_analogy.decoding.cache import Cache, Path
from lm_eval_analogy.decoding.devices import input_device
from lm_eval_analogy.decoding.graphs import Graphs
from lm_eval_analogy.decoding.passes import Branch, Passes
from lm_eval_analogy.decoding.prefixes import Prefixes
from lm_eval_analogy.decoding.runner import forward
from lm_eval_analogy.decoding.sample import Sample, Tokens
from lm_eval_analogy.decoding.sizing import fitting_rows, sizes_for
from lm_eval_analogy.decoding.tiles import cut

_LEAST_GROWTH = 8
_PEAK_SHARE = 0.75
"""Answers end at different times, so together they never take all of their length."""


@dataclass
class _Pass:
    ids: list[int] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)


class Packed(Passes):
    """A row's place is its path. A text's last token is never prefilled: the first step feeds it,
    and so gets the first logits the same way as all the later ones.

    The model must be running the packed attention. The cache is kept to `capacity` tokens.
    """

    rewinds = True

    def __init__(self, model: PreTrainedModel, capacity: int, graphs: bool = False) -> None:
        self._model, self._capacity = model, capacity
        self._device, self._sizes = input_device(model), sizes_for(model)
        self.rows, self.overlap_rows = fitting_rows(model), self._sizes.overlap_rows
        self.cache = Cache(min(capacity, self._sizes.first_slots), capacity)
        self._graphs = Graphs(model, self.cache) if graphs else None
        self._unfilled: list[tuple[Tokens, Path]] = []

    def open(self, live: Sequence[Branch], ended: Sequence[Branch], expected: float) -> bool:
        rows = {
            id(context): (context, path)
            for branch in (*ended, *live)
            for context, path in zip(branch.samples[0].contexts, branch.places, strict=True)
        }
        known = {context[:-1]: path[: len(context) - 1] for context, path in rows.values()}
        self._prefixes, self._expected = Prefixes(known), expected
        self.cache.keep([*_paths(live), *known.values()])
        self._promised = sum(self._growth(branch.samples) for branch in live)
        return True

    def _growth(self, samples: list[Sample]) -> float:
        first = samples[0]
        left = _PEAK_SHARE * min(self._expected, first.stop.max_tokens) - len(first.tokens)
        return max(left, _LEAST_GROWTH) * len(samples) * len(first.contexts)

    def place(self, samples: list[Sample], alone: bool) -> list[Path] | None:
        first = samples[0]
        texts = [(*context, *first.tokens)[:-1] for context in first.contexts]
        new = sum(len(text) - len(self._prefixes.longest(text)) for text in texts)
        self._promised += self._growth(samples)
        if not alone and self.cache.used + self._promised + new > self._capacity:
            return None
        paths = []
        for context, text in zip(first.contexts, texts, strict=True):
            known = self._prefixes.longest(text)
            path = np.full(len(context) + max(s.stop.max_tokens for s in samples), -1, np.int32)
            path[: len(text)] = np.concatenate([known, self.cache.take(len(text) - len(known))])
            self._prefixes.add(text, path[: len(text)])
            self._unfilled.append((text[len(known) :], path[: len(text)]))
            paths.append(path)
        return paths

    def fits(self, live: Sequence[Branch]) -> bool:
        self.cache.keep(paths := _paths(live))
        return self.cache.used + len(paths) <= self._capacity

    def prepare(self, batch: Sequence[Branch]) -> Callable[[], torch.Tensor]:
        rows = sum(len(branch.places) for branch in batch)
        passes = list(self._prefills(rows))
        last, slots = passes[-1], iter(self.cache.take(rows).tolist())
        for branch in batch:
            answer = branch.samples[0].tokens
            for context, path in zip(branch.samples[0].contexts, branch.places, strict=True):
                length = len(context) + len(answer)
                path[length - 1] = next(slots)
                last.paths.append(path[:length])
                last.ids.append(answer[-1] if answer else context[-1])
        last.counts += [1] * rows
        graphs = self._graphs if len(passes) == 1 else None
        if graphs and (replay := graphs.prepare(last.ids, last.paths, last.counts, rows)):
            return replay
        cuts = [cut(p.ids, p.paths, p.counts, self._sizes.fetch_cost) for p in passes]

        def work() -> torch.Tensor:
            for tiles in cuts:
                step = Step(self.cache, tiles, self._device, self._sizes.fetch_bytes)
                logits = forward(self._model, step, rows if tiles is cuts[-1] else 1)
            return logits

        return work

    def _prefills(self, rows: int) -> Iterator[_Pass]:
        """Even passes over the new texts, in an order that puts each token after those that it
        reads. The last leaves room for the rows."""
        unfilled, self._unfilled = self._unfilled, []
        total = rows + sum(len(tokens) for tokens, _ in unfilled)
        size = -(-total // -(-total // self._sizes.pass_tokens))
        part = _Pass()
        for tokens, path in unfilled:
            while tokens:
                now, tokens = tokens[: size - len(part.ids)], tokens[size - len(part.ids) :]
                part.ids += now
                part.paths.append(path[: len(path) - len(tokens)])
                part.counts.append(len(now))
                if len(part.ids) == size:
                    yield part
                    part = _Pass()
        if part.ids and len(part.ids) + rows > self._sizes.pass_tokens:
            yield part
            part = _Pass()
        yield part


def _paths(branches: Sequence[Branch]) -> list[Path]:
    """With the latest token's slot, which a batch that is running has been given."""
    return [
        path[: len(context) + len(branch.samples[0].tokens)]
        for branch in branches
        for context, path in zip(branch.samples[0].contexts, branch.places, strict=True)
    ]
