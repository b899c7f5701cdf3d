"""Giving decoders their say before an answer is made, in rounds if they want the earlier ones."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lm_eval_analogy.decoding.decoder import Decoder, Turn
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.filters.clean import clean
from lm_eval_analogy.models.draws import Draw, Family
from lm_eval_analogy.records import Embed, Reply


class _Embeddings:
    """Embeds the texts that are waiting in one batch, when any of them is first asked for."""

    def __init__(self, embed: Embed) -> None:
        self._embed, self.waiting = embed, list[str]()
        self._known: dict[str, NDArray[np.float32]] = {}

    def __call__(self, texts: Sequence[str]) -> NDArray[np.float32]:
        if not self._known.keys() >= set(texts):
            new = [text for text in (*self.waiting, *texts) if text not in self._known]
            self._known.update(zip(new, self._embed(new), strict=True))
            self.waiting.clear()
        return np.array([self._known[text] for text in texts])


def steered(draw: Draw, decoders: Sequence[Decoder], turn: Turn) -> Draw:
    assert draw.brief
    messages = [message for decoder in decoders for message in _contexts(decoder, turn)]
    return replace(draw, contexts=tuple(map(draw.brief.wrap, messages)))


def _contexts(decoder: Decoder, turn: Turn) -> Sequence[str]:
    messages = decoder.contexts(turn)
    if isinstance(messages, str):
        raise InputError(f"{type(decoder).__name__}.contexts must return a list of messages.")
    return messages


def answer_in_turns(
    families: Sequence[Family],
    decoders: Sequence[Decoder],
    answer: Callable[[Sequence[Draw]], list[Reply]],
) -> list[list[Reply]]:
    """Round i makes every family's i-th answer in one batch. One round does for all the answers
    if no decoder wants the earlier ones."""
    places = [(n, draw) for n, family in enumerate(families) for draw in family]
    briefs = {draw: draw.brief for _, draw in places if draw.brief}
    if len(briefs) < len(places):
        raise InputError("A decoder with further contexts works with the analogy tasks alone.")
    rounds: dict[int, list[tuple[int, Draw]]] = {}
    in_turns = any(decoder.in_turns for decoder in decoders)
    for n, draw in places:
        rounds.setdefault(draw.index if in_turns else 0, []).append((n, draw))

    replies: list[list[Reply]] = [[] for _ in families]
    earlier: list[dict[int, str]] = [{} for _ in families]
    embed = _Embeddings(lambda texts: briefs[places[0][1]].embed(texts))
    for members in rounds.values():
        turns = [
            Turn(briefs[d].source, briefs[d].message, dict(earlier[n]), embed) for n, d in members
        ]
        draws = [steered(d, decoders, turn) for (_, d), turn in zip(members, turns, strict=True)]
        for (n, draw), turn, reply in zip(members, turns, answer(draws), strict=True):
            replies[n].append(reply.noting(**turn.notes) if turn.notes else reply)
            if in_turns and (text := clean(reply, turn.source)):
                earlier[n][draw.index] = text
                embed.waiting.append(text)
    return replies
