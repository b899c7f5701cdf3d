"""What each kind of OpenAI-compatible server honours, and how to switch its own defaults off."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from lm_eval_analogy.settings import TRUNCATION, Decoding

_NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}


@dataclass(frozen=True)
class Server:
    name: str
    honours: tuple[str, ...] = ("top_p",)
    """The truncation rules that it applies. Most servers drop the others without an error."""
    neutral: Mapping[str, Any] = field(default_factory=dict)
    """Fields that switch off what the server or the model would apply unasked."""
    always: Mapping[str, Any] = field(default_factory=dict)
    takes_seed: bool = True
    limit_field: str = "max_tokens"
    fixed_truncation: bool = False
    structured: bool = True
    """Whether it takes a `response_format` with a JSON schema."""

    def sampling_fields(self, decoding: Decoding, model_defaults: bool) -> dict[str, Any]:
        asked = {name: getattr(decoding, name) for name in self.honours}
        return {
            **({} if model_defaults else self.neutral),
            "temperature": decoding.temperature,
            **{name: value for name, value in asked.items() if value is not None},
            **({"stop": list(decoding.until)} if decoding.until else {}),
        }

    def unmet(self) -> list[str]:
        return [name for name in TRUNCATION if name not in self.honours]


SERVERS = {
    server.name: server
    for server in (
        Server("openai", takes_seed=False, limit_field="max_completion_tokens"),
        Server(
            "openrouter",
            honours=("top_k", "top_p", "min_p"),
            always={"provider": {"require_parameters": True}},
            takes_seed=False,  # asking for one would rule out the providers that have none
        ),
        Server(
            "vllm",
            honours=("top_k", "top_p", "min_p"),
            neutral={"top_k": -1, "top_p": 1.0, "min_p": 0.0, "repetition_penalty": 1.0},
            always=_NO_THINKING,
        ),
        Server(
            "llama.cpp",
            honours=TRUNCATION,
            neutral={
                "top_k": 0,
                "top_p": 1.0,
                "min_p": 0.0,
                "repeat_penalty": 1.0,
                # Its own order applies the temperature last, which changes what top-p keeps.
                "samplers": ["top_n_sigma", "temperature", "top_k", "top_p", "min_p"],
            },
            always=_NO_THINKING,
        ),
        Server("ollama", neutral={"top_p": 1.0}, fixed_truncation=True),
        Server("other", structured=False),
    )
}
_BY_HOST = {"api.openai.com": "openai", "openrouter.ai": "openrouter"}
_BY_OWNER = {"vllm": "vllm", "llamacpp": "llama.cpp", "library": "ollama"}
_OLLAMA_PORT = 11434


def by_host(base_url: str) -> Server | None:
    return SERVERS.get(_BY_HOST.get(urlsplit(base_url).hostname or "", ""))


def by_listing(base_url: str, models: Sequence[Mapping[str, Any]]) -> Server:
    """A self-hosted server names itself as the owner of the models that it lists."""
    for model in models:
        if name := _BY_OWNER.get(str(model.get("owned_by"))):
            return SERVERS[name]
    return SERVERS["ollama" if urlsplit(base_url).port == _OLLAMA_PORT else "other"]
