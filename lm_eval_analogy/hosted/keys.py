"""Keys come from the environment alone, and each goes only to its own endpoint."""

import os
import re
from collections.abc import Mapping
from functools import cache
from html.entities import html5
from typing import Any
from urllib.parse import urlsplit

from lm_eval_analogy.errors import InputError
from lm_eval_analogy.hosted.servers import by_host

_SECRET_NAME = re.compile(
    r"(.*[_-])?(api[_-]?key|(auth|access|hf|api)_token|password|secret|authorization)|token|key",
    re.IGNORECASE,
)
_SECRET_URL = re.compile(r"://[^/\s]*@|://.*[?&][\w-]*(key|token|secret|sig\w*)=", re.IGNORECASE)
_VARIABLE = re.compile(r"[A-Z][A-Z0-9]*(_[A-Z0-9]+)+")


def refuse_secrets(settings: Mapping[str, Any]) -> None:
    """lm-eval logs and saves every argument, so none may hold a key. The error quotes no value."""
    for name, value in settings.items():
        fault = None
        if isinstance(value, Mapping):
            refuse_secrets(value)
        elif isinstance(value, list):
            for item in value:
                refuse_secrets({name: item})
        elif value is None or isinstance(value, bool):
            continue
        elif _SECRET_NAME.fullmatch(str(name)):
            fault = f"{name} cannot be an argument"
        elif isinstance(value, str) and _SECRET_URL.search(value):
            fault = f"the URL in {name} holds credentials"
        elif str(name).endswith("api_key_env") and not (
            str(value) in os.environ or _VARIABLE.fullmatch(str(value))
        ):
            fault = f"{name} takes the name of an environment variable, and not the key itself"
        if fault:
            raise InputError(
                f"Arguments are logged and saved with the results, so {fault}. Put the key in an "
                "environment variable and name that in api_key_env or judge_api_key_env. Hugging "
                "Face reads HF_TOKEN."
            )


@cache
def spellings(key: str) -> re.Pattern[str]:
    """The key with any of its characters escaped, once or more, as in JSON, a URL or HTML."""

    def forms(character: str) -> str:
        code = f"(?i:{ord(character):x})"
        names = "".join(f"|{name}" for name, text in html5.items() if text == character)
        return (
            rf"(?:\\{{0,7}}{re.escape(character)}|\\{{1,8}}(?:u00|x){code}|%(?:25)*{code}"
            rf"|&(?:amp;)*(?:#0*{ord(character)};|#[xX]0*{code};{names}))"
        )

    return re.compile("".join(map(forms, key)))


def key_for(base_url: str, variable: str | None) -> str | None:
    """The key in the named variable, else the one that belongs to this very host, else none."""
    url = urlsplit(base_url)
    if variable is None and url.scheme == "https" and (server := by_host(base_url)):
        variable = server.key_variable
    if variable is None:
        return None
    key = os.environ.get(variable, "").strip()
    if not key:
        raise InputError(f"Set the environment variable {variable} to the key for {url.hostname}.")
    if not re.fullmatch(r"[!-~]+", key):
        raise InputError(f"{variable} holds spaces or characters that no key has. Copy it again.")
    return key
