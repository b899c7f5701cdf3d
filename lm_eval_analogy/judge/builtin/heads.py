"""The judge's heads: from the backbone's states to a score and two domains."""

from pathlib import Path
from typing import Self

import torch
from safetensors.torch import load_file, save_file
from torch import nn

from lm_eval_analogy.judge.builtin.features import VIEWS, States
from lm_eval_analogy.judge.builtin.spec import Spec

_UPPER, _ENDS = [-2, -1], [0, -1]
READS = {
    "quality": {"verdict": _UPPER, "end": _UPPER, "candidate": _UPPER, "source": [-1]},
    "domain": {"candidate": _ENDS, "new": _ENDS},
    "source_domain": {"source": _ENDS},
}
"""The views that each head reads, and at which of the layers."""


class Heads(nn.Module):
    """Quality is a network with one hidden layer. A candidate's domain is a linear head's, mixed
    with its source's as far as the network finds that the candidate stays with the source."""

    mean: torch.Tensor
    scale: torch.Tensor

    def __init__(self, shape: torch.Size, measures: int, hidden: int, domains: int) -> None:
        """`shape` is that of one pair's views, and `measures` the length of its likeness."""
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("scale", torch.ones(shape))
        sizes = {name: shape[-1] * sum(map(len, read.values())) for name, read in READS.items()}
        self.likeness = nn.Sequential(nn.BatchNorm1d(measures), nn.Linear(measures, hidden))
        self.hidden = nn.Linear(sizes["quality"], hidden)
        self.grades, self.stays = nn.Linear(hidden, 5), nn.Linear(hidden, 1)
        self.domain = nn.Linear(sizes["domain"], domains)
        self.source_domain = nn.Linear(sizes["source_domain"], domains)

    def inputs(self, views: torch.Tensor) -> dict[str, torch.Tensor]:
        """Standardised, and scaled so that a head's weights are of the usual size."""
        x = (views.float() - self.mean) / self.scale / views.shape[-1] ** 0.5
        return {
            name: torch.cat(
                [x[:, VIEWS.index(view), at].flatten(1) for view, at in read.items()], 1
            )
            for name, read in READS.items()
        }

    def forward(
        self, inputs: dict[str, torch.Tensor], likeness: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The probabilities of the five grades, of the candidate's domain and of the source's."""
        hidden = nn.functional.gelu(self.hidden(inputs["quality"]) + self.likeness(likeness))
        hidden = nn.functional.dropout(hidden, 0.3, self.training)
        own = self.domain(inputs["domain"]).softmax(1)
        source = self.source_domain(inputs["source_domain"]).softmax(1)
        return (
            self.grades(hidden).softmax(1),
            own.lerp(source, self.stays(hidden).sigmoid()),
            source,
        )

    @torch.inference_mode()
    def verdicts(self, states: States) -> list[tuple[float, int, int]]:
        """Each pair's expected grade, its likeliest domain and its source's."""
        found = []
        for views, likeness in zip(
            states.views.split(256), states.likeness.split(256), strict=True
        ):
            grades, own, source = self(self.inputs(views), likeness)
            scores = [round(score, 2) for score in (grades @ torch.arange(1.0, 6.0)).tolist()]
            found += zip(scores, own.argmax(1).tolist(), source.argmax(1).tolist(), strict=True)
        return found

    def save(self, path: Path, spec: Spec) -> None:
        tensors = {name: tensor.half() for name, tensor in self.state_dict().items()}
        save_file(tensors, path, {"spec": spec.model_dump_json(exclude={"weights"})})

    @classmethod
    def load(cls, path: Path) -> Self:
        tensors = {name: tensor.float() for name, tensor in load_file(path).items()}
        hidden, measures = tensors["likeness.1.weight"].shape
        with torch.device("meta"):
            heads = cls(tensors["mean"].shape, measures, hidden, len(tensors["domain.bias"]))
        heads.load_state_dict(tensors, assign=True)
        return heads.eval()
