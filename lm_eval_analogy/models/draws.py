"""The units of work of our models."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from lm_eval_analogy.records import Brief, Reply
from lm_eval_analogy.settings import Decoding


@dataclass(frozen=True, eq=False)
class Draw:
    """One sample to make."""

    prompt: str
    index: int
    brief: Brief | None
    guides: tuple[str, ...] = ()
    """Further prompts that steer it."""


Deliver = Callable[[Mapping[Draw, Reply]], None]


@dataclass(frozen=True)
class Job:
    """What the draws of one batch have in common."""

    decoding: Decoding
    seed: int
    model_defaults: bool
    folder: str
