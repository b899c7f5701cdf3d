"""The record that every stage takes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from lm_eval_analogy.metrics.catalogue import Metric
from lm_eval_analogy.recipe import Origin, Recipe, Sampling, Scoring
from lm_eval_analogy.records import Item
from lm_eval_analogy.settings import TaskSettings

Form = Literal["single", "listed", "recall"]
"""What a reply holds: one analogy, all K, or the rest of a sentence."""


@dataclass(eq=False)
class Run:
    """One task on one model."""

    task: str
    dataset: str
    items: list[Item]
    k: int
    settings: TaskSettings
    model: Origin
    sampling: Sampling
    form: Form = "single"
    available: int = 0
    """How many sources the dataset has before any limit."""
    scored: bool = True
    """False under `--predict_only`."""
    keep_replies: bool = True
    """False where the caller has them, and wants no files."""
    facts: dict[str, Any] = field(default_factory=dict)
    """Anything else that the results say about it."""

    # From `prepare`.
    scoring: Scoring | None = None
    metrics: dict[str, Metric] = field(default_factory=dict)
    """Ours and the user's."""
    # From `generate` and `save`.
    request: dict[str, Any] = field(default_factory=dict)
    """The sampling arguments as the backend got them."""
    generations_file: Path | None = None
    # From `measure`.
    figures: dict[str, float | str] = field(default_factory=dict)
    withheld: list[str] = field(default_factory=list)
    unjudged: bool = False
    """Figures are withheld for want of verdicts, which a later run asks for again."""

    @property
    def recipe(self) -> Recipe:
        assert self.scoring, "it has not been prepared"
        return Recipe(model=self.model, sampling=self.sampling, scoring=self.scoring)

    @property
    def judged(self) -> bool:
        return bool(self.scoring and self.scoring.judge)

    @property
    def judged_here(self) -> bool:
        """Whether its judge needs this machine's memory."""
        return self.judged and not self.settings.judge_model

    def labels(self) -> dict[str, str]:
        return self.settings.model_dump(include={"model_label", "method_label"}, exclude_none=True)


@dataclass
class Output:
    """Where a command's files go."""

    path: Path | None
    """`--output_path`, as the user gave it."""
    folder: Path
    """The model's folder in it."""
