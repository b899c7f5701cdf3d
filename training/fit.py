"""Fitting the heads to the labels. The settings were chosen on the development split."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch.nn.functional import nll_loss
from tqdm import trange

from lm_eval_analogy.judge.builtin.features import States
from lm_eval_analogy.judge.builtin.heads import Heads
from training.corpus import Example
from training.design import SPEC

_BATCH = 128


@dataclass(frozen=True)
class Settings:
    hidden: int = 128
    epochs: int = 12
    rate: float = 0.01
    decay: float = 0.1
    dropped: float = 0.3
    """The share of the inputs that each step hides."""
    real_weight: float = 2.0
    """Of a small model's output, against a written candidate."""


def _grade(example: Example) -> int:
    """Labellers give an analogy with noise appended a 3. It must be well clear of a good one."""
    return min(example.score, 2) if example.origin == "made noise" else example.score


def fit(examples: Sequence[Example], states: States, settings: Settings = Settings()) -> Heads:
    torch.manual_seed(0)
    heads = Heads(
        states.views.shape[1:], states.likeness.shape[1], settings.hidden, len(SPEC.domains)
    )
    sample = states.views[::3].float()
    heads.mean, heads.scale = sample.mean(0).half().float(), sample.std(0).half().float()
    parts = [heads.inputs(views) for views in states.views.split(256)]
    inputs = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
    del parts, sample
    grades = torch.tensor([_grade(example) - 1 for example in examples])
    domains = torch.tensor([SPEC.domains.index(example.domain) for example in examples])
    sources = torch.tensor([SPEC.domains.index(example.source_domain) for example in examples])
    weights = torch.tensor([settings.real_weight if e.is_real else 1.0 for e in examples])

    optimizer = torch.optim.AdamW(heads.parameters(), weight_decay=settings.decay, fused=True)
    steps = len(examples) // _BATCH
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, settings.rate, settings.epochs * steps
    )
    for _ in trange(settings.epochs, desc="Fitting"):
        for rows in torch.randperm(len(examples))[: steps * _BATCH].view(steps, _BATCH):
            batch = {
                name: x[rows] * torch.dropout(torch.ones(x.shape[1]), settings.dropped, True)
                for name, x in inputs.items()
            }
            graded, own, source = heads(batch, states.likeness[rows])
            error = graded @ torch.arange(5.0) - grades[rows]
            of_grade = nll_loss((graded + 1e-9).log(), grades[rows], reduction="none") + error**2
            loss = (of_grade * weights[rows]).mean()
            loss += nll_loss((own + 1e-9).log(), domains[rows])
            loss += 0.3 * nll_loss((source + 1e-9).log(), sources[rows])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
    return heads.eval()
