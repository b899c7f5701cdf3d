"""The two stages of a task that plans: a first reply, and then an analogy in each domain."""

from collections.abc import Sequence
from dataclasses import replace

from lm_eval_analogy.filters.clean import answer_of, clean, refuses
from lm_eval_analogy.filters.lists import domains_in
from lm_eval_analogy.models.draws import Draw, Family
from lm_eval_analogy.records import Reply
from lm_eval_analogy.settings import ANSWER_TOKENS

_TOKENS_PER_DOMAIN = 30


def asks_for_plan(family: Family) -> bool:
    return bool(family[0].brief and family[0].brief.follow_up)


def plan_tokens(family: Family) -> int:
    brief = family[0].brief
    return ANSWER_TOKENS if brief and brief.domains else _TOKENS_PER_DOMAIN * len(family)


class Plan:
    """The first reply lists the domains, or where those are fixed, says what all are to share."""

    def __init__(self, family: Family, reply: Reply) -> None:
        assert family[0].brief
        self._brief, self._k, self._reply = family[0].brief, len(family), reply
        cue = self._brief.message.rpartition("\n")[2]  # which a model may repeat
        self._text = " ".join(clean(reply, "").removeprefix(cue).split())
        fixed = self._brief.domains
        self._domains = (fixed if self._text else ()) if fixed else domains_in(reply)[: self._k]

    def draws(self) -> list[Draw]:
        brief = self._brief
        assert brief.follow_up
        texts = [brief.follow_up(domain, self._text) for domain in self._domains]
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
