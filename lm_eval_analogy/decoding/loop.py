"""The decode loop: admit samples while there is room, prefill what is new, draw, retire."""

import math
from collections import deque
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass

import numpy as np
from transformers import PreTrainedModel

from lm_eval_analogy.decoding.attention import Indices, Step
from lm_eval_analogy.decoding.cache import PAGE, Block, Level, pages_for
from lm_eval_analogy.decoding.layer_loop import looped
from lm_eval_analogy.decoding.prefixes import LEVELS, Piece, Prefixes
from lm_eval_analogy.decoding.runner import forward
from lm_eval_analogy.decoding.sample import Sample, Tokens
from lm_eval_analogy.decoding.sizing import fitting_rows, prefill_tokens
from lm_eval_analogy.decoding.steering import Steering

_STRAGGLERS = 3
"""A prompt stays until its last sample ends, so more prompts are live than full groups would be."""


@dataclass(frozen=True)
class Stop:
    """When an answer is complete."""

    max_tokens: int
    end_tokens: frozenset[int] = frozenset()
    matches: Callable[[Sequence[int]], bool] | None = None


@dataclass(slots=True)
class _Row:
    """One context's place in the cache."""

    context: Tokens
    shared: list[Block | None]
    pages: list[Block]

    def fork(self, tokens: int) -> "_Row":
        pages = [page.fork() for page in self.pages[: pages_for(tokens)]]
        return _Row(self.context, self.shared, pages)


@dataclass(slots=True)
class _Branch:
    """Samples whose contexts and tokens are identical so far. They are computed once."""

    samples: list[Sample]
    rows: list[_Row]


class Loop:
    """Decodes samples that all have the same number of contexts. The model must be running the
    packed attention. `size`, the most samples in flight, is fitted to the memory unless given."""

    def __init__(
        self,
        model: PreTrainedModel,
        samples: Sequence[Sample],
        steering: Steering,
        stop: Stop,
        size: int | None = None,
        max_size: int | None = None,
    ) -> None:
        self._model, self._steering, self._stop = model, steering, stop
        self._queue = deque(samples)
        self._prefixes = Prefixes(samples)
        self._blocks: dict[Piece, Block] = {}
        self._branches: list[_Branch] = []

        lanes = len(samples[0].contexts)
        pages = pages_for(stop.max_tokens)
        sizes = self._prefixes.sizes()
        shares = [min(lanes, _STRAGGLERS * count / len(samples)) for count, _ in sizes]
        keys = pages * PAGE + sum(longest for _, longest in sizes)
        prompt_tokens = sum(share * span for share, (_, span) in zip(shares, sizes, strict=True))
        size = size or max(
            1, fitting_rows(model, pages * PAGE + prompt_tokens / lanes, keys) // lanes
        )
        self.size = min(size, max_size or size, len(samples))
        self._chunk = prefill_tokens(model, self.size, keys)
        self._pages = Level(self.size * lanes * pages, PAGE)
        self._levels = [
            Level(min(count, math.ceil(self.size * share) + lanes), longest)
            for share, (count, longest) in zip(shares, sizes, strict=True)
        ]

    def run(self) -> Generator[list[Sample], None, None]:
        """Yield the samples that each step completes."""
        with looped(self._model, self._steering.looping.loop_block) as selection:
            while self._queue or self._branches:
                selection.tokens = ()
                self._admit()
                if self._steering.looping.loop_block is not None:
                    selection.tokens = [
                        self._steering.looping.looped(branch.samples[0])
                        for branch in self._branches
                        for _ in branch.rows
                    ]
                if finished := self._advance(self._decode()):
                    yield finished

    def _admit(self) -> None:
        live = {block for branch in self._branches for row in branch.rows for block in row.shared}
        kept = {piece: block for piece, block in self._blocks.items() if block in live}
        counts = [sum(level == i for level, _ in kept) for i in range(LEVELS)]
        new: dict[Piece, Block] = {}
        room = self.size - sum(len(branch.samples) for branch in self._branches)
        if room < self.size // 8:  # prefill is efficient only on several prompts
            room = 0
        admitted: dict[tuple[Tokens, ...], _Branch] = {}
        while self._queue and room:
            wanted = self._queue[0].contexts
            if wanted not in admitted:
                contexts = self._prefixes.pieces[wanted]
                starts = {p: s for c in contexts for p, s in c if p not in kept and p not in new}
                counts = [n + sum(level == i for level, _ in starts) for i, n in enumerate(counts)]
                if any(n > level.capacity for n, level in zip(counts, self._levels, strict=True)):
                    break
                for piece, start in starts.items():
                    if piece in self._blocks:  # its last reader ended in the step before
                        kept[piece] = self._blocks[piece]
                    else:
                        new[piece] = Block(start, len(piece[1]) - start)
                rows = []
                for context, pieces in zip(wanted, contexts, strict=True):
                    blocks = {piece[0]: kept.get(piece) or new[piece] for piece, _ in pieces}
                    rows.append(_Row(context, [blocks.get(i) for i in range(LEVELS)], []))
                admitted[wanted] = _Branch([], rows)
            admitted[wanted].samples.append(self._queue.popleft())
            room -= 1

        self._blocks = kept | new
        for i, level in enumerate(self._levels):
            # New blocks go after the old ones, so that prefill reads one short slice.
            for blocks_now in (kept, self._blocks):
                level.arrange(block for piece, block in blocks_now.items() if piece[0] == i)
        self._branches += admitted.values()
        self._prefill([row for b in admitted.values() for row in b.rows], set(new.values()))

    def _prefill(self, rows: list[_Row], empty: set[Block]) -> None:
        """Fill the empty blocks, in an order that puts each token after those that it reads."""
        tokens: list[int] = []
        positions: list[int] = []
        owners: list[_Row] = []
        for row in rows:
            for block in row.shared:
                if block is not None and block in empty:
                    empty.remove(block)
                    tokens += row.context[block.start : block.start + block.length]
                    positions += range(block.start, block.start + block.length)
                    owners += [row] * block.length
        passes = -(-len(tokens) // self._chunk)
        for i in range(passes):
            part = slice(i * len(tokens) // passes, (i + 1) * len(tokens) // passes)
            at = np.array(positions[part])
            tables = [
                (level, np.where((table >= 0) & (level.starts[table] <= at[:, None]), table, -1))
                for level, table in self._shared_tables(owners[part])
            ]
            forward(self._model, tokens[part], Step(at, tables), keep=1)

    def _shared_tables(self, rows: Sequence[_Row]) -> list[tuple[Level, Indices]]:
        table = np.array([[block.index if block else -1 for block in row.shared] for row in rows])
        return [(level, table[:, [i]]) for i, level in enumerate(self._levels) if level.capacity]

    def _decode(self) -> list[int]:
        """Feed each row its latest token, and choose each sample's next."""
        rows, tokens, positions = [], [], []
        for branch in self._branches:
            answer = branch.samples[0].tokens
            for row in branch.rows:
                position = len(row.context) - 1 + len(answer)
                if len(answer) == len(row.pages) * PAGE:
                    row.pages.append(Block(position, PAGE))
                rows.append(row)
                tokens.append(answer[-1] if answer else row.context[-1])
                positions.append(position)
        self._pages.arrange(page for row in rows for page in row.pages)
        counts = np.array([len(row.pages) for row in rows])
        table = np.full((len(rows), counts.max()), -1)
        table[np.arange(counts.max()) < counts[:, None]] = [
            page.index for row in rows for page in row.pages
        ]
        step = Step(np.array(positions), [*self._shared_tables(rows), (self._pages, table)])
        logits = forward(self._model, tokens, step)
        return self._steering.choose(logits, [branch.samples for branch in self._branches])

    def _advance(self, tokens: list[int]) -> list[Sample]:
        """Give each sample its token, split the branches that diverged, and retire what ended."""
        chosen = iter(tokens)
        finished, branches = [], []
        for branch in self._branches:
            heirs: dict[int, list[Sample]] = {}
            rolled_back = []
            for sample in branch.samples:
                token = next(chosen)
                if not self._append(sample, token):
                    heirs.setdefault(token, []).append(sample)
                elif self._steering.revise(sample):
                    rolled_back.append([sample])
                else:
                    finished.append(sample)
            for i, samples in enumerate([*heirs.values(), *rolled_back]):
                rows = branch.rows
                if i or not heirs:
                    rows = [row.fork(len(samples[0].tokens)) for row in rows]
                branches.append(_Branch(samples, rows))
        self._branches = branches
        return finished

    def _append(self, sample: Sample, token: int) -> bool:
        """Add the token, and say whether the answer is complete."""
        stop = self._stop
        sample.spent += 1
        sample.truncated = False
        if token in stop.end_tokens:
            return True
        sample.tokens.append(token)
        if stop.matches and stop.matches(sample.tokens):
            return True
        sample.truncated = len(sample.tokens) >= stop.max_tokens
        return sample.truncated
