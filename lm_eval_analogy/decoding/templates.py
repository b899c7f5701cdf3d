"""Chat templates: fixed arguments, the tokenizer that has one, and the tokens that end a turn."""

import json
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import jinja2

from lm_eval_analogy.errors import InputError

_DATE = datetime(2024, 7, 26)
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_ANSWER = "@ANSWER@"


def template_arguments(tokenizer: Any, given: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """No thinking, and Llama-3.1's fixed date wherever the template would print today's.

    A template can be handed no function, so its calls for the date are replaced in its text.
    """
    arguments = {"enable_thinking": False, "date_string": _DATE.strftime("%d %b %Y")}
    template = getattr(tokenizer, "chat_template", None)
    template = template.get("default") if isinstance(template, dict) else template
    if template and _TODAY.search(template):
        arguments["chat_template"] = _TODAY.sub(
            lambda m: json.dumps(_DATE.strftime(m[2])), template
        )
    return arguments | dict(given or {})


def hides_template(tokenizer: Any) -> bool:
    """With mistral_common installed, transformers loads a tokenizer that has no Jinja template."""
    return type(tokenizer).__name__.startswith("MistralCommon")


def load_tokenizer(name: str, **options: Any) -> Any:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name, **options)
    if hides_template(tokenizer):
        tokenizer = AutoTokenizer.from_pretrained(name, mistral_format=False, **options)
        if not tokenizer.chat_template:
            raise InputError(
                f"{name} has no Jinja chat template. Name a tokenizer that has one in tokenizer=, "
                "or serve the model and use --model analogy-api."
            )
    return tokenizer


def stated_end_tokens(model: Any, tokenizer: Any) -> frozenset[int]:
    stated = model.generation_config.eos_token_id if model else None
    ids = [*(stated if isinstance(stated, list) else [stated]), tokenizer.eos_token_id]
    return frozenset(token for token in ids if token is not None)


def end_tokens(model: Any, tokenizer: Any, arguments: Mapping[str, Any]) -> frozenset[int]:
    """Those that the configs state, and the one with which the template ends the model's turn."""
    talk = [{"role": "user", "content": "?"}, {"role": "assistant", "content": _ANSWER}]
    stated = stated_end_tokens(model, tokenizer)
    # Some templates mark a turn's end only by the start of the next.
    for messages in (talk, [*talk, talk[0]]) if tokenizer.chat_template else ():
        try:
            text = tokenizer.apply_chat_template(messages, tokenize=False, **arguments)
        except jinja2.TemplateError:
            continue
        if ending := text.partition(_ANSWER)[2].strip():
            added = tokenizer.get_added_vocab()
            found = [token for token in added if token.strip() and ending.startswith(token)]
            return stated | {added[max(found, key=len)]} if found else stated
    return stated
