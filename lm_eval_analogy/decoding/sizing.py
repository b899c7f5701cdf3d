"""How many rows to decode at once."""

import os

import torch
from transformers import PreTrainedModel

from lm_eval_analogy.decoding.runner import input_device

_CPU_ROWS = 96  # more is hardly faster, and takes more memory than the stock harness does
_GPU_ROWS = 4096
_CPU_CACHE_FLOOR = 2 << 30


def fitting_rows(model: PreTrainedModel, tokens_per_row: float, keys_per_row: int) -> int:
    """The most rows that fit the memory even if each of them runs to the token limit.

    `tokens_per_row` is a row's share of the cache, and `keys_per_row` all that it attends to.
    """
    config = model.config.get_text_config()
    heads = config.num_attention_heads
    head_dim = getattr(config, "head_dim", None) or config.hidden_size // heads
    kv_heads = getattr(config, "num_key_value_heads", None) or heads
    cache = tokens_per_row * 2 * kv_heads * head_dim * (config.num_hidden_layers + 1)
    working = 3 * config.vocab_size + 32 * config.hidden_size + 8 * heads * keys_per_row

    weights: dict[torch.device, int] = {}
    for parameter in model.parameters():
        device = input_device(model) if parameter.is_meta else parameter.device
        weights[device] = weights.get(device, 0) + parameter.nbytes
    rows = []
    for device, size in weights.items():
        # A model spread over devices has each layer's cache beside that layer's weights.
        per_row = (cache * size / sum(weights.values()) + working) * model.dtype.itemsize
        most = _GPU_ROWS if device.type == "cuda" else _CPU_ROWS
        rows.append(min(most, int(_budget(device, size) / per_row)))
    return max(1, min(rows))


def _budget(device: torch.device, weights: int) -> float:
    if device.type == "cuda":
        free, _ = torch.cuda.mem_get_info(device)
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return 0.85 * (free + cached)
    # Running out of main memory kills the process, so stay near what the weights already take.
    budget = float(max(_CPU_CACHE_FLOOR, weights))
    if hasattr(os, "sysconf"):
        installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        budget = min(budget, (installed - weights) / 2)
    return budget


def prefill_tokens(model: PreTrainedModel, rows: int, keys_per_row: int) -> int:
    """The most prompt tokens in one pass."""
    most = 8192 if input_device(model).type == "cuda" else 512
    return max(16, min(most, 32 * rows, most * 1024 // keys_per_row))
