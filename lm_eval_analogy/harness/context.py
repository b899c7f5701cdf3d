"""What our tasks know about the evaluation that they are part of."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from lm_eval.config.group import AggMetricConfig
from numpy.typing import NDArray

from lm_eval_analogy.data.datasets import CUSTOM
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.harness.backends import loaded_origin
from lm_eval_analogy.harness.requests import OurModel
from lm_eval_analogy.pipeline.run import Run
from lm_eval_analogy.pipeline.tools import Tools
from lm_eval_analogy.recipe import Origin
from lm_eval_analogy.records import Item

if TYPE_CHECKING:
    from lm_eval_analogy.harness.task import AnalogyTask


@dataclass(eq=False)
class Context:
    """Our own commands hand one to each task. The tasks then only generate."""

    lm: Any
    runs: dict[str, Run]
    tools: Tools
    scope: str
    """Stored replies are reused only within it."""
    name: str | None = None
    """The user's name for the model, in place of its own."""
    undo: ExitStack = field(default_factory=ExitStack)
    """Takes back what a task changed in the model."""

    def __post_init__(self) -> None:
        if isinstance(self.lm, OurModel):
            self.lm.writer.attend(self.tools.purse)

    def hand_over(self) -> Callable[[], None]:
        """What to call when the run has finished. Only the first rank learns of that."""
        finished = self.lm.writer.hand_over() if isinstance(self.lm, OurModel) else lambda: None
        if self.lm.rank:
            finished()
        return finished

    @cached_property
    def origin(self) -> Origin:
        """Asked for once the model has been probed."""
        if isinstance(self.lm, OurModel):
            origin = self.lm.origin()
        else:
            origin = loaded_origin(self.lm, next(iter(self.runs.values())).model)
            if self.lm.rank:  # lm-eval gives all ranks one seed
                torch.manual_seed(torch.initial_seed() + self.lm.rank)
        return origin.model_copy(update={"name": self.name or origin.name})

    def embed(self, run: Run, texts: Sequence[str]) -> NDArray[np.float32]:
        assert run.scoring and run.scoring.embedding_model  # noqa: PT018
        return self.tools.embedder(run.scoring.embedding_model)(texts, quiet=True)

    def gather(self, task: AnalogyTask) -> None:
        """Put every rank's replies into the first rank's run."""
        parts = self.lm.gather_object(task.replies(), dst=0)
        if not self.lm.rank:
            replies = {key: value for part in parts for key, value in part.items()}
            for item in self.runs[task.task_name].items:
                item.replies = replies[item.doc["id"]]

    def after_generation(self, task: AnalogyTask) -> list[Item]:
        """Returns the items that lm-eval itself is to log and aggregate."""
        self.gather(task)
        return []

    def publish(self, run: Run) -> None:
        """Called as lm-eval collects a task's results."""


def check_together(runs: Sequence[Run]) -> None:
    if any(run.settings.data_file for run in runs) and all(run.dataset != CUSTOM for run in runs):
        raise InputError("data_file is read by the analogy_custom_* tasks alone. Run one of those.")
    prompted = [run for run in runs if run.settings.prompt_file and run.form != "recall"]
    if len({run.dataset for run in prompted}) < len(prompted):
        raise InputError(
            "prompt_file replaces each task's prompt, so these tasks would repeat each other. Run "
            "one task for each dataset, as --tasks analogy_base does."
        )


def list_group_metrics(groups: Iterable[Any], runs: dict[str, Run]) -> None:
    """One of our groups reports each metric that all its tasks have, and weighs them equally."""
    for group in groups:
        if (group.metadata or {}).get("all_metrics"):
            members = [runs[t.task_name] for t in group.get_all_tasks() if t.task_name in runs]
            lists = [run.items[0].metrics for run in members]
            group.aggregate_metric_list = [
                AggMetricConfig(metric=name, weight_by_size=False)
                for name in (lists[0] if lists else ())
                if all(name in metrics for metrics in lists)
            ]
