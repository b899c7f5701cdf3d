"""The judge's heads: from the backbone's states to a score and two domains."""

from pathlib import Path
from typing import Self

import torch
from safetensors.torch import load_file, save_file
from torch import nn

from lm_eval_analogy.judge.builtin.spec import Spec


class Heads(nn.Module):
    mean: torch.Tensor
    scale: torch.Tensor

    def __init__(self, shape: torch.Size, hidden: int, domains: int) -> None:
        """`shape` is that of one pair's states: views, layers and width."""
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("scale", torch.ones(shape))
        self.hidden = nn.Linear(shape.numel(), hidden)
        self.grades = nn.Linear(hidden, 5)
        self.domain = nn.Linear(shape.numel(), domains)

    def forward(self, states: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        x = ((states - self.mean) / self.scale).flatten(1)
        return self.grades(self.hidden(x).relu()), self.domain(x)

    @torch.inference_mode()
    def verdicts(self, states: torch.Tensor) -> list[tuple[float, int, int]]:
        grades, domains = self(states)
        scores = grades.softmax(1) @ torch.arange(1.0, 6.0)
        return [(round(s, 2), d, d) for s, d in zip(scores.tolist(), domains.argmax(1).tolist())]

    def save(self, path: Path, spec: Spec) -> None:
        tensors = {name: tensor.half() for name, tensor in self.state_dict().items()}
        save_file(tensors, path, {"spec": spec.model_dump_json(exclude={"weights"})})

    @classmethod
    def load(cls, path: Path) -> Self:
        tensors = {name: tensor.float() for name, tensor in load_file(path).items()}
        with torch.device("meta"):
            heads = cls(
                tensors["mean"].shape, len(tensors["hidden.bias"]), len(tensors["domain.bias"])
            )
        heads.load_state_dict(tensors, assign=True)
        return heads.eval()
