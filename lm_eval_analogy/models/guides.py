"""G2's rounds: a source's answers are made in turn, and the earlier ones guide the next."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lm_eval_analogy.decoding.g2 import pick_guides
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.records import Brief, Reply
from lm_eval_analogy.filters.clean import clean
from lm_eval_analogy.models.draws import Draw

_ASKS = (
    "Give a new answer that is different from every earlier answer.",
    "Give an answer that is a copy of an earlier answer.",
)


def guide_prompts(brief: Brief, answers: Sequence[str]) -> tuple[str, ...]:
    """The differ guide and the copy guide. The ask comes last, so that they share all before it."""
    opening = brief.text.removesuffix("Answer:").rstrip()
    listed = "".join(f"- {' '.join(answer.split())}\n" for answer in answers)
    return tuple(
        brief.wrap(f"{opening}\nEarlier answers:\n{listed}{ask}\nAnswer:") for ask in _ASKS
    )


def answer_in_rounds(
    families: Sequence[Sequence[Draw]], answer: Callable[[Sequence[Draw]], list[Reply]]
) -> list[list[Reply]]:
    """Round i makes every family's i-th answer in one batch."""
    briefs = {n: family[0].brief for n, family in enumerate(families) if family}
    replies: list[list[Reply]] = [[] for _ in families]
    earlier: list[dict[int, str]] = [{} for _ in families]
    vectors: dict[str, NDArray[np.float32]] = {}
    for turn in range(max(map(len, families))):
        members = [n for n, family in enumerate(families) if turn < len(family)]
        brief = briefs[members[0]]
        if brief is None:
            raise InputError("g2_theta works with the analogy tasks alone.")
        new = [text for n in members for text in earlier[n].values() if text not in vectors]
        vectors.update(zip(new, brief.embed(new), strict=True))

        draws, listed = [], []
        for n in members:
            draw, indices = families[n][turn], list(earlier[n])
            if indices and draw.brief:
                indices = [
                    indices[i] for i in pick_guides([vectors[t] for t in earlier[n].values()])
                ]
                guides = guide_prompts(draw.brief, [earlier[n][i] for i in indices])
                draw = replace(draw, guides=guides)
            draws.append(draw)
            listed.append(indices)
        for n, indices, reply in zip(members, listed, answer(draws), strict=True):
            replies[n].append(reply.noting(guided_by=indices))
            if text := clean(reply):
                earlier[n][turn] = text
    return replies
