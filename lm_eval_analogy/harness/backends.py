"""Making each of lm-eval's own backends give K independent samples, or saying why it cannot."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from lm_eval_analogy.errors import ContextError, InputError
from lm_eval_analogy.records import Backend
from lm_eval_analogy.settings import GENERATION_CONFIG_OFF, STEERING, Decoding
from lm_eval_analogy.filters.reasoning import TEMPLATE_DEFAULTS


def is_a(lm: object, *names: str) -> bool:
    """By class name, because importing a backend needs its libraries."""
    return any(cls.__name__ in names for cls in type(lm).__mro__)


def adapt(
    lm: Any, decoding: Decoding, tokens: int, model_defaults: bool
) -> tuple[Decoding, dict[str, Any], bool]:
    """The settings that will apply, the same as this backend wants them, and whether the model's
    own defaults will apply too. `tokens` is the task's default limit."""
    if isinstance(lm, Backend):
        decoding, model_defaults = lm.prepare(decoding, tokens, model_defaults)
        # `do_sample` keeps lm-eval's cache, which holds one reply for all K, out of the way.
        return decoding, decoding.as_kwargs() | {"do_sample": True}, model_defaults

    name = f"The stock backend {type(lm).__name__}" if lm else "An unknown backend"
    decoding.refuse((*STEERING, "top_n_sigma"), name, "Use --model analogy-hf.")
    decoding = decoding.with_limit(tokens)
    kwargs = decoding.as_kwargs() | {"do_sample": decoding.temperature > 0}
    if is_a(lm, "HFLM"):
        kwargs = _for_hf(lm, model_defaults) | kwargs
    elif is_a(lm, "VLLM"):
        _check_vllm(lm, model_defaults)
    else:
        decoding.refuse(("top_k", "min_p"), name, "Use --model analogy-api or analogy-hf.")
        kwargs = {key: value for key, value in kwargs.items() if key not in ("top_k", "min_p")}
        if is_a(lm, "TemplateAPI"):
            kwargs["seed"] = None  # lm-eval would send one seed with every request
            model_defaults = True  # nothing here can switch a server's own truncation off
        if (
            is_a(lm, "OpenAIChatCompletion")
            and decoding.temperature != 1
            and re.search("5|o[134]", lm.model)
        ):
            raise InputError(
                f"openai-chat-completions forces temperature 1 on a model named {lm.model}. Use "
                "--model analogy-api, or ask for temperature=1."
            )
    return decoding, kwargs, model_defaults


def _for_hf(lm: Any, model_defaults: bool) -> dict[str, Any]:
    config = lm.model.generation_config
    config.max_new_tokens = None  # it would override the limit, and lm-eval cannot pass another
    if model_defaults:
        return {}
    stated = {
        n: off
        for n, off in GENERATION_CONFIG_OFF.items()
        if getattr(config, n, None) not in (None, off)
    }
    return stated | {"top_k": 0}


def _check_vllm(lm: Any, model_defaults: bool) -> None:
    if lm.data_parallel_size > 1:
        raise InputError(
            "vllm's data-parallel replicas share one seed, so they would repeat each other's "
            "samples. Use tensor_parallel_size, or `vllm serve` with --model analogy-api."
        )
    if model_defaults:
        raise InputError(
            "The vllm backend never applies a model's generation config, so it cannot honour "
            "model_defaults=true. Give top_k and top_p in --gen_kwargs."
        )


def check_context(lm: Any, prompts: Iterable[str], tokens: int) -> None:
    """Before any task generates. A stock backend would silently cut an overlong prompt."""
    tokenises = is_a(lm, "HFLM", "VLLM") or getattr(lm, "tokenized_requests", False)
    if tokenises:
        lengths = [len(lm.tok_encode(prompt)) for prompt in prompts if isinstance(prompt, str)]
        if lengths and max(lengths) + tokens > lm.max_length:
            raise ContextError(max(lengths), tokens, lm.max_length)


def lacks_chat_template(lm: Any) -> bool:
    return is_a(lm, "HFLM", "VLLM") and not (
        lm.tokenizer.chat_template or getattr(lm, "hf_chat_template", None)
    )


@contextmanager
def thinking_off(lm: Any) -> Iterator[None]:
    """While our prompts are rendered, unless the user chose. Other tasks keep their own."""
    if not is_a(lm, "HFLM", "VLLM"):
        yield
        return
    before = lm.chat_template_args, lm.enable_thinking
    lm.chat_template_args = TEMPLATE_DEFAULTS | lm.chat_template_args
    if is_a(lm, "VLLM"):  # it passes this argument itself
        del lm.chat_template_args["enable_thinking"]
        lm.enable_thinking = bool(lm.enable_thinking)
    try:
        yield
    finally:
        lm.chat_template_args, lm.enable_thinking = before
