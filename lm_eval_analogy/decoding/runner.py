"""Runs the model's own modules on a packed row of tokens, with our attention in place of its own."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel

from lm_eval_analogy.decoding.attention import Step
from lm_eval_analogy.errors import InputError

PACKED = "analogy_packed"
_step: ContextVar[Step] = ContextVar("step")


class UnsupportedModelError(InputError):
    """The decode loop would not reproduce this model's logits."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"The decode loop cannot run this model: {reason}. Run it with the stock backend "
            "(--model hf), or serve it and use --model analogy-api."
        )


@dataclass(frozen=True)
class _Window:
    """Stands in for a mask, so that the model itself tells each layer how far back to look."""

    size: int | None


def _mask(*_: Any, local_size: int | None = None, **__: Any) -> _Window:
    return _Window(local_size)


def _attention(
    module: torch.nn.Module,
    query: torch.Tensor,  # [1, heads, tokens, dim]
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: object,
    scaling: float | None = None,
    softcap: float | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    if not isinstance(attention_mask, _Window):
        raise UnsupportedModelError("it builds an attention mask of its own")
    for name, option in options.items():
        if isinstance(option, torch.Tensor) and name not in ("position_ids", "cache_position"):
            raise UnsupportedModelError(f"its attention takes the extra input {name!r}")
    output = _step.get().attend(
        query[0].transpose(0, 1),
        key[0].transpose(0, 1),
        value[0].transpose(0, 1),
        scaling=query.shape[-1] ** -0.5 if scaling is None else scaling,
        window=attention_mask.size,
        softcap=softcap,
    )
    return output[None], None


@contextmanager
def attention_by(model: PreTrainedModel, implementation: str) -> Iterator[None]:
    """Put the model in evaluation mode with that attention, and put it back afterwards."""
    AttentionInterface.register(PACKED, _attention)
    AttentionMaskInterface.register(PACKED, _mask)
    config = model.config.get_text_config()
    before = config._attn_implementation
    training = [module for module in model.modules() if module.training]
    try:
        config._attn_implementation = implementation
        model.eval()
        yield
    finally:
        config._attn_implementation = before
        for module in training:
            module.training = True


def input_device(model: PreTrainedModel) -> torch.device:
    """Offloaded weights are on the meta device. accelerate moves inputs to where they run."""
    return torch.device("cpu") if model.device.type == "meta" else model.device


@torch.inference_mode()
def run(model: PreTrainedModel, tokens: Sequence[int], step: Step, **options: Any) -> Any:
    """The model's output for one pass."""
    inputs = torch.tensor([tokens, step.positions.tolist()], device=input_device(model))
    reset = _step.set(step)
    try:
        return model(
            input_ids=inputs[:1],
            position_ids=inputs[1:],
            # Without a mask, transformers looks for packed sequences and waits for the device.
            attention_mask=torch.ones_like(inputs[:1], dtype=torch.bool),
            use_cache=False,
            **options,
        )
    finally:
        _step.reset(reset)


def forward(model: PreTrainedModel, tokens: Sequence[int], step: Step, keep: int = 0) -> Any:
    """The logits [tokens, vocabulary] of the last `keep` tokens, or of all of them."""
    return run(model, tokens, step, logits_to_keep=keep).logits[0]
