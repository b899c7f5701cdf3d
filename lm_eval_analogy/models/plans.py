"""The two stages of a `planned` task: a list of domains, and then an analogy in each."""

from collections.abc import Sequence
from dataclasses import replace

from lm_eval_analogy.records import Reply
from lm_eval_analogy.filters.lists import split_list
from lm_eval_analogy.models.draws import Draw

TOKENS_PER_DOMAIN = 30


def asks_for_plan(family: Sequence[Draw]) -> bool:
    return bool(family[0].brief and family[0].brief.follow_up)


class Plan:
    def __init__(self, family: Sequence[Draw], reply: Reply) -> None:
        self._brief, self._k, self._reply = family[0].brief, len(family), reply
        self._domains = split_list(reply)[: self._k]

    def draws(self) -> list[Draw]:
        brief = self._brief
        assert brief and brief.follow_up  # noqa: PT018
        texts = map(brief.follow_up, self._domains)
        return [
            Draw(brief.wrap(text), i, replace(brief, text=text)) for i, text in enumerate(texts)
        ]

    def complete(self, answers: Sequence[Reply]) -> list[Reply]:
        """K replies, empty where the plan ran short. The first carries the plan and its cost."""
        replies = [
            reply.noting(domain=domain)
            for reply, domain in zip(answers, self._domains, strict=True)
        ]
        replies += [Reply.of("", tokens=0, truncated=False)] * (self._k - len(replies))
        first, plan = replies[0].noting(plan=str(self._reply)), self._reply
        first.tokens = None if plan.tokens is None else plan.tokens + (first.tokens or 0)
        return [first, *replies[1:]]
