"""Replies from a hosted model, with one independent request for each sample."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from pydantic import Field

from lm_eval_analogy.decoding.randomness import sample_key
from lm_eval_analogy.errors import InputError, RunError
from lm_eval_analogy.hosted.client import ChatClient
from lm_eval_analogy.hosted.keys import refuse_secrets
from lm_eval_analogy.hosted.money import Purse, Tally
from lm_eval_analogy.hosted.questions import Completion, Question, likely_tokens
from lm_eval_analogy.hosted.rehearsal import Forecast, Rehearsal
from lm_eval_analogy.hosted.terms import Terms, Wishes, negotiate
from lm_eval_analogy.hosted.transport import RejectedError
from lm_eval_analogy.log import logger
from lm_eval_analogy.models.base import Applied, Writer
from lm_eval_analogy.models.draws import Draw, Job
from lm_eval_analogy.recipe import Origin
from lm_eval_analogy.records import Deliver, Messages, Reply
from lm_eval_analogy.settings import (
    REASONING_TOKENS,
    STEERING,
    TRUNCATION,
    Decoding,
    Endpoint,
    Number,
)
from lm_eval_analogy.storage.hashing import digest
from lm_eval_analogy.storage.store import ReadOnlyStore

_PROBE = [{"role": "user", "content": "Write one surprising sentence on any subject you like."}]
_PROBES = 4
_PROBE_TOKENS = 32
_TOO_LONG = re.compile(r"context.(length|size|window)|too (long|many tokens)|max\w*_tokens", re.I)
_BLOCKED_SOURCES, _BLOCKED_SHARE = 2, 0.1
"""A provider may block as many sources as the larger of these two allows."""
_LIKELY_NAME, _LIKELY_GROWTH = 5, 1.25
"""The tokens of a planned domain's line, and an analogy's length over its source's."""


class Arguments(Endpoint):
    resume: bool = False
    max_cost: Number | None = Field(default=None, gt=0)


class Chat(str):
    """A prompt that holds chat messages as JSON."""


def _messages(prompt: str) -> Messages:
    return json.loads(prompt) if isinstance(prompt, Chat) else [{"role": "user", "content": prompt}]


def _likely_reply(draw: Draw) -> float:
    if not (brief := draw.brief):
        return likely_tokens(draw.prompt)
    if brief.follow_up and not brief.domains:
        return _LIKELY_NAME * brief.k
    return (brief.k if brief.listed else 1) * (_LIKELY_GROWTH * likely_tokens(brief.source) + 3)


def _sampling_key(decoding: Decoding, model_defaults: bool) -> str:
    return digest(decoding.temperature, decoding.given(TRUNCATION), model_defaults)


class HostedWriter(Writer):
    """With a `forecast` it sends and stores nothing, and counts there what it would send."""

    def __init__(self, arguments: Mapping[str, Any], forecast: Forecast | None = None) -> None:
        refuse_secrets(arguments)
        self._args = args = Arguments.parse(arguments, "--model_args")
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:
            raise InputError(
                "Each rank would send every request. Use one process and raise concurrency."
            )
        super().__init__(args.resume, [args.url, args.model, args.extra_body])
        self._client: ChatClient
        if forecast:
            self._client, self._store = Rehearsal(args, "model", forecast), ReadOnlyStore()
        else:
            self._client = ChatClient(args, "model", Purse(args.max_cost), self._store)
        self._terms: dict[str, Terms] = {}
        self._before, self._named = Tally(), set[str]()

    def attend(self, purse: Purse) -> None:
        super().attend(purse)
        purse.limit = min(filter(None, (purse.limit, self._args.max_cost)), default=None)
        self._client.purse, self._before = purse, purse.spent["model"]

    def origin(self) -> Origin:
        """It knows the served model once it has been prepared."""
        arguments = self._args.model_dump(exclude_defaults=True) | {"base_url": self._args.url}
        served = self._client.served if self._terms else None
        return Origin.of("analogy-api", arguments).model_copy(update={"served": served})

    def summary(self) -> dict[str, Any]:
        now, before = asdict(self._client.purse.spent["model"]), asdict(self._before)
        return {
            "served_model": self._client.served,
            "server": self._client.server.name,
            "usage": {name: now[name] - before[name] for name in now if name != "dollars"},
        }

    def prepare(
        self, decoding: Decoding, tokens: int, model_defaults: bool, insist: bool = True
    ) -> Applied:
        client = self._client
        decoding.refuse(STEERING, "A hosted model", "Steering needs --model analogy-hf.")
        decoding.refuse(
            client.server.unmet(),
            f"This server (of kind {client.server.name})",
            "If it is vLLM or llama.cpp behind a proxy, say so with server= in --model_args.",
        )
        half = (client.known.context or 2 * REASONING_TOKENS) // 2
        decoding = decoding.with_limit(max(tokens, min(half, REASONING_TOKENS)))
        if (key := _sampling_key(decoding, model_defaults)) not in self._terms:
            self._terms[key] = self._probe(decoding, model_defaults, insist)
        terms = self._terms[key]
        self._check(decoding, terms, insist)
        unasked = {"off": False, "own": True, "unknown": None}[client.server.truncation]
        own_temperature = "temperature" not in terms.granted
        return Applied(decoding, model_defaults or unasked, own_temperature, terms.answer.reasoned)

    def _check(self, decoding: Decoding, terms: Terms, insist: bool) -> None:
        client = self._client
        if client.server.ignores_sampling(client.served, terms.answer.reasoned):
            decoding.refuse(TRUNCATION, client.served, "It ignores all sampling settings.")
        if insist and "temperature" not in terms.granted:
            most = client.server.max_temperature
            why = f"at most {most:g}" if decoding.temperature > most else "only its own"
            raise InputError(
                f"{client.served} cannot honour temperature={decoding.temperature:g}: it takes "
                f"{why}. Leave the temperature out, and the results say what it ran at."
            )

    def _probe(self, decoding: Decoding, model_defaults: bool, insist: bool) -> Terms:
        """See what the server takes of these settings, and that it samples at all."""
        client, room = self._client, decoding.max_gen_toks or 0
        fields = client.server.sampling_fields(decoding, model_defaults)
        question = Question(_PROBE, min(_PROBE_TOKENS, room), fields)
        wishes: Wishes = {"temperature": {"temperature": decoding.temperature}}
        wishes |= {"seed": {"seed": 0}} if client.server.takes_seed else {}
        terms = negotiate(client, question, wishes, room)
        self._check(decoding, terms, insist)
        if "temperature" not in terms.granted:
            logger.warning("%s runs at its own temperature. The results say so.", client.served)
        if not decoding.temperature or self._samples(terms, decoding, model_defaults):
            return terms
        if client.server.name == "other":  # of the servers that we know, one is greedy unasked
            client.known.server = "transformers"
            with suppress(RejectedError):
                return self._probe(decoding, model_defaults, insist)
        raise InputError(
            f"{self._args.url} does not sample: {_PROBES} probes at a temperature of 1 or more "
            "gave one text, so diversity would be 0. Turn sampling on, and response caching off."
        )

    def _samples(self, terms: Terms, decoding: Decoding, model_defaults: bool) -> bool:
        """The user's own settings may rightly leave little choice, so this uses looser ones."""
        client, room = self._client, decoding.max_gen_toks or 0
        fields = client.server.sampling_fields(Decoding(), model_defaults) | terms.fields()
        if "temperature" in fields:
            fields["temperature"] = max(1, decoding.temperature)
        limit = room if terms.answer.reasoned else min(_PROBE_TOKENS, room)
        questions = [Question(_PROBE, limit, _seeded(fields, n + 1)) for n in range(_PROBES)]
        replies = {completion.reply for completion in client.probe(questions)}
        return len(replies) > 1 or not any(replies)

    def _sample(self, draws: Sequence[Draw], job: Job, deliver: Deliver[Draw, Reply]) -> None:
        terms = self._terms[_sampling_key(job.decoding, job.model_defaults)]
        fields = self._client.server.sampling_fields(job.decoding, job.model_defaults)
        fields |= terms.fields()
        limit, blocked = job.decoding.max_gen_toks or 0, dict[str, list[Draw]]()
        allowed = max(_BLOCKED_SOURCES, _BLOCKED_SHARE * self._families)

        def question(draw: Draw) -> Question:
            seeded = _seeded(fields, sample_key(job.seed, draw.prompt, draw.index))
            return Question(_messages(draw.prompt), limit, seeded, _likely_reply(draw))

        def receive(completions: dict[Draw, Completion]) -> None:
            for source in {_source(d) for d, c in completions.items() if c.reply.refused}:
                self._say_blocked(source)
            deliver({draw: completion.reply for draw, completion in completions.items()})

        def rejected(draw: Draw, error: RejectedError) -> None:
            if _TOO_LONG.search(str(error)):
                raise error
            blocked.setdefault(_source(draw), []).append(draw)
            if len(blocked) > allowed:
                raise RunError(f"The prompts of {len(blocked)} sources were refused. {error}")

        # Longest first, so that a prompt that does not fit the context stops the run at once.
        ordered = sorted(draws, key=lambda draw: -len(draw.prompt))
        self._client.complete_all(((d, question(d)) for d in ordered), receive, rejected)
        if blocked:  # it was the prompts, and not the account, if the probe still passes
            self._client.probe([Question(_PROBE, min(_PROBE_TOKENS, limit), fields)])
        for source, of_source in blocked.items():
            self._say_blocked(source)
            empty = Reply.of("", tokens=0, truncated=False, refused=True)
            deliver(dict.fromkeys(of_source, empty))

    def _say_blocked(self, source: str) -> None:
        if source not in self._named:
            self._named.add(source)
            logger.warning("The provider blocked %r. That counts as an empty reply.", source[:200])


def _source(draw: Draw) -> str:
    return draw.brief.source if draw.brief else draw.prompt


def _seeded(fields: dict[str, Any], seed: int) -> dict[str, Any]:
    return fields | {"seed": seed % 2**31} if "seed" in fields else fields
