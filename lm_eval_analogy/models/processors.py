"""Logits processors: the user's own, and what a model's `generation_config.json` asks for."""

from collections.abc import Callable
from typing import Any

from transformers import GenerationConfig

from lm_eval_analogy import plugins
from lm_eval_analogy.decoding.sample import Processor
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.settings import GENERATION_CONFIG_OFF, Decoding

_LIBRARY_TOP_K = 50
_HONOURED = ("top_k", "top_p", "min_p", "repetition_penalty")


def import_processor(path: str) -> Callable[[], Processor]:
    factory = plugins.load(path, "logits_processor")
    try:
        if not callable(factory()):
            raise TypeError("what it makes cannot be called")
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Cannot use logits_processor={path}: {error}. Name a LogitsProcessor class, or a "
            "function that makes one, that takes no arguments."
        ) from error
    return factory


def with_model_defaults(decoding: Decoding, config: GenerationConfig) -> Decoding:
    """Fill the truncation rules that the user left open, as `model.generate` would."""
    stated: dict[str, Any] = {name: getattr(config, name, None) for name in GENERATION_CONFIG_OFF}
    for name, value in stated.items():
        if name not in _HONOURED and value not in (None, GENERATION_CONFIG_OFF[name]):
            raise InputError(
                f"model_defaults=true asks for this model's {name}={value}, which analogy-hf cannot "
                "honour. Use --model hf, or leave model_defaults out."
            )
    if stated["top_k"] is None:
        stated["top_k"] = _LIBRARY_TOP_K
    rules = ("top_k", "top_p", "min_p")
    return decoding.model_copy(update={n: stated[n] for n in rules if getattr(decoding, n) is None})
