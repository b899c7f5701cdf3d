"""Calling lm-eval with our safe defaults: checks before the model loads, and a save that can fail."""

import argparse
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import lm_eval
import torch.utils.collect_env
from lm_eval._cli.run import Run
from lm_eval.api.model import LM
from lm_eval.api.registry import model_registry
from lm_eval.config.evaluate_config import EvaluatorConfig
from lm_eval.loggers import EvaluationTracker
from lm_eval.tasks import TaskManager

from lm_eval_analogy import TASKS_DIR
from lm_eval_analogy.storage.folders import writable
from lm_eval_analogy.hosted.keys import refuse_secrets
from lm_eval_analogy.errors import InputError, RunError
from lm_eval_analogy.settings import Decoding, TaskSettings, check_limit, suggestion
from lm_eval_analogy.tasks.evaluation import results_folder

DEFAULT_OUTPUT = "results"
_describe_environment = cache(torch.utils.collect_env.get_pretty_env_info)


class Tracker(EvaluationTracker):
    """lm-eval's tracker only warns when it cannot save. This one looks at what was written."""

    def save_results_aggregated(self, results: dict[str, Any], samples: Any = None) -> None:
        self.date_id = None
        super().save_results_aggregated(results, samples)
        path = Path(self.output_path)
        stem = path.stem if path.suffix == ".json" else "results"
        self.results_file = results_folder(self) / f"{stem}_{self.date_id}.json"
        with _verifying(self.results_file):
            json.loads(self.results_file.read_bytes())

    def save_results_samples(self, task_name: str, samples: Any) -> None:
        super().save_results_samples(task_name, samples)
        path = results_folder(self) / f"samples_{task_name}_{self.date_id}.jsonl"
        with _verifying(path), path.open("rb") as file:
            if sum(line.endswith(b"\n") for line in file) != len(samples):
                raise ValueError("it is incomplete")


@contextmanager
def _verifying(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise RunError(
            f"Could not save {path}: {error}. Make room there, and run the same command with "
            "resume=true in --model_args."
        ) from None


def task_manager(metadata: Mapping[str, Any] | None = None) -> TaskManager:
    """Our tasks alone. Indexing lm-eval's thousands takes many seconds."""
    return TaskManager(
        include_path=TASKS_DIR, include_defaults=False, metadata=dict(metadata or {})
    )


def our_tasks(patterns: Sequence[str]) -> list[str]:
    manager, names = task_manager(), []
    for pattern in patterns:
        if not (matches := manager.match_tasks([pattern])):
            raise InputError(
                f"There is no task {pattern}. {suggestion(pattern, manager.all_tasks)}"
            )
        names += matches
    return names


def check_model(name: str) -> None:
    if name not in model_registry:
        raise InputError(
            f"There is no model type {name}. {suggestion(name, model_registry.keys())}"
        )


def evaluate(
    lm: LM,
    tasks: Sequence[Any],
    output_path: Path,
    model_args: Mapping[str, Any],
    backend: str,
    metadata: Mapping[str, Any],
    **options: Any,
) -> tuple[dict[str, Any], Path] | None:
    """Evaluate a loaded model and write lm-eval's files. Rank 0 gets the results and their path."""
    check_limit(options.get("limit"))
    tracker = Tracker(output_path=str(writable(output_path)))
    # Describing the environment runs pip, which would add seconds to every call.
    with patch.object(torch.utils.collect_env, "get_pretty_env_info", _describe_environment):
        results = lm_eval.simple_evaluate(
            model=lm,
            model_args=dict(model_args),
            tasks=list(tasks),
            task_manager=task_manager(metadata),
            evaluation_tracker=tracker,
            **options,
        )
    if results is None:
        return None
    results["config"]["model"] = tracker.general_config_tracker.model_source = backend
    samples = results.pop("samples")
    tracker.save_results_aggregated(results, samples)
    for name, of_task in samples.items():
        tracker.save_results_samples(name, of_task)
    return results, tracker.results_file


def run_command(args: argparse.Namespace, chat_template: bool) -> None:
    """lm-eval's own `run`, on arguments that are completed and checked first."""
    given = {name: value for name, value in vars(args).items() if value or value == 0}
    try:
        from_file = EvaluatorConfig.load_yaml_config(args.config) if args.config else {}
        given = from_file | given
        refuse_secrets(_with_dicts(given))
        defaults = {"model": "analogy-hf", "output_path": DEFAULT_OUTPUT, "log_samples": True}
        defaults["apply_chat_template"] = chat_template
        vars(args).update({name: value for name, value in defaults.items() if name not in given})
        if not chat_template:
            args.apply_chat_template = False
        manager = _checked(
            _with_dicts(given | {n: getattr(args, n) for n in defaults if n not in given})
        )
    except (OSError, TypeError) as error:
        raise InputError(str(error)) from None
    with (
        patch("lm_eval.tasks.TaskManager", lambda **_: manager),
        patch("lm_eval.loggers.EvaluationTracker", Tracker),
    ):
        Run._execute(args)


def _with_dicts(config: Mapping[str, Any]) -> dict[str, Any]:
    """A config file may give `model_args` and its like as `key=value` strings."""
    parse = lm_eval.utils.simple_parse_args_string
    names = ("model_args", "metadata", "gen_kwargs", "hf_hub_log_args")
    return dict(config) | {
        name: parse(value) if isinstance(value := config.get(name), str) else value or {}
        for name in names
    }


def _checked(config: Mapping[str, Any]) -> TaskManager:
    """Find all that can be wrong before a model is loaded. Returns the tasks' manager."""
    if not config.get("tasks"):
        raise InputError(
            "Name the tasks, as in --tasks analogy_starter_base. `lm-eval-analogy ls` lists them."
        )
    check_model(config["model"])
    check_limit(config.get("limit"))
    output = Path(config["output_path"])
    writable(output.parent if output.suffix == ".json" else output)

    tasks = config["tasks"]
    names = [
        name for task in ([tasks] if isinstance(tasks, str) else tasks) for name in task.split(",")
    ]
    metadata = config["model_args"] | config["metadata"]
    manager = task_manager(metadata)
    others = [
        name for name in names if not (name.startswith("analogy") and manager.match_tasks([name]))
    ]
    if others or config.get("include_path"):
        ours = manager.all_tasks
        make = partial(TaskManager, metadata=metadata, include_defaults=bool(others))
        manager = make(include_path=[TASKS_DIR, *filter(None, [config.get("include_path")])])
        for name in others:
            if (
                not manager.match_tasks([name])
                and not name.endswith(".yaml")
                and not Path(name).is_dir()
            ):
                raise InputError(f"There is no task {name}. {suggestion(name, ours)}")
    if not others:
        TaskSettings.parse(config["metadata"], "--metadata")
        Decoding.parse(config["gen_kwargs"], "--gen_kwargs")
        if config.get("num_fewshot"):
            raise InputError("The analogy tasks are zero-shot. Leave --num_fewshot out.")
        try:
            manager.load(manager.match_tasks(names))  # reads and checks the data
        except ValueError as error:
            raise InputError(str(error)) from None
    return manager
