"""The judge's heads: from the backbone's states to a score and two domains."""

from pathlib import Path
from typing import Self

import torch
from safetensors.torch import load_file, save_file
from torch import nn

from lm_eval_analogy.judge.builtin.features import VIEWS, States
from lm_eval_analogy.judge.builtin.spec import Spec

_QUALITY_READS = {"verdict": [-2, -1], "end": [-2, -1], "candidate": [-2, -1], "source": [-1]}
"""The views from which the score is drawn, and at which of the layers."""
_PULL = 0.5
"""How strongly a candidate that is much like its source is drawn to the source's domain."""


class Heads(nn.Module):
    """A network with one hidden layer gives the score, and a linear head any text's domain."""

    mean: torch.Tensor
    scale: torch.Tensor
    domains: torch.Tensor

    def __init__(self, shape: torch.Size, measures: int, hidden: int, domains: int) -> None:
        """`shape` is that of one pair's views, and `measures` the length of its likeness."""
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("scale", torch.ones(shape))
        self.register_buffer("domains", torch.zeros(shape[-1], domains))
        self.likeness = nn.Sequential(nn.BatchNorm1d(measures), nn.Linear(measures, hidden))
        self.hidden = nn.Linear(shape[-1] * sum(map(len, _QUALITY_READS.values())), hidden)
        self.grades = nn.Sequential(nn.GELU(), nn.Dropout(0.3), nn.Linear(hidden, 5))

    def inputs(self, views: torch.Tensor) -> torch.Tensor:
        """Standardised, and scaled so that each view is about as long as a unit vector."""
        x = (views.float() - self.mean) / self.scale / views.shape[-1] ** 0.5
        return torch.cat(
            [x[:, VIEWS.index(v), at].flatten(1) for v, at in _QUALITY_READS.items()], 1
        )

    def topics(self, views: torch.Tensor, view: str) -> torch.Tensor:
        """The candidate's or the source's mean state at the last layer, in one space."""
        own = VIEWS.index("candidate")
        x = (views[:, VIEWS.index(view), -1].float() - self.mean[own, -1]) / self.scale[own, -1]
        return nn.functional.normalize(x, dim=1)

    def forward(self, inputs: torch.Tensor, likeness: torch.Tensor) -> torch.Tensor:
        """The logits of the five grades."""
        logits: torch.Tensor = self.grades(self.hidden(inputs) + self.likeness(likeness))
        return logits

    @torch.inference_mode()
    def verdicts(self, states: States) -> list[tuple[float, int, int]]:
        """Each pair's expected grade, its candidate's domain and its source's."""
        scores = self(self.inputs(states.views), states.likeness).softmax(1) @ torch.arange(
            1.0, 6.0
        )
        candidate, source = (self.topics(states.views, view) for view in ("candidate", "source"))
        of_source = (source @ self.domains).argmax(1, keepdim=True)
        pull = _PULL * (candidate * source).sum(1, keepdim=True).clamp(0) ** 3
        own = (candidate @ self.domains).scatter_add(1, of_source, pull).argmax(1)
        rows = zip(scores.tolist(), own.tolist(), of_source[:, 0].tolist(), strict=True)
        return [(round(score, 2), domain, source_domain) for score, domain, source_domain in rows]

    def save(self, path: Path, spec: Spec) -> None:
        tensors = {name: tensor.half() for name, tensor in self.state_dict().items()}
        save_file(tensors, path, {"spec": spec.model_dump_json(exclude={"weights"})})

    @classmethod
    def load(cls, path: Path) -> Self:
        tensors = {name: tensor.float() for name, tensor in load_file(path).items()}
        hidden, measures = tensors["likeness.1.weight"].shape
        with torch.device("meta"):
            heads = cls(tensors["mean"].shape, measures, hidden, tensors["domains"].shape[1])
        heads.load_state_dict(tensors, assign=True)
        return heads.eval()
