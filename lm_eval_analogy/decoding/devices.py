"""Choosing a device, sending arrays to it, and giving memory back."""

import ctypes
import gc
import platform
from typing import Any

import torch
from numpy.typing import NDArray


def choose_device(asked: str | None) -> str:
    """A GPU if there is one, unless another was asked for. lm-eval asks for `cuda:0` by default."""
    device = asked or "cuda"
    return "cpu" if device.startswith("cuda") and not torch.cuda.is_available() else device


def input_device(model: Any) -> torch.device:
    """Offloaded weights are on the meta device. accelerate moves inputs to where they run."""
    device: torch.device = model.device
    return torch.device("cpu") if device.type == "meta" else device


def upload(array: NDArray[Any], device: torch.device) -> torch.Tensor:
    """Without waiting for the work that a GPU has queued."""
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")


def release_freed_memory() -> None:
    """glibc keeps a dropped weight's memory, and its replacement does not fit the hole."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def free_memory() -> None:
    gc.collect()
    release_freed_memory()
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
