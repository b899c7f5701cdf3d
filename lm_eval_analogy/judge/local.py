"""A judge that runs on our own decode loop."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig

from lm_eval_analogy.decoding.devices import choose_device, free_memory
from lm_eval_analogy.decoding.engine import Engine
from lm_eval_analogy.decoding.held import hold
from lm_eval_analogy.decoding.loading import causal_class, default_dtype, hub_commit, kept_narrow
from lm_eval_analogy.decoding.sample import Sample, Stop
from lm_eval_analogy.decoding.sampling import Sampler
from lm_eval_analogy.decoding.steering import Steering
from lm_eval_analogy.decoding.templates import end_tokens, load_tokenizer, template_arguments
from lm_eval_analogy.decoding.text import decode_text
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.filters.reasoning import invites_reasoning, is_marker, opened_by
from lm_eval_analogy.judge.oracle import Oracle
from lm_eval_analogy.log import logger
from lm_eval_analogy.records import Deliver, Messages, Reply
from lm_eval_analogy.settings import REASONING_TOKENS
from lm_eval_analogy.storage.hashing import stamp


class LocalOracle(Oracle):
    """The weights load at the first question that is not stored."""

    def __init__(self, name: str, device: str | None) -> None:
        self.name = name
        self._device = torch.device(choose_device(device))
        self._dtype = default_dtype(on_cpu=self._device.type == "cpu")
        self._engine: Engine | None = None
        try:
            self._config = config = AutoConfig.from_pretrained(name)
            self._tokenizer: Any = load_tokenizer(name)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot load judge_pretrained={name}. {error}") from error
        if config.is_encoder_decoder or not self._tokenizer.chat_template:
            raise InputError(f"judge_pretrained={name} must be a decoder with a chat template.")
        self._arguments = template_arguments(self._tokenizer)
        asked = self._tokenizer.apply_chat_template(
            [{"role": "user", "content": "?"}],
            add_generation_prompt=True, tokenize=False, **self._arguments,
        )  # fmt: skip
        self._thinks = invites_reasoning(asked)
        self.context = getattr(config.get_text_config(), "max_position_embeddings", None)
        self.identity = [name, hub_commit(name, {}), stamp(Path(name)), self._dtype]

    def answer(
        self,
        questions: dict[str, Messages],
        max_tokens: int,
        schema: dict[str, Any],
        deliver: Deliver[str, str],
    ) -> None:
        self._engine = self._engine or Engine(self._load())
        tokenizer, keys = self._tokenizer, {}
        max_tokens += REASONING_TOKENS * self._thinks
        stop = Stop(max_tokens, end_tokens(self._engine.model, tokenizer, self._arguments))
        for key, messages in questions.items():
            ids = tokenizer.apply_chat_template(
                messages, add_generation_prompt=True, return_dict=False, **self._arguments
            )
            if self._engine.fits(len(ids), max_tokens):
                keys[Sample((tuple(ids),), key=0, stop=stop)] = key
        if too_long := len(questions) - len(keys):
            logger.warning("%d questions exceed the judge's context and stay unscored.", too_long)
        self._engine.decode(
            list(keys),
            Steering(Sampler(temperature=0)),
            lambda done: deliver({keys[s]: self._reply(s) for s in done}),
        )

    def _load(self) -> Any:
        on_cpu = self._device.type == "cpu"
        with kept_narrow(self.name, self._config) if on_cpu else nullcontext():
            model = causal_class(self._config).from_pretrained(
                self.name, dtype=self._dtype, device_map={"": self._device}
            )
        if on_cpu:
            hold(model, int8=False)
        return model

    def _reply(self, sample: Sample) -> Reply:
        opener = opened_by(self._tokenizer.decode(sample.contexts[0][-8:]))
        text = opener + decode_text(self._tokenizer, sample.tokens, keep=is_marker)
        return Reply.of(text, truncated=sample.truncated)

    def close(self) -> None:
        self._engine = None
        free_memory()
