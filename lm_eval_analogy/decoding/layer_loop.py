"""Running one transformer block twice."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn
from transformers import PreTrainedModel

from lm_eval_analogy.decoding.decoder import Decoder
from lm_eval_analogy.decoding.devices import input_device, upload
from lm_eval_analogy.decoding.sample import Sample
from lm_eval_analogy.errors import InputError


def block_at(depth: float, layers: int) -> int:
    """The ceiling of `depth * layers`, counted from 1. In floats, 0.1 * 3 * 10 is above 3."""
    return max(1, math.ceil(round(depth * layers, 9)))


def blocks(model: PreTrainedModel) -> nn.ModuleList:
    layers = model.config.get_text_config().num_hidden_layers
    for module in model.get_decoder().modules():
        if isinstance(module, nn.ModuleList) and len(module) == layers:
            return module
    raise InputError("This model's blocks are not in one list, so none can be looped.")


@dataclass
class LayerLoop(Decoder):
    """The block at this share of the model's depth runs twice at every position."""

    depth: float

    def start(self, model: PreTrainedModel, tokenizer: Any) -> None:
        self.loop_block = block_at(self.depth, len(blocks(model)))

    def notes(self, sample: Sample) -> dict[str, Any]:
        return {"loop_block": self.loop_block}


@dataclass
class Selection:
    rows: Sequence[bool] = ()
    """Which rows take the second output. They end a pass, and no prefill's output is read."""


@contextmanager
def looped(model: PreTrainedModel, block: int | None) -> Iterator[Selection]:
    """Feed the output of a block, counted from 1, through it again with the same position ids."""
    selection = Selection()
    if block is None:
        yield selection
        return

    def again(module: nn.Module, args: Any, kwargs: Any, output: Any) -> Any:
        once = output[0] if isinstance(output, tuple) else output
        if args:
            repeated = module.forward(once, *args[1:], **kwargs)
        else:
            repeated = module.forward(**kwargs | {"hidden_states": once})
        if not all(selection.rows) and (count := len(selection.rows)) <= once.shape[1]:
            twice = (repeated[0] if isinstance(repeated, tuple) else repeated)[:, -count:]
            chosen = upload(np.array(selection.rows), twice.device)[:, None]
            twice.copy_(twice.where(chosen, once[:, -count:]))
        return repeated

    with blocks(model)[block - 1].register_forward_hook(again, with_kwargs=True):
        yield selection


@torch.inference_mode()
def divergence(model: PreTrainedModel, texts: Sequence[Sequence[int]], depth: float) -> float:
    """KL(plain || looped) in nats, as the mean over all positions of the tokenised texts."""
    block = block_at(depth, len(blocks(model)))
    values = []
    for text in texts:
        ids = torch.tensor([text], device=input_device(model))
        plain = model(input_ids=ids, use_cache=False).logits[0].float().log_softmax(-1)
        with looped(model, block):
            other = model(input_ids=ids, use_cache=False).logits[0].float().log_softmax(-1)
        values.append((plain.exp() * (plain - other)).nansum(-1))
    return float(torch.cat(values).mean())
