"""The `generate` stage of our own commands: lm-eval's evaluator, with an explicit context."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import lm_eval
import torch
from lm_eval.loggers import EvaluationTracker
from lm_eval.utils import sanitize_model_name

from lm_eval_analogy.harness.catalogue import Selection
from lm_eval_analogy.harness.context import Context, check_together, list_group_metrics
from lm_eval_analogy.harness.facts import quick_facts
from lm_eval_analogy.harness.task import AnalogyTask
from lm_eval_analogy.pipeline.recording import Document
from lm_eval_analogy.pipeline.run import Run
from lm_eval_analogy.pipeline.tools import Tools
from lm_eval_analogy.recipe import Origin, Sampling


@dataclass
class Evaluation:
    """Some tasks on one model. `options` are those of `lm_eval.simple_evaluate`."""

    selection: Selection
    model: Origin
    options: dict[str, Any]
    runs: list[Run] = field(init=False)

    def __post_init__(self) -> None:
        options = self.options
        seed = options.get("torch_random_seed")
        asked = Sampling(
            seed=torch.initial_seed() if seed is None else seed,
            chat_template=bool(options.get("apply_chat_template")),
            system_instruction=options.get("system_instruction"),
        )
        self._ours = [t for t in self.selection.tasks.values() if isinstance(t, AnalogyTask)]
        self.runs = []
        for task in self._ours:
            samples = (options.get("samples") or {}).get(task.task_name)
            gen_kwargs = options.get("gen_kwargs") or {}
            run = task.plan(self.model, asked, gen_kwargs, options.get("limit"), samples)
            run.scored = not options.get("predict_only")
            self.runs.append(run)
        check_together(self.runs)

    def generate(
        self, lm: Any, model_args: Mapping[str, Any], tools: Tools, scope: str
    ) -> Document | None:
        runs = {run.task: run for run in self.runs}
        context = Context(lm, runs, tools, scope, self.model.name)
        for task in self._ours:
            task.context = context
        # A group cannot be aggregated until our tasks have been scored.
        groups = self.selection.groups
        tracker = EvaluationTracker()
        with context.undo, quick_facts():
            for group in groups:
                metrics = group.aggregate_metric_list
                group.aggregate_metric_list = None
                context.undo.callback(setattr, group, "aggregate_metric_list", metrics)
            results = lm_eval.simple_evaluate(
                model=lm,
                model_args=dict(model_args),
                tasks=self.selection.roots,
                task_manager=self.selection.manager,
                evaluation_tracker=tracker,
                **self.options,
            )
        for task in self._ours:
            task.context, task._instances = None, []  # they would keep the model in memory
        finished = context.hand_over()
        if results is None:
            return None
        facts = tracker.general_config_tracker
        facts.log_end_time()
        name = self.runs[0].model.label() if self.runs else self.model.name
        names = {"model_source": self.model.backend, "model_name": name}
        results |= (
            asdict(facts) | names | {"model_name_sanitized": sanitize_model_name(self.model.name)}
        )
        results["config"]["model"] = self.model.backend
        samples = results.pop("samples", None)
        return Document(results, samples, lambda: self._add_groups(results), finished)

    def rehearse(self, lm: Any, scope: str) -> None:
        """For a forecast: put a model's stored or made-up replies into the runs."""
        context = Context(lm, {run.task: run for run in self.runs}, Tools(), scope, self.model.name)
        for task in self._ours:
            task.rehearse(context, self.options | {"chat_template": lm.apply_chat_template})

    def _add_groups(self, results: dict[str, Any]) -> None:
        groups = self.selection.groups
        list_group_metrics(groups, {run.task: run for run in self.runs})
        for group in groups:
            results["results"][group.name] = figures = group.aggregate(results["results"])
            tasks = (task.task_name for task in group.get_all_tasks())
            results["higher_is_better"][group.name] = {
                name: better
                for task in tasks
                for name, better in results["higher_is_better"][task].items()
            }
            if group.has_aggregation:
                results.setdefault("groups", {})[group.name] = figures
