"""Loading the first layers of the judge's model, one at a time, so that memory stays low."""

import copy
import json
import re
from pathlib import Path

import torch
from huggingface_hub import try_to_load_from_cache
from safetensors import safe_open
from torch import nn
from transformers import AutoConfig, AutoModel, PreTrainedModel
from transformers.utils.hub import cached_file

from lm_eval_analogy.decoding.devices import release_freed_memory
from lm_eval_analogy.decoding.int8 import Int8Linear, exact_bits

_INDEX = "model.safetensors.index.json"
_BITS = {"int8": 8, "int7": 7}


def default_precision(device: torch.device) -> str:
    """8-bit weights on x86, with 7-bit activations where the processor lacks VNNI."""
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.is_bf16_supported() else "float32"
    bits = exact_bits() if device.type == "cpu" else None
    return f"int{bits}" if bits else "float32"


def load_backbone(
    name: str, revision: str | None, layers: int, device: torch.device, precision: str
) -> PreTrainedModel:
    config = copy.deepcopy(AutoConfig.from_pretrained(name, revision=revision))
    config.num_hidden_layers = layers
    with torch.device("meta"):
        model: PreTrainedModel = AutoModel.from_config(config)
    model.norm = nn.Identity()
    model.rotary_emb = type(model.rotary_emb)(config).to(device)
    keys, paths = [key for key, _ in model.named_parameters()], weight_files(name, revision, layers)
    dtype = torch.bfloat16 if precision == "bfloat16" else torch.float32
    for key in keys:
        # Opened anew each time, so that pages which have been read leave the process's memory.
        with safe_open(paths[f"model.{key}"], "pt") as file:
            weight = file.get_tensor(f"model.{key}")
        place = key.removesuffix(".weight")
        module = model.get_submodule(place)
        if isinstance(module, nn.Linear) and precision in _BITS:
            model.set_submodule(place, Int8Linear(weight, _BITS[precision]))
            release_freed_memory()
        elif isinstance(module, nn.Embedding):  # few of its rows are ever read
            module.weight = nn.Parameter(weight.to(device), requires_grad=False)
            module.register_forward_hook(lambda module, args, output: output.to(dtype))
        else:
            module.weight = nn.Parameter(weight.to(device, dtype), requires_grad=False)
    model.eval()
    return model


def weight_files(name: str, revision: str | None, layers: int) -> dict[str, str]:
    """The file of each weight of the first layers. No other file is downloaded."""
    index = json.loads(Path(str(cached_file(name, _INDEX, revision=revision))).read_bytes())
    shards = {
        key: shard
        for key, shard in index["weight_map"].items()
        if "embed_tokens" in key or ((n := re.search(r"layers\.(\d+)", key)) and int(n[1]) < layers)
    }
    paths = {
        shard: str(cached_file(name, shard, revision=revision)) for shard in {*shards.values()}
    }
    return {key: paths[shard] for key, shard in shards.items()}


def is_downloaded(name: str, revision: str | None) -> bool:
    return Path(name).is_dir() or bool(try_to_load_from_cache(name, _INDEX, revision=revision))
