"""Choosing a device, and giving memory back."""

import gc

import torch


def choose_device(asked: str | None) -> str:
    """A GPU if there is one, unless another was asked for. lm-eval asks for `cuda:0` by default."""
    device = asked or "cuda"
    return "cpu" if device.startswith("cuda") and not torch.cuda.is_available() else device


def free_memory() -> None:
    gc.collect()
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
