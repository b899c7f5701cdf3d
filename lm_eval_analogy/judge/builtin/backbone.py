"""Loading the first layers of the judge's model, one at a time, so that memory stays low."""

import copy
import json
from pathlib import Path

import torch
from safetensors import safe_open
from torch import nn
from transformers import AutoConfig, AutoModel, PreTrainedModel
from transformers.utils import cached_file

from lm_eval_analogy.decoding.int8 import Int8Linear, exact_bits
from lm_eval_analogy.decoding.onednn import release_freed_memory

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
    """Only the files that hold these layers are downloaded."""
    config = copy.deepcopy(AutoConfig.from_pretrained(name, revision=revision))
    config.num_hidden_layers = layers
    with torch.device("meta"):
        model: PreTrainedModel = AutoModel.from_config(config)
    model.norm = nn.Identity()
    model.rotary_emb = type(model.rotary_emb)(config).to(device)
    index = json.loads(Path(_file(name, revision, "model.safetensors.index.json")).read_bytes())
    keys = [key for key, _ in model.named_parameters()]
    shards = {index["weight_map"][f"model.{key}"] for key in keys}
    paths = {shard: _file(name, revision, shard) for shard in shards}
    dtype = torch.bfloat16 if precision == "bfloat16" else torch.float32
    for key in keys:
        # Opened anew each time, so that pages which have been read leave the process's memory.
        with safe_open(paths[index["weight_map"][f"model.{key}"]], "pt") as file:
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
    return model.eval()


def _file(name: str, revision: str | None, file: str) -> str:
    return str(cached_file(name, file, revision=revision))
