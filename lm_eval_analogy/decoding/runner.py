"""Runs the model's own modules on a packed row of tokens, with our attention in place of its own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel

from lm_eval_analogy.decoding.attention import Step, Steps, Visibility

PACKED = "analogy_packed"
# cuDNN's attention makes a plan for each new shape.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_step: ContextVar[Step | Steps] = ContextVar("step")


def _mask(*_: Any, mask_function: Callable[..., torch.Tensor], **__: Any) -> Visibility:
    return Visibility(mask_function)


def _attention(
    module: torch.nn.Module,
    query: torch.Tensor,  # [1, heads, tokens, dim]
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: object,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: torch.Tensor | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    if not isinstance(attention_mask, Visibility):
        raise NotImplementedError("it builds an attention mask of its own")
    for name, option in options.items():
        if isinstance(option, torch.Tensor) and name not in ("position_ids", "cache_position"):
            raise NotImplementedError(f"its attention takes the extra input {name!r}")
    output = _step.get().attend(
        query[0].transpose(0, 1),
        key[0].transpose(0, 1),
        value[0].transpose(0, 1),
        attention_mask,
        query.shape[-1] ** -0.5 if scaling is None else scaling,
        softcap,
        s_aux,
    )
    return output[None], None


@contextmanager
def attention_by(model: PreTrainedModel, implementation: str | None) -> Iterator[None]:
    """Put the model in evaluation mode with that attention, or with its own, and put it back."""
    AttentionInterface.register(PACKED, _attention)
    AttentionMaskInterface.register(PACKED, _mask)
    config = model.config.get_text_config()
    before = config._attn_implementation
    training = [module for module in model.modules() if module.training]
    try:
        config._attn_implementation = implementation or before
        model.eval()
        with sdpa_kernel(_KERNELS):
            yield
    finally:
        config._attn_implementation = before
        for module in training:
            module.training = True


@torch.inference_mode()
def run(model: PreTrainedModel, step: Step | Steps, **options: Any) -> Any:
    """The model's output for one pass."""
    inputs = step.tokens[:2].long()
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


def forward(model: PreTrainedModel, step: Step, keep: int) -> torch.Tensor:
    """The logits [keep, vocabulary] of the last tokens."""
    count = step.tokens.shape[1]
    # Given a number, Gemma-4 drops the other tokens before its last layers.
    last = torch.arange(count - keep, count, device=step.tokens.device)
    logits: torch.Tensor = run(model, step, logits_to_keep=last).logits[0, -keep:]
    return logits
