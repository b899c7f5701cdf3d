"""Loading a checkpoint for text, in as little memory as its numbers need."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import HFValidationError
from safetensors import safe_open
from torch import nn
from torch.nn.modules.module import register_module_parameter_registration_hook
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
)
from transformers.utils.hub import cached_file

from lm_eval_analogy.decoding.held import can_hold

_NARROW = {"BF16": torch.bfloat16, "F16": torch.float16}


def default_dtype(on_cpu: bool) -> str:
    """A checkpoint's own precision, except on a CPU, where most have no fast 16-bit products."""
    return "float32" if on_cpu else "auto"


def causal_class(config: Any) -> Any:
    """Some checkpoints that also read images have no class for text alone."""
    kind = type(config)
    sees = kind not in MODEL_FOR_CAUSAL_LM_MAPPING and kind in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    return AutoModelForImageTextToText if sees else AutoModelForCausalLM


def hub_commit(name: str, arguments: Mapping[str, Any]) -> str | None:
    """The commit of a model from the hub, which names its folder in the hub's cache."""
    config = PurePosixPath(arguments.get("subfolder") or "", "config.json")
    where = {key: str(arguments[key]) for key in ("cache_dir", "revision") if arguments.get(key)}
    with suppress(HFValidationError):
        if not Path(name).exists():
            found = try_to_load_from_cache(name, str(config), **where)
            return Path(found).parts[-1 - len(config.parts)] if isinstance(found, str) else None
    return None


def _stored_dtype(name: str, **where: Any) -> torch.dtype | None:
    """The 16-bit type of all the checkpoint's matrices. A config's word for it may be wrong."""

    def fetch(file: str) -> str | None:
        return cached_file(name, file, _raise_exceptions_for_missing_entries=False, **where)

    paths = [fetch("model.safetensors")]
    if not paths[0] and (index := fetch("model.safetensors.index.json")):
        paths = [fetch(n) for n in {*json.loads(Path(index).read_bytes())["weight_map"].values()}]
    kinds = set()
    for path in filter(None, paths):
        with safe_open(path, "pt") as file:
            tensors = map(file.get_slice, file.keys())
            kinds |= {tensor.get_dtype() for tensor in tensors if len(tensor.get_shape()) == 2}
    return _NARROW.get(kinds.pop()) if len(kinds) == 1 else None


@contextmanager
def kept_narrow(name: str, config: Any, **where: Any) -> Iterator[None]:
    """A float32 model that loads in here keeps the checkpoint's 16-bit matrices as they lie in the
    file. It cannot run until `hold` has replaced them."""
    dtype = None if getattr(config, "quantization_config", None) else _stored_dtype(name, **where)

    def narrow(module: nn.Module, name: str, weight: nn.Parameter) -> nn.Parameter | None:
        wanted = dtype and weight.is_meta and weight.dtype != dtype
        return nn.Parameter(weight.to(dtype)) if wanted and can_hold(module, name, weight) else None

    with register_module_parameter_registration_hook(narrow):  # type: ignore[arg-type]
        yield
