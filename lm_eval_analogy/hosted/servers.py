"""What we know of each kind of OpenAI-compatible server. What one model takes, a probe finds out."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from typing import Any, Literal
from urllib.parse import urlsplit

from lm_eval_analogy.settings import TRUNCATION, Decoding

_TEMPLATE = {"chat_template_kwargs": {"enable_thinking": False}}
_EFFORT = {"reasoning_effort": "none"}
_DISABLED = {"thinking": {"type": "disabled"}}
THINKING_SWITCHES = (_TEMPLATE, _EFFORT, _DISABLED)
THINKING_FIELDS = {
    "chat_template_kwargs",
    "extra_body",
    "reasoning",
    "reasoning_effort",
    "thinking",
}
ALWAYS_THINKS = re.compile(r"gemini.*-pro|grok-4|gpt-oss|gpt-5(-|$)|\bo\d|reasoner|r1|thinking")
"""For a forecast, until a model has been seen at work."""
_THREE_RULES = ("top_k", "top_p", "min_p")
_NO_PENALTIES = {"repetition_penalty": 1.0, "presence_penalty": 0.0, "frequency_penalty": 0.0}
_NEUTRAL = {"top_k": -1, "top_p": 1.0, "min_p": 0.0, **_NO_PENALTIES}


@dataclass(frozen=True)
class Server:
    name: str
    hosts: tuple[str, ...] = ()
    key_variable: str | None = None
    """Where the key for those hosts is, unless the user names another."""
    owner: str | None = None
    """A self-hosted server names itself as the owner of the models that it lists."""
    port: int | None = None
    free: bool = False
    honours: tuple[str, ...] = ("top_p",)
    """The truncation rules that it applies. Most servers drop the others without an error."""
    neutral: Mapping[str, Any] = field(default_factory=dict)
    """Fields that switch off what the server or the model would apply unasked."""
    truncation: Literal["off", "own", "unknown"] = "off"
    """What applies unasked all the same."""
    always: Mapping[str, Any] = field(default_factory=dict)
    no_thinking: Mapping[str, Any] = field(default_factory=dict)
    takes_seed: bool = True
    limit_field: str = "max_tokens"
    structured: bool = True
    """Whether it follows a `response_format` with a JSON schema."""
    max_temperature: float = float("inf")
    """It lowers a higher one without an error."""
    ignoring_models: str | None = None
    """A pattern for the models that ignore temperature and top-p without an error."""
    ignores_while_thinking: bool = False

    def sampling_fields(self, decoding: Decoding, model_defaults: bool) -> dict[str, Any]:
        """All but the temperature."""
        asked = {name: getattr(decoding, name) for name in self.honours}
        return {
            **({} if model_defaults else self.neutral),
            **{name: value for name, value in asked.items() if value is not None},
            **({"stop": list(decoding.until)} if decoding.until else {}),
        }

    def unmet(self) -> list[str]:
        return [name for name in TRUNCATION if name not in self.honours]

    def ignores_sampling(self, served: str, reasoned: bool) -> bool:
        listed = bool(self.ignoring_models and re.search(self.ignoring_models, served))
        return listed or (reasoned and self.ignores_while_thinking)


_NEW_GEMINI = r"gemini-(3\.[6-9]|3\.\d\d|[4-9]|\d\d)"
SERVERS = {
    server.name: server
    for server in (
        Server(
            "openai",
            ("api.openai.com",),
            "OPENAI_API_KEY",
            no_thinking=_EFFORT,
            takes_seed=False,
            limit_field="max_completion_tokens",
        ),
        Server(
            "azure",
            ("*.openai.azure.com", "*.services.ai.azure.com", "*.cognitiveservices.azure.com"),
            no_thinking=_EFFORT,
            takes_seed=False,
            limit_field="max_completion_tokens",
        ),
        Server(
            "openrouter",
            ("openrouter.ai",),
            "OPENROUTER_API_KEY",
            honours=_THREE_RULES,
            truncation="unknown",  # each provider behind it has defaults of its own
            always={"provider": {"require_parameters": True}},
            no_thinking={"reasoning": {"effort": "none"}},
            takes_seed=False,  # asking for one would rule out the providers that have none
            ignoring_models=_NEW_GEMINI,
        ),
        Server(
            "together",
            ("api.together.xyz", "api.together.ai"),
            "TOGETHER_API_KEY",
            honours=_THREE_RULES,
            truncation="unknown",
            no_thinking={"reasoning": {"enabled": False}},
        ),
        Server(
            "deepseek",
            ("api.deepseek.com",),
            "DEEPSEEK_API_KEY",
            no_thinking=_DISABLED,
            takes_seed=False,
            structured=False,
            ignores_while_thinking=True,
        ),
        Server(
            "anthropic",
            ("api.anthropic.com",),
            "ANTHROPIC_API_KEY",
            truncation="unknown",
            no_thinking=_DISABLED,
            takes_seed=False,
            structured=False,
            max_temperature=1,
        ),
        Server(
            "gemini",
            ("generativelanguage.googleapis.com",),
            "GEMINI_API_KEY",
            truncation="own",
            no_thinking=_EFFORT,
            takes_seed=False,
            ignoring_models=_NEW_GEMINI,
        ),
        *(
            Server(
                name,
                owner=name,
                free=True,
                honours=_THREE_RULES,
                neutral=_NEUTRAL,
                no_thinking=_TEMPLATE,
            )
            for name in ("vllm", "sglang")
        ),
        Server(
            "llama.cpp",
            owner="llamacpp",
            free=True,
            honours=TRUNCATION,
            neutral={
                "top_k": 0,
                "top_p": 1.0,
                "min_p": 0.0,
                "repeat_penalty": 1.0,
                # Its own order applies the temperature last, which changes what top-p keeps.
                "samplers": ["top_n_sigma", "temperature", "top_k", "top_p", "min_p"],
            },
            no_thinking=_TEMPLATE,
        ),
        Server(
            "ollama",
            owner="library",
            port=11434,
            free=True,
            neutral={"top_p": 1.0},
            truncation="own",
            no_thinking=_EFFORT,
        ),
        Server(
            "transformers",
            free=True,
            always={"generation_config": json.dumps({"do_sample": True})},
            neutral={
                "generation_config": json.dumps(
                    {"do_sample": True, "top_k": 0, "top_p": 1.0, "repetition_penalty": 1.0}
                )
            },
            no_thinking=_TEMPLATE,
            structured=False,
        ),
        Server("other", truncation="unknown", structured=False),
    )
}


def by_host(base_url: str) -> Server | None:
    host = urlsplit(base_url).hostname or ""
    return next((s for s in SERVERS.values() if any(fnmatch(host, h) for h in s.hosts)), None)


def by_listing(base_url: str, models: Sequence[Mapping[str, Any]]) -> Server:
    owners, port = {str(model.get("owned_by")) for model in models}, urlsplit(base_url).port
    named = (server for server in SERVERS.values() if server.owner in owners)
    placed = (server for server in SERVERS.values() if port and server.port == port)
    return next(named, None) or next(placed, SERVERS["other"])
