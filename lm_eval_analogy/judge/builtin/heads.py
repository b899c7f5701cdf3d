"""The judge's heads: from the backbone's states to a score and two domains."""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from lm_eval_analogy.judge.builtin.features import VIEWS, States
from lm_eval_analogy.judge.builtin.spec import Spec

_QUALITY_READS = {"verdict": [-2, -1], "end": [-2, -1], "candidate": [-2, -1], "source": [-1]}
"""The views from which the score is drawn, and at which of the layers."""
_PULL = 0.5
"""How strongly a candidate that is much like its source is drawn to the source's domain."""
_STRETCH = ((1.0, 2.5, 3.3, 5.0), (1.0, 2.5, 3.5, 5.0))
"""Expected grades, and the scores that they become. An expectation keeps to the middle, so as it is
it would call far fewer analogies good than the labels do."""
_DOUBT, _NOT_GOOD = 0.1, 3.4
"""With this chance of the lowest grade, a candidate scores at most that. A fluent sentence that is
unrelated gets odds for both 1 and 5, whose mean may pass for good."""


class Reading(NamedTuple):
    score: float
    domain: int
    source_domain: int
    profile: list[float]
    """The candidate's weight for each domain."""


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
    def verdicts(self, states: States) -> list[Reading]:
        grades = self(self.inputs(states.views), states.likeness).softmax(1)
        scores = np.interp((grades @ torch.arange(1.0, 6.0)).numpy(), *_STRETCH).round(2)
        scores = np.minimum(scores, np.where(grades[:, 0] >= _DOUBT, _NOT_GOOD, 5.0))
        candidate, source = (self.topics(states.views, view) for view in ("candidate", "source"))
        of_source = (source @ self.domains).argmax(1, keepdim=True)
        pull = _PULL * (candidate * source).sum(1, keepdim=True).clamp(0) ** 3
        profiles = (candidate @ self.domains).scatter_add(1, of_source, pull).double()
        columns = scores, profiles.argmax(1), of_source[:, 0], profiles.round(decimals=3)
        return [Reading(*row) for row in zip(*(c.tolist() for c in columns), strict=True)]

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
