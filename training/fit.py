"""Fitting the heads to the labels. The settings were chosen on the development split."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch.nn.functional import cross_entropy
from tqdm import trange

from lm_eval_analogy.judge.builtin.features import States
from lm_eval_analogy.judge.builtin.heads import Heads
from training.corpus import Example
from training.design import SPEC

_BATCH = 128


@dataclass(frozen=True)
class Settings:
    hidden: int = 128
    epochs: int = 8
    rate: float = 0.02
    decay: float = 1.0
    dropped: float = 0.6
    """The share of the inputs that each step hides."""
    real_weight: float = 2.0
    """Of a small model's output, against a written candidate."""


def _grades(example: Example) -> list[int]:
    """From 0. Labellers give an analogy with noise appended a 3, too near to a good one."""
    most = 2 if example.origin == "made noise" else 5
    return [min(score, most) - 1 for score in example.scores]


def _shares(votes: Iterable[Sequence[int]], choices: int) -> torch.Tensor:
    """[examples, choices]: the share of an example's labellings that made each choice."""
    return torch.tensor([[row.count(n) / len(row) for n in range(choices)] for row in votes])


def fit(examples: Sequence[Example], states: States, settings: Settings = Settings()) -> Heads:
    torch.manual_seed(0)
    heads = Heads(
        states.views.shape[1:], states.likeness.shape[1], settings.hidden, len(SPEC.domains)
    )
    sample = states.views[::3].float()
    heads.mean, heads.scale = sample.mean(0).half().float(), sample.std(0).half().float()
    _fit_domains(heads, examples, states)
    _fit_grades(heads, examples, states, settings)
    return heads.eval()


def _fit_domains(heads: Heads, examples: Sequence[Example], states: States) -> None:
    """Ridge regression, on every candidate and on each source once."""
    sources = list({example.source: n for n, example in enumerate(examples)}.values())
    x = torch.cat(
        [heads.topics(states.views, "candidate"), heads.topics(states.views[sources], "source")]
    )
    names = [e.domains for e in examples] + [[examples[n].source_domain] for n in sources]
    y = _shares(([SPEC.domains.index(name) for name in row] for row in names), len(SPEC.domains))
    heads.domains = torch.linalg.solve(
        x.T @ x + torch.eye(x.shape[1]), x.T @ (y - y.mean(0))
    ).contiguous()


def _fit_grades(
    heads: Heads, examples: Sequence[Example], states: States, settings: Settings
) -> None:
    inputs = torch.cat([heads.inputs(views) for views in states.views.split(256)])
    grades = _shares(map(_grades, examples), 5)
    weights = torch.tensor([settings.real_weight if e.is_real else 1.0 for e in examples])
    optimizer = torch.optim.AdamW(heads.parameters(), weight_decay=settings.decay, fused=True)
    steps = len(examples) // _BATCH
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, settings.rate, settings.epochs * steps
    )
    for _ in trange(settings.epochs, desc="Fitting"):
        for rows in torch.randperm(len(examples))[: steps * _BATCH].view(steps, _BATCH):
            kept = torch.dropout(torch.ones(inputs.shape[1]), settings.dropped, True)
            logits = heads(inputs[rows] * kept, states.likeness[rows])
            error = (logits.softmax(1) - grades[rows]) @ torch.arange(5.0)
            losses = cross_entropy(logits, grades[rows], reduction="none") + error**2
            optimizer.zero_grad()
            (losses * weights[rows]).mean().backward()
            optimizer.step()
            schedule.step()
