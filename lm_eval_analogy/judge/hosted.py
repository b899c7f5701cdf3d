"""A judge behind an OpenAI-compatible endpoint."""

from typing import Any

from lm_eval_analogy.errors import InputError
from lm_eval_analogy.hosted.client import ChatClient, Completion, Question
from lm_eval_analogy.hosted.transport import RejectedError
from lm_eval_analogy.judge.oracle import Oracle
from lm_eval_analogy.judge.parsing import SCHEMAS
from lm_eval_analogy.log import logger
from lm_eval_analogy.records import Deliver, Messages
from lm_eval_analogy.settings import REASONING_TOKENS, Decoding, TaskSettings

_PROBE_TOKENS = 16
_JSON_TOKENS = 32


class HostedOracle(Oracle):
    """Making one sends the probe, so a wrong URL, key or name shows before any generation."""

    def __init__(self, settings: TaskSettings, probe: str, quiet: bool = False) -> None:
        assert settings.judge_model
        self._client = client = ChatClient(
            settings.judge_model,
            settings.judge_base_url,
            settings.judge_api_key_env,
            settings.judge_concurrency,
            settings.judge_timeout,
        )
        # Where thinking is switched off, a short limit stops a weak judge that rambles.
        thinking_off = "chat_template_kwargs" in client.server.always
        limit = _PROBE_TOKENS if thinking_off else REASONING_TOKENS
        messages = [{"role": "user", "content": probe}]
        self._fields: dict[str, Any] = {"temperature": 0}
        if thinking_off:
            self._fields = client.server.sampling_fields(Decoding(), model_defaults=False)
        self._structured, self._quiet = client.server.structured, quiet
        answer = self._probe(messages, limit)
        self.name = answer.model
        if "temperature" not in self._fields:
            self.name += " (at its own temperature)"
            logger.warning("The judge takes no temperature. The signature says so: %s", self.name)
        self._room = 0 if thinking_off and not answer.reasoned else REASONING_TOKENS
        self.identity = [client.base_url, client.model, answer.model, self._fields]

    def _probe(self, messages: Messages, limit: int) -> Completion:
        """Drops the temperature, and then structured output, if the server will not have them."""
        while True:
            try:
                return self._client.probe(self._question(messages, limit, SCHEMAS["quality"]))
            except InputError as error:
                rejects = isinstance(error, RejectedError) and "temperature" in str(error)
                if rejects and "temperature" in self._fields:
                    del self._fields["temperature"]
                elif self._structured:
                    self._structured = False
                else:
                    raise

    def _question(self, messages: Messages, limit: int, schema: dict[str, Any]) -> Question:
        if not self._structured:
            return Question(messages, limit, self._fields)
        # A strict schema must name every key, which that of the clusters cannot.
        form = {"name": "verdict", "schema": schema, "strict": "properties" in schema}
        fields = self._fields | {"response_format": {"type": "json_schema", "json_schema": form}}
        return Question(messages, max(limit, _JSON_TOKENS), fields)

    def answer(
        self,
        questions: dict[str, Messages],
        max_tokens: int,
        schema: dict[str, Any],
        deliver: Deliver[str, str],
    ) -> None:
        rejections: list[RejectedError] = []
        used: list[Completion] = []

        def receive(completions: dict[str, Completion]) -> None:
            used.extend(completions.values())
            deliver({key: completion.reply for key, completion in completions.items()})

        limit = max(max_tokens, self._room)
        self._client.complete_all(
            ((key, self._question(messages, limit, schema)) for key, messages in questions.items()),
            receive,
            rejected=lambda _, error: rejections.append(error),
        )
        if not self._quiet:
            logger.info(
                "The judge read %d tokens and wrote %d.",
                sum(completion.prompt_tokens for completion in used),
                sum(completion.reply.tokens or 0 for completion in used),
            )
        if rejections:
            logger.warning("%d questions stay unscored. %s", len(rejections), rejections[0])
