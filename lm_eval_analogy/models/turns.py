"""Giving decoders their say before an answer is made, in rounds if they want the earlier ones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lm_eval_analogy.decoding.decoder import Decoder, Turn
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.filters.clean import clean
from lm_eval_analogy.models.desk import Script
from lm_eval_analogy.models.draws import Draw, Family, Job
from lm_eval_analogy.records import Embed, Reply


class Embeddings:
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
    family: Family, job: Job, decoders: Sequence[Decoder], embed: Embeddings
) -> Script:
    """One answer after another, or all at once if no decoder wants the earlier ones."""
    in_turns = any(decoder.in_turns for decoder in decoders)
    replies: list[Reply] = []
    earlier: dict[int, str] = {}
    for draws in [[draw] for draw in family] if in_turns else [family]:
        turns = [
            Turn(d.brief.source, d.brief.message, dict(earlier), embed) for d in draws if d.brief
        ]
        answers = yield [steered(d, decoders, t) for d, t in zip(draws, turns, strict=True)], job
        for draw, turn, reply in zip(draws, turns, answers, strict=True):
            replies.append(reply.noting(**turn.notes) if turn.notes else reply)
            if in_turns and (text := clean(reply, turn.source)):
                earlier[draw.index] = text
                embed.waiting.append(text)
        yield (), job  # so that all the answers of this step are embedded together
    return replies
