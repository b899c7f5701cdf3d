"""Replies from a hosted model, with one independent request for each sample."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from pydantic import Field

from lm_eval_analogy.decoding.randomness import sample_key
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.hosted.client import ChatClient, Completion, Question
from lm_eval_analogy.hosted.keys import refuse_secrets
from lm_eval_analogy.hosted.transport import RejectedError
from lm_eval_analogy.log import logger
from lm_eval_analogy.models.base import Writer
from lm_eval_analogy.models.draws import Draw, Job
from lm_eval_analogy.recipe import Origin
from lm_eval_analogy.records import Deliver, Messages, Reply
from lm_eval_analogy.settings import (
    REASONING_TOKENS,
    STEERING,
    TRUNCATION,
    Count,
    Decoding,
    Number,
    Settings,
    Text,
)
from lm_eval_analogy.storage.hashing import digest

_PROBE = [{"role": "user", "content": "Write one surprising sentence on any subject you like."}]
_PROBES = 4
_PROBE_TOKENS = 32
_FILTERED = re.compile(r"content[_ ](filter|policy|management)|moderation", re.IGNORECASE)
_OUR_FIELDS = {"model", "messages", "temperature", "seed", "n", "stream", "max_tokens", *TRUNCATION}


class Arguments(Settings):
    model: Text
    base_url: str | None = None
    api_key_env: str | None = None
    concurrency: Count = Field(default=16, ge=1, le=1024)
    timeout: Number = Field(default=300, gt=0)
    server: str | None = None
    extra_body: dict[str, Any] = {}  # noqa: RUF012
    resume: bool = False


class Chat(str):
    """A prompt that holds chat messages as JSON."""


def _messages(prompt: str) -> Messages:
    return json.loads(prompt) if isinstance(prompt, Chat) else [{"role": "user", "content": prompt}]


class HostedWriter(Writer):
    def __init__(self, arguments: Mapping[str, Any]) -> None:
        refuse_secrets(arguments)
        self._args = args = Arguments.parse(arguments, "--model_args")
        if clash := sorted(_OUR_FIELDS & args.extra_body.keys()):
            raise InputError(f"extra_body cannot set {clash[0]}. Sampling is set by --gen_kwargs.")
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:
            raise InputError(
                "Each rank would send every request. Use one process and raise concurrency."
            )
        self._client = ChatClient(
            args.model, args.base_url, args.api_key_env, args.concurrency, args.timeout, args.server
        )
        super().__init__(args.resume, [self._client.base_url, args.model, args.extra_body])
        self._probed: set[str] = set()
        self._served: str | None = None
        self._usage = {"requests": 0, "prompt_tokens": 0, "completion_tokens": 0}

    def origin(self) -> Origin:
        """It knows the served model once it has been prepared."""
        arguments = self._args.model_dump(exclude_defaults=True)
        origin = Origin.of("analogy-api", arguments | {"base_url": self._client.base_url})
        return origin.model_copy(update={"served": self._served})

    def summary(self) -> dict[str, Any]:
        return {
            "served_model": self._served,
            "server": self._client.server.name,
            "usage": dict(self._usage),
        }

    def prepare(
        self, decoding: Decoding, tokens: int, model_defaults: bool
    ) -> tuple[Decoding, bool]:
        server = self._client.server
        decoding.refuse(STEERING, "A hosted model", "Steering needs --model analogy-hf.")
        decoding.refuse(
            server.unmet(),
            f"This server (of kind {server.name})",
            "If it is vLLM or llama.cpp behind a proxy, say so with server= in --model_args.",
        )
        decoding = decoding.with_limit(max(tokens, REASONING_TOKENS))
        if (asked := digest(decoding.as_kwargs(), model_defaults)) not in self._probed:
            self._probe(decoding, model_defaults)
            self._probed.add(asked)
            if server.fixed_truncation:
                logger.warning(
                    "This server always applies its own top-k: model_defaults is recorded as true."
                )
        return decoding, model_defaults or server.fixed_truncation

    def _fields(self, decoding: Decoding, model_defaults: bool) -> dict[str, Any]:
        return self._client.server.sampling_fields(decoding, model_defaults) | self._args.extra_body

    def _probe(self, decoding: Decoding, model_defaults: bool) -> None:
        """See that the server takes these settings, and that it samples at all."""
        assert decoding.max_gen_toks
        fields = self._fields(decoding, model_defaults)
        limit = min(_PROBE_TOKENS, decoding.max_gen_toks)
        try:
            first = self._client.probe(Question(_PROBE, limit, fields, seed=0))
        except RejectedError as error:
            if "temperature" in str(error):
                raise InputError(
                    f"{error} A reasoning model may take only temperature=1."
                ) from None
            raise
        self._served = first.model
        if not decoding.temperature:
            return
        # The user's own settings may rightly leave little choice, so the probe uses looser ones.
        loose = self._fields(Decoding(temperature=max(1, decoding.temperature)), model_defaults)
        limit = limit if first.reply and not first.reasoned else decoding.max_gen_toks
        with ThreadPoolExecutor(min(_PROBES, self._args.concurrency)) as pool:
            questions = [Question(_PROBE, limit, loose, seed) for seed in range(1, _PROBES + 1)]
            replies = {completion.reply for completion in pool.map(self._client.probe, questions)}
        if len(replies) == 1 and any(replies):
            raise InputError(
                f"{self._client.base_url} does not sample: {_PROBES} probes at temperature "
                f"{loose['temperature']} gave one text, so diversity would be 0. Turn sampling on, "
                "and response caching off. `transformers serve` needs a generation_config with "
                "do_sample in extra_body."
            )

    def _sample(self, draws: Sequence[Draw], job: Job, deliver: Deliver[Draw, Reply]) -> None:
        fields, limit = self._fields(job.decoding, job.model_defaults), job.decoding.max_gen_toks
        assert limit

        def receive(completions: dict[Draw, Completion]) -> None:
            deliver({draw: completion.reply for draw, completion in completions.items()})
            for completion in completions.values():
                self._usage["requests"] += 1
                self._usage["prompt_tokens"] += completion.prompt_tokens
                self._usage["completion_tokens"] += completion.reply.tokens or 0

        def rejected(draw: Draw, error: RejectedError) -> None:
            if not _FILTERED.search(str(error)):
                raise error
            logger.warning("A content filter refused a prompt. It counts as an empty reply.")
            deliver({draw: Reply.of("", tokens=0, truncated=False, refused=True)})

        # Longest first, so that a prompt that does not fit the context stops the run at once.
        self._client.complete_all(
            (
                (
                    d,
                    Question(
                        _messages(d.prompt), limit, fields, sample_key(job.seed, d.prompt, d.index)
                    ),
                )
                for d in sorted(draws, key=lambda draw: -len(draw.prompt))
            ),
            receive,
            rejected,
        )
        logger.info("So far the model has used: %s", self._usage)
