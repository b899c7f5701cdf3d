"""A judge behind an OpenAI-compatible endpoint."""

from typing import Any

from lm_eval_analogy.hosted.client import ChatClient, Completion, Question
from lm_eval_analogy.hosted.transport import RejectedError
from lm_eval_analogy.judge.oracle import Deliver, Messages, Oracle
from lm_eval_analogy.log import logger
from lm_eval_analogy.settings import REASONING_TOKENS, Decoding, TaskSettings

_PROBE_TOKENS = 16


class HostedOracle(Oracle):
    """Making one sends the probe, so a wrong URL, key or name shows before any generation."""

    def __init__(self, settings: TaskSettings, probe: str) -> None:
        super().__init__()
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
        try:
            answer = client.probe(Question(messages, limit, self._fields))
            self.name = answer.model
        except RejectedError as error:
            if "temperature" not in str(error):
                raise
            del self._fields["temperature"]
            answer = client.probe(Question(messages, limit, self._fields))
            self.name = f"{answer.model} (at its own temperature)"
            logger.warning("The judge takes no temperature. The signature says so: %s", self.name)
        self._room = 0 if thinking_off and not answer.reasoned else REASONING_TOKENS
        self.identity = [client.base_url, client.model, answer.model, self._fields]

    def _answer(self, questions: dict[str, Messages], max_tokens: int, deliver: Deliver) -> None:
        rejections: list[RejectedError] = []
        used: list[Completion] = []

        def receive(completions: dict[str, Completion]) -> None:
            used.extend(completions.values())
            deliver({key: completion.reply for key, completion in completions.items()})

        limit = max(max_tokens, self._room)
        self._client.complete_all(
            ((key, Question(messages, limit, self._fields)) for key, messages in questions.items()),
            receive,
            rejected=lambda _, error: rejections.append(error),
        )
        logger.info(
            "The judge read %d tokens and wrote %d.",
            sum(completion.prompt_tokens for completion in used),
            sum(completion.reply.tokens or 0 for completion in used),
        )
        if rejections:
            logger.warning("%d questions stay unscored. %s", len(rejections), rejections[0])
