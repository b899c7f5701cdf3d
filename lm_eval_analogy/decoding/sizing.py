"""How much to do at once on each kind of device."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from transformers import PreTrainedModel

from lm_eval_analogy.decoding.devices import input_device


@dataclass(frozen=True)
class Sizes:
    rows: int
    pass_tokens: int
    """The most tokens in one pass, unless there are more rows."""
    fetch_cost: float
    """To fetch a key takes as long as this many tokens' products with it."""
    fetch_bytes: int
    overlap_rows: int
    """A pass of this many rows keeps the device busy while the host prepares another."""
    padded_rows: int
    padded_tokens: int
    """These two limit a batch in the model's own cache."""
    first_slots: int
    """The packed cache's first size. Main memory costs nothing until it is written."""


CPU = Sizes(192, 384, 6, 4 << 20, sys.maxsize, 96, 1 << 14, sys.maxsize)
GPU = Sizes(4096, 8000, 40, 512 << 20, 1024, 1024, 1 << 18, 1 << 14)
_CPU_CACHE = 768 << 20
_FEWEST_SAMPLES = 8


def sizes_for(model: PreTrainedModel) -> Sizes:
    return GPU if input_device(model).type == "cuda" else CPU


def fitting_rows(model: PreTrainedModel) -> int:
    """On a GPU, the logits and the sampler's copies of them get a quarter of the free memory."""
    device, rows = input_device(model), sizes_for(model).rows
    if device.type != "cuda":
        return rows
    row_bytes = 12 * int(model.config.get_text_config().vocab_size)
    return max(1, min(rows, _free_bytes(device) // 4 // row_bytes))


def fitting_tokens(
    model: PreTrainedModel, token_bytes: Mapping[torch.device, int], longest_sample: int
) -> int:
    """How many tokens the cache may hold."""
    fitting = []
    for device, size in token_bytes.items():
        if device.type == "cuda":
            budget = _free_bytes(device) // 2
        else:
            # More rows are hardly faster on a CPU, and running out of memory kills the process.
            weights = 2 * sum(weight.numel() for weight in model.parameters())
            budget = max(_CPU_CACHE, weights // 8, _FEWEST_SAMPLES * longest_sample * size)
            if hasattr(os, "sysconf"):
                budget = min(budget, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4)
        fitting.append(budget // size)
    return min(fitting, default=longest_sample)


def _free_bytes(device: torch.device) -> int:
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached
