"""Running under lm-eval's own command, or its `simple_evaluate`.

There lm-eval calls the tasks, and tells them nothing about the model, the output folder or each
other. So this file, and no other, reads its calling frames. If they are not as expected the run
stops, because no sampling setting could be checked.
"""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from lm_eval.utils import simple_parse_args_string

from lm_eval_analogy.errors import RunError
from lm_eval_analogy.harness import backends
from lm_eval_analogy.harness.context import Context, check_together, list_group_metrics
from lm_eval_analogy.pipeline.flow import score
from lm_eval_analogy.pipeline.measuring import aggregate
from lm_eval_analogy.pipeline.preparing import prepare
from lm_eval_analogy.pipeline.recording import cost_of, figures_of
from lm_eval_analogy.pipeline.run import Output, Run
from lm_eval_analogy.pipeline.saving import naming_the_remedy, save
from lm_eval_analogy.pipeline.tools import Tools
from lm_eval_analogy.recipe import Origin, Sampling
from lm_eval_analogy.records import Item
from lm_eval_analogy.settings import refuse_misspelt_settings
from lm_eval_analogy.storage.folders import cache_folder, model_folder, writable

if TYPE_CHECKING:
    from lm_eval_analogy.harness.task import AnalogyTask


def _frames() -> dict[str, Any]:
    """The variables of lm-eval's evaluator functions that are calling us, by function."""
    found: dict[str, Any] = {}
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__", "").startswith("lm_eval.evaluator"):
            found.setdefault(frame.f_code.co_name, frame.f_locals)
    return found


@contextmanager
def _reading_frames() -> Iterator[None]:
    try:
        yield
    except (KeyError, AttributeError) as error:
        raise RunError(
            f"The analogy tasks cannot see how this version of lm-eval runs them ({error!r}), so "
            "they cannot set the model up. Install lm_eval 0.4.13, or use `lm-eval-analogy run`."
        ) from None


@dataclass(eq=False)
class StockContext(Context):
    """Takes each run through the stages at the points where lm-eval calls its task."""

    tasks: list[AnalogyTask] = field(default_factory=list)
    groups: list[Any] = field(default_factory=list)
    output: Output = field(default_factory=lambda: Output(None, Path()))
    evaluation: object = None
    """An object of which each call of `evaluate` has its own."""
    owns_model: bool = False
    saved: bool = False

    @classmethod
    def of(cls, task: AnalogyTask, options: Mapping[str, Any]) -> StockContext | None:
        """One for all our tasks in an evaluation. None where a task is built outside any."""
        frames = _frames()
        if not frames and "tokenizer_name" not in options:  # which only the evaluator passes
            return None
        with _reading_frames():
            inner, outer = frames["evaluate"], frames.get("simple_evaluate")
            if (
                isinstance(task.context, cls)
                and task.context.evaluation is inner["eval_results_acc"]
            ):
                return task.context
            lm = inner["lm"].lm if backends.is_a(inner["lm"], "CachingLM") else inner["lm"]
            tasks = [t for t in inner["eval_tasks"].values() if hasattr(t, "plan")]
            limit, samples, groups = inner["limit_arg"], inner["samples"] or {}, inner["groups"]
            evaluation, named = inner["eval_results_acc"], outer and outer["model"]
            arguments = (outer and outer["model_args"]) or {}
            tracker: Any = outer and outer["evaluation_tracker"]
            path = Path(tracker.output_path) if tracker and tracker.output_path else None
            name = tracker.general_config_tracker.model_name if path else None
        if isinstance(arguments, str):
            arguments = simple_parse_args_string(arguments)
        backend = named if isinstance(named, str) else type(lm).__name__
        model = Origin.of(backend, arguments)
        runs = {}
        for each in tasks:
            refuse_misspelt_settings(each.config.metadata.keys() - arguments.keys())
            asked = Sampling(seed=torch.initial_seed())
            runs[each.task_name] = run = each.plan(
                model, asked, {}, limit, samples.get(each.task_name)
            )
            run.scored = not each.predict_only
        check_together(list(runs.values()))
        folder = model_folder(path, name) if path and name else cache_folder() / "generations"
        context = cls(
            lm,
            runs,
            Tools(backends.scoring_device(backend, getattr(lm, "device", None))),
            scope=str(folder),
            tasks=tasks,
            groups=list(groups.values()),
            output=Output(path, writable(folder)),
            evaluation=evaluation,
            owns_model=isinstance(named, str),
        )
        for each in tasks:
            each.context = context
            prepare(runs[each.task_name], context.tools)
        return context

    def after_generation(self, task: AnalogyTask) -> list[Item]:
        if not self.saved:  # every task's replies, before the first can fail to be judged
            self._save_all()
        run = self.runs[task.task_name]
        if not self.lm.rank:
            with naming_the_remedy(list(self.runs.values()), self.output):
                score(run, self.tools)
                aggregate(run)
            list_group_metrics(self.groups, self.runs)
        if task is self.tasks[-1]:
            self.tools.close()
            run.facts |= cost_of(self.tools.purse.statement())
            if not any(each.unjudged for each in self.runs.values()):
                self._finished()
        run.items = self._shared(run.items)
        return run.items

    def _save_all(self) -> None:
        self.saved = True
        self.undo.close()
        self._finished = self.hand_over()
        for task in self.tasks:
            self.gather(task)
            if not self.lm.rank:
                save(self.runs[task.task_name], self.output)
        if self.owns_model and any(run.judged_here for run in self.runs.values()):
            backends.release(self.lm)

    def _shared(self, items: list[Item]) -> list[Item]:
        """The first rank's items on every rank. Gathering is all that lm-eval's models offer."""
        for rank in range(1, self.lm.world_size):
            received = self.lm.gather_object(None if self.lm.rank else items, dst=rank)
            if rank == self.lm.rank:
                items = received[0]
        return items

    def publish(self, run: Run) -> None:
        """lm-eval offers a task no way to give its own standard errors."""
        if (frames := _frames()) and run.scored:
            with _reading_frames():
                frames["_collect_results"]["agg_metrics"].update(figures_of(run))
