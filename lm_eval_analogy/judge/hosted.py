"""A judge behind an OpenAI-compatible endpoint."""

import json
from dataclasses import replace
from typing import Any

from lm_eval_analogy.errors import InputError
from lm_eval_analogy.hosted.client import ChatClient
from lm_eval_analogy.hosted.questions import Completion, Question
from lm_eval_analogy.hosted.terms import Wishes, negotiate
from lm_eval_analogy.hosted.transport import RejectedError
from lm_eval_analogy.judge.oracle import Oracle
from lm_eval_analogy.judge.parsing import SCHEMAS, parse_score
from lm_eval_analogy.log import logger
from lm_eval_analogy.records import Deliver, Messages
from lm_eval_analogy.settings import REASONING_TOKENS

_JSON_TOKENS = 32
_LIKELY_SHARE = 0.22
"""How much of its room a verdict takes."""


def _held_to(schema: dict[str, Any]) -> dict[str, Any]:
    # A strict schema must name every key, which that of the clusters cannot.
    form = {"name": "verdict", "schema": schema, "strict": "properties" in schema}
    return {"response_format": {"type": "json_schema", "json_schema": form}}


class HostedOracle(Oracle):
    """Making one sends the probe, so a wrong URL, key or name shows before any generation."""

    def __init__(self, client: ChatClient, probe: str) -> None:
        self._client, server, endpoint = client, client.server, client.endpoint
        room = min(REASONING_TOKENS, (client.known.context or 2 * REASONING_TOKENS) // 2)
        neutral = dict(server.neutral) if server.truncation == "off" else {}
        wishes: Wishes = {"temperature": {"temperature": 0}}
        wishes |= {"schema": _held_to(SCHEMAS["quality"])} if server.structured else {}
        # On a server of one's own, a short limit stops a weak judge that rambles.
        messages = [{"role": "user", "content": probe}]
        question = Question(messages, _JSON_TOKENS if server.free else room, neutral, 7)
        terms = negotiate(client, question, wishes, room)
        answer = terms.answer
        self._room = 0 if server.free and not answer.reasoned else room
        if answer.reply.truncated and not self._room and parse_score(answer.reply) is None:
            self._room = room
            (answer,) = client.probe(
                [replace(question, max_tokens=room, fields=neutral | terms.fields())]
            )
        if parse_score(answer.reply) is None:
            raise InputError(
                f"The judge {client.served} gave no score from 1 to 5 that can be read, so it is "
                f"asked nothing more. It said: {answer.reply[:200]!r}. Name another judge."
            )
        self._fields, self._structured = neutral | terms.fields("schema"), "schema" in terms.granted
        self.name, self.context = client.served, client.known.context
        if endpoint.extra_body:
            self.name += f" {json.dumps(endpoint.extra_body, sort_keys=True)}"
        if "temperature" not in terms.granted:
            self.name += " (at its own temperature)"
            logger.warning("The judge takes no temperature. The signature says so: %s", self.name)
        sampling = neutral | terms.fields("schema", "thinking") | endpoint.extra_body
        self.identity = [endpoint.url, endpoint.model, client.served, sampling]

    def question(
        self, messages: Messages, max_tokens: int, schema: dict[str, Any] | None
    ) -> Question:
        fields = self._fields | (_held_to(schema) if schema and self._structured else {})
        limit = max(max_tokens, self._room, _JSON_TOKENS)
        return Question(messages, limit, fields, _LIKELY_SHARE * max_tokens)

    def answer(
        self,
        questions: dict[str, Messages],
        max_tokens: int,
        schema: dict[str, Any],
        deliver: Deliver[str, str],
    ) -> None:
        """A server may take one schema and not another, so what it rejects is tried without."""

        def receive(completions: dict[str, Completion]) -> None:
            deliver({key: completion.reply for key, completion in completions.items()})

        rejections: dict[str, RejectedError] = {}
        for form in (schema, None) if self._structured else (None,):
            asked = (
                (key, self.question(talk, max_tokens, form)) for key, talk in questions.items()
            )
            rejections = {}
            self._client.complete_all(asked, receive, rejections.__setitem__)
            questions = {key: questions[key] for key in rejections}
        for error in list(rejections.values())[:1]:
            logger.warning("%d questions stay unscored. %s", len(rejections), error)
