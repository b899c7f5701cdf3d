"""Finding out which fields a model takes. Servers word a refusal in many ways, so none is read."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from lm_eval_analogy.hosted.client import ChatClient
from lm_eval_analogy.hosted.questions import Completion, Question
from lm_eval_analogy.hosted.servers import THINKING_FIELDS, THINKING_SWITCHES
from lm_eval_analogy.hosted.transport import NotFoundError, RejectedError

Wishes = dict[str, Mapping[str, Any]]
"""Fields that a request can do without, by a name."""


@dataclass
class Terms:
    granted: Wishes
    answer: Completion

    def fields(self, *without: str) -> dict[str, Any]:
        parts = (part for name, part in self.granted.items() if name not in without)
        return {key: value for part in parts for key, value in part.items()}


def negotiate(client: ChatClient, question: Question, wishes: Wishes, room: int) -> Terms:
    """Those of the wishes that really apply, with thinking off if it can be. A model that thinks
    all the same gets `room` tokens."""

    def ask(wishes: Wishes, limit: int = question.max_tokens) -> Terms:
        fields = {key: value for part in wishes.values() for key, value in part.items()}
        (answer,) = client.probe(
            [replace(question, max_tokens=limit, fields={**question.fields, **fields})]
        )
        return Terms(wishes, answer)

    chosen = bool(THINKING_FIELDS & client.endpoint.extra_body.keys())
    switch = {} if chosen else client.server.no_thinking
    # First, because some models take a temperature only with thinking off.
    wishes = {"thinking": switch, **wishes} if switch else wishes
    try:
        terms = ask(wishes)
    except RejectedError:
        terms = _bare(client, lambda: ask({}))
        for name, wish in wishes.items():
            with suppress(RejectedError):
                terms = ask(terms.granted | {name: wish})
    for other in () if chosen or switch else THINKING_SWITCHES:
        with suppress(RejectedError):
            if terms.answer.reasoned:
                tried = ask(terms.granted | {"thinking": other})
                terms = terms if tried.answer.reasoned else tried
    if terms.answer.reasoned and room > question.max_tokens:
        terms.answer = replace(ask(terms.granted, room).answer, reasoned=True)

    server, asked = client.server, wishes.get("temperature", {}).get("temperature", 0)
    ignored = server.ignores_sampling(client.served, terms.answer.reasoned)
    if ignored or asked > server.max_temperature:
        terms.granted = {
            name: wish for name, wish in terms.granted.items() if name != "temperature"
        }
    client.known.refused = sorted(wishes.keys() - terms.granted.keys())
    client.known.reasoned = terms.answer.reasoned
    client.remember()
    return terms


def _bare(client: ChatClient, ask: Callable[[], Terms]) -> Terms:
    """With no wish, under either name for the token limit."""
    try:
        return ask()
    except NotFoundError:
        raise
    except RejectedError as error:
        before = client.limit_field
        client.limit_field = "max_completion_tokens" if before == "max_tokens" else "max_tokens"
        try:
            return ask()
        except RejectedError as second:
            client.limit_field = before
            raise (second if before in str(error) else error) from None
