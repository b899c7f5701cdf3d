"""`analogy-api`: a hosted model, as lm-eval sees it."""

import json
from typing import Any

from lm_eval.api.model import LM

from lm_eval_analogy.errors import InputError
from lm_eval_analogy.harness.requests import OurModel
from lm_eval_analogy.hosted.rehearsal import Forecast
from lm_eval_analogy.models.hosted import Chat, HostedWriter
from lm_eval_analogy.recipe import Origin
from lm_eval_analogy.records import Messages
from lm_eval_analogy.settings import REASONING_TOKENS


class AnalogyAPI(OurModel, LM):
    writer: HostedWriter
    _default_tokens = REASONING_TOKENS

    def __init__(
        self,
        batch_size: Any = None,
        max_batch_size: Any = None,
        device: Any = None,
        forecast: Forecast | None = None,
        **kwargs: Any,
    ) -> None:
        """lm-eval passes the three named arguments to every model. Only `device` matters here: it
        is where the embedder and a local judge run."""
        LM.__init__(self)
        self._device = device
        self.writer = HostedWriter(kwargs, forecast)

    def origin(self) -> Origin:
        return self.writer.origin()

    @property
    def tokenizer_name(self) -> str:
        return ""

    def apply_chat_template(
        self, chat_history: Messages, add_generation_prompt: bool = True
    ) -> str:
        return Chat(json.dumps(chat_history, ensure_ascii=False))

    def get_model_info(self) -> dict[str, Any]:
        """lm-eval saves this under `config` in the results."""
        return self.writer.summary()

    def loglikelihood(self, requests: Any) -> Any:
        raise InputError(
            "This model only generates text. Run log-likelihood tasks with --model hf."
        )

    loglikelihood_rolling = loglikelihood
