"""A judge that runs on our own decode loop."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from lm_eval_analogy.storage.folders import stamp
from lm_eval_analogy.decoding.engine import Engine
from lm_eval_analogy.decoding.devices import free_memory
from lm_eval_analogy.decoding.loop import Stop
from lm_eval_analogy.decoding.steering import Steering
from lm_eval_analogy.decoding.sample import Sample
from lm_eval_analogy.decoding.sampling import Sampler
from lm_eval_analogy.decoding.text import decode_text, default_dtype, end_tokens
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.judge.oracle import Deliver, Messages, Oracle
from lm_eval_analogy.log import logger
from lm_eval_analogy.filters.reasoning import TEMPLATE_DEFAULTS


class LocalOracle(Oracle):
    """The weights load at the first question that is not stored, after `make_room` has run."""

    def __init__(self, name: str, device: str | None, make_room: Callable[[], None]) -> None:
        super().__init__()
        self.name = name
        self._device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        self._dtype = default_dtype(on_cpu=self._device.type == "cpu")
        self._make_room = make_room
        self._engine: Engine | None = None
        try:
            config = AutoConfig.from_pretrained(name)
            self._tokenizer: Any = AutoTokenizer.from_pretrained(name)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot load judge_pretrained={name}. {error}") from error
        if config.is_encoder_decoder or not self._tokenizer.chat_template:
            raise InputError(f"judge_pretrained={name} must be a decoder with a chat template.")
        self.identity = [
            name,
            getattr(config, "_commit_hash", None),
            stamp(Path(name)),
            self._dtype,
        ]

    def _answer(self, questions: dict[str, Messages], max_tokens: int, deliver: Deliver) -> None:
        if self._engine is None:
            self._make_room()
            model = AutoModelForCausalLM.from_pretrained(
                self.name, dtype=self._dtype, device_map={"": self._device}
            )
            self._engine = Engine(model)
        tokenizer, keys = self._tokenizer, {}
        for key, messages in questions.items():
            ids = tokenizer.apply_chat_template(
                messages, add_generation_prompt=True, return_dict=False, **TEMPLATE_DEFAULTS
            )
            if self._engine.fits(len(ids), max_tokens):
                keys[Sample((tuple(ids),), key=0)] = key
        if too_long := len(questions) - len(keys):
            logger.warning("%d questions exceed the judge's context and stay unscored.", too_long)
        self._engine.decode(
            list(keys),
            Steering(Sampler(temperature=0)),
            Stop(max_tokens, end_tokens(self._engine.model, tokenizer)),
            lambda done: deliver({keys[s]: decode_text(tokenizer, s.tokens) for s in done}),
        )

    def close(self) -> None:
        self._engine = None
        free_memory()
