"""Making each of lm-eval's own backends give K independent samples, or saying why it cannot."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from lm_eval_analogy.decoding.devices import choose_device, free_memory
from lm_eval_analogy.decoding.held import Held
from lm_eval_analogy.decoding.loading import hub_commit
from lm_eval_analogy.decoding.templates import (
    end_tokens,
    hides_template,
    stated_end_tokens,
    template_arguments,
)
from lm_eval_analogy.errors import ContextError, InputError
from lm_eval_analogy.filters.reasoning import invites_reasoning, is_marker, opened_by
from lm_eval_analogy.harness.requests import OurModel
from lm_eval_analogy.models.base import Applied
from lm_eval_analogy.recipe import Origin
from lm_eval_analogy.settings import GENERATION_CONFIG_OFF, REASONING_TOKENS, STEERING, Decoding
from lm_eval_analogy.storage.hashing import digest

_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def is_a(lm: object, *names: str) -> bool:
    """By class name, because importing a backend needs its libraries."""
    return any(cls.__name__ in names for cls in type(lm).__mro__)


def is_local(lm: object) -> bool:
    return is_a(lm, "HFLM", "VLLM")


def scoring_device(backend: str, asked: object) -> str:
    """Where the embedder and a local judge run. vLLM leaves no room on its GPUs."""
    return "cpu" if backend.lower().startswith("vllm") else choose_device(str(asked or "") or None)


def loaded_origin(lm: Any, origin: Origin) -> Origin:
    """With what only a loaded model can say."""
    if not is_a(lm, "HFLM"):
        return origin
    int8 = any(isinstance(weight, Held) and weight.int8 for weight in lm.model.parameters())
    dtype = torch.int8 if int8 else lm.model.dtype
    found: dict[str, str | None] = {"revision": None, "dtype": str(dtype)}
    if isinstance(lm.pretrained, str):
        found["revision"] = hub_commit(lm.pretrained, origin.arguments | {"revision": lm.revision})
    else:
        adapted = "+peft" if getattr(lm.model, "peft_config", None) else ""
        name = (lm.config.name_or_path or type(lm.model).__name__) + adapted
        found |= {"name": name, "weights": _checksum(lm.model)}
    return origin.model_copy(update=found)


def _checksum(model: torch.nn.Module) -> str:
    """Changes with a step of training. Integer sums are exact on every device, and copy nothing."""
    tensors = (p.detach() for p in model.parameters() if not p.is_meta)
    words = (tensor.view(_INTEGERS[tensor.element_size()]) for tensor in tensors)
    active = getattr(model, "active_adapter", None) if getattr(model, "peft_config", None) else None
    return digest([int(w.sum(dtype=w.dtype)) for w in words], isinstance(active, str) and active)[
        :16
    ]


def release(lm: Any) -> None:
    """Free the weights of a model that was loaded for this command alone. It cannot run again."""
    if is_a(lm, "HFLM"):
        for tensor in (*lm.model.parameters(), *lm.model.buffers()):
            if isinstance(tensor, Held):
                tensor.drop()
            else:
                tensor.data = tensor.new_zeros(()).expand(tensor.shape)  # lm-eval still counts them
        free_memory()


def default_limit(lm: Any, prompts: Sequence[str], tokens: int) -> int:
    """`tokens`, and for a model that thinks whatever it is told, room for that too."""
    if not is_local(lm):
        return tokens
    starts = getattr(getattr(lm, "writer", None), "starts_to_think", lambda prompt: False)
    if not (invites_reasoning(prompts[0]) or starts(prompts[0])):
        return tokens
    room = lm.max_length - 2 * max(len(lm.tok_encode(prompt)) for prompt in prompts)
    return max(tokens, min(tokens + REASONING_TOKENS, int(room)))


def adapt(
    lm: Any, decoding: Decoding, tokens: int, model_defaults: bool, insist: bool, undo: ExitStack
) -> tuple[Applied, dict[str, Any]]:
    """The settings that will apply, and the same as this backend wants them. `tokens` is the
    default limit, and `undo` takes back any change."""
    if isinstance(lm, OurModel):
        applied = lm.writer.prepare(decoding, tokens, model_defaults, insist)
        # `do_sample` keeps lm-eval's cache, which holds one reply for all K, out of the way.
        kwargs = applied.decoding.as_kwargs() | {"do_sample": True}
        if applied.own_temperature:
            del kwargs["temperature"]
        return applied, kwargs

    name = f"The stock backend {type(lm).__name__}"
    decoding.refuse((*STEERING, "top_n_sigma"), name, "Use --model analogy-hf.")
    if is_a(lm, "SGLangLM", "TRTLLM") and "think" in str(lm.tokenizer.chat_template):
        raise InputError(
            f"{name} leaves this model's thinking on, and would cut it off. Serve the model, and "
            "use --model analogy-api."
        )
    decoding = decoding.with_limit(tokens)
    kwargs = decoding.as_kwargs() | {"do_sample": decoding.temperature > 0}
    if is_a(lm, "HFLM"):
        kwargs = _for_hf(lm, model_defaults, undo) | kwargs
    elif is_a(lm, "VLLM"):
        kwargs = _for_vllm(lm, model_defaults) | kwargs
    else:
        decoding.refuse(("top_k", "min_p"), name, "Use --model analogy-api or analogy-hf.")
        kwargs = {key: value for key, value in kwargs.items() if key not in ("top_k", "min_p")}
        if is_a(lm, "TemplateAPI"):
            if not is_a(lm, "AnthropicChat", "SGLANGGENERATEAPI"):  # which send none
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
    return Applied(decoding, model_defaults), kwargs


def _further_end_tokens(lm: Any, model: Any, key: str) -> dict[str, list[int]]:
    if not getattr(lm.tokenizer, "chat_template", None) or hides_template(lm.tokenizer):
        return {}
    ends = end_tokens(model, lm.tokenizer, template_arguments(lm.tokenizer, lm.chat_template_args))
    return {} if ends == stated_end_tokens(model, lm.tokenizer) else {key: sorted(ends)}


def _for_hf(lm: Any, model_defaults: bool, undo: ExitStack) -> dict[str, Any]:
    config = lm.model.generation_config
    undo.callback(setattr, config, "max_new_tokens", config.max_new_tokens)
    config.max_new_tokens = None  # it would override the limit, and lm-eval cannot pass another
    kwargs: dict[str, Any] = _further_end_tokens(lm, lm.model, "eos_token_id")
    if model_defaults:
        return kwargs
    stated = {
        n: off
        for n, off in GENERATION_CONFIG_OFF.items()
        if getattr(config, n, None) not in (None, off)
    }
    return kwargs | stated | {"top_k": 0}


def _for_vllm(lm: Any, model_defaults: bool) -> dict[str, Any]:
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
    return _further_end_tokens(lm, None, "stop_token_ids")


def check_prompts(lm: Any, prompts: Sequence[Any], tokens: int) -> None:
    """Before any task generates. A stock backend would silently cut an overlong prompt."""
    if is_local(lm) or is_a(lm, "SGLangLM", "TRTLLM") or getattr(lm, "tokenized_requests", False):
        lengths = [len(lm.tok_encode(prompt)) for prompt in prompts if isinstance(prompt, str)]
        if lengths and max(lengths) + tokens > lm.max_length:
            raise ContextError(max(lengths), tokens, lm.max_length)
    if isinstance(lm, OurModel) or not is_local(lm) or not invites_reasoning(prompts[0]):
        return
    if getattr(lm, "think_end_token", None) and opened_by(prompts[0]):
        raise InputError(
            "With think_end_token, this backend makes reasoning that was cut off look like an "
            "answer. Leave it out: the task removes reasoning itself."
        )
    added = getattr(lm.tokenizer, "added_tokens_decoder", {}).values()
    hidden = [t.content for t in added if t.special and is_marker(t.content)]
    if is_a(lm, "HFLM") and hidden and "<|channel|>" not in hidden:  # its channels' names remain
        raise InputError(
            f"The stock backend drops {hidden[0]}, so this model's reasoning cannot be told from "
            "its answer. Use --model analogy-hf."
        )


def has_chat_template(lm: Any) -> bool:
    if not is_local(lm):
        return True
    if is_a(lm, "HFLM") and hides_template(lm.tokenizer):
        raise InputError(
            "With mistral_common installed, the stock backend loads this model without its chat "
            "template. Use --model analogy-hf."
        )
    return bool(
        getattr(lm.tokenizer, "chat_template", True) or getattr(lm, "hf_chat_template", None)
    )


@contextmanager
def thinking_off(lm: Any) -> Iterator[None]:
    """While our prompts are rendered, unless the user chose. Other tasks keep their own."""
    if not is_local(lm):
        yield
        return
    changes: dict[str, Any] = {}
    arguments = template_arguments(lm.tokenizer, lm.chat_template_args)
    if is_a(lm, "VLLM"):  # it passes these two arguments itself
        del arguments["enable_thinking"]
        changes["enable_thinking"] = bool(lm.enable_thinking)
        if "chat_template" in arguments:
            changes["hf_chat_template"] = arguments.pop("chat_template")
    with ExitStack() as undo:
        for name, value in (changes | {"chat_template_args": arguments}).items():
            undo.callback(setattr, lm, name, getattr(lm, name))
            setattr(lm, name, value)
        yield
