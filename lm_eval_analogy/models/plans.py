"""The two stages of a `planned` task: a list of domains, and then an analogy in each."""

from collections.abc import Sequence
from dataclasses import replace

from lm_eval_analogy.filters.clean import answer_of, refuses
from lm_eval_analogy.filters.lists import domains_in
from lm_eval_analogy.models.draws import Draw, Family
from lm_eval_analogy.records import Reply

TOKENS_PER_DOMAIN = 30


def asks_for_plan(family: Family) -> bool:
    return bool(family[0].brief and family[0].brief.follow_up)


class Plan:
    def __init__(self, family: Family, reply: Reply) -> None:
        self._brief, self._k, self._reply = family[0].brief, len(family), reply
        self._domains = domains_in(reply)[: self._k]

    def draws(self) -> list[Draw]:
        brief = self._brief
        assert brief and brief.follow_up  # noqa: PT018
        texts = map(brief.follow_up, self._domains)
        return [
            Draw(brief.wrap(text), i, replace(brief, message=text, follow_up=None))
            for i, text in enumerate(texts)
        ]

    def complete(self, answers: Sequence[Reply]) -> list[Reply]:
        """K replies, empty where the plan ran short. The first carries the plan and its cost."""
        replies = [
            reply.noting(domain=domain)
            for reply, domain in zip(answers, self._domains, strict=True)
        ]
        missing = Reply.of("", tokens=0, truncated=False)
        if self._reply.refused or refuses(answer_of(self._reply)):
            missing.refused = True
        replies += [missing] * (self._k - len(replies))
        first, plan = replies[0].noting(plan=str(self._reply)), self._reply
        first.tokens = None if plan.tokens is None else plan.tokens + (first.tokens or 0)
        return [first, *replies[1:]]
