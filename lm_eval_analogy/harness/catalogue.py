"""Finding tasks and models by their names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from glob import glob
from pathlib import Path
from typing import Any

import yaml
from lm_eval.api.registry import get_model, model_registry
from lm_eval.tasks import TaskManager
from lm_eval.tasks._yaml_loader import load_yaml

from lm_eval_analogy import TASKS_DIR
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.settings import suggestion


@dataclass
class Selection:
    """Tasks that have been built, with their data read and checked."""

    manager: TaskManager
    roots: list[Any]
    """The groups and the tasks that are in none of them."""
    tasks: dict[str, Any]
    groups: list[Any]


def task_manager(
    metadata: Mapping[str, Any], include_path: Any = None, stock_tasks: bool = False
) -> TaskManager:
    """Indexing lm-eval's own thousands of tasks takes many seconds."""
    more = include_path if isinstance(include_path, list) else filter(None, [include_path])
    return TaskManager(
        include_path=[TASKS_DIR, *more], include_defaults=stock_tasks, metadata=dict(metadata)
    )


def _matches(pattern: str, manager: TaskManager) -> list[str]:
    if pattern.endswith((".yaml", ".yml")):
        return sorted(glob(str(Path(pattern).expanduser())))  # noqa: PTH207
    return manager.match_tasks([pattern]) or sorted(map(str, Path(pattern).glob("*.yaml")))


def select(
    patterns: Sequence[str],
    metadata: Mapping[str, Any],
    include_path: Any = None,
    overrides: Mapping[str, Any] | None = None,
) -> Selection:
    """`patterns` are names, wildcards, YAML files or folders. `overrides` go into a YAML file."""
    manager = task_manager(metadata, include_path)
    ours = manager.all_tasks
    if not all(_matches(p, manager) or p.startswith("analogy") for p in patterns):
        manager = task_manager(metadata, include_path, stock_tasks=True)
    names: list[str] = []
    for pattern in patterns:
        if not (matches := _matches(pattern, manager)):
            raise InputError(f"There is no task {pattern}. {suggestion(pattern, ours)}")
        names += matches
    try:
        loaded = manager.load(
            [
                load_yaml(name, resolve_func=True) | dict(overrides or {})
                if name.endswith((".yaml", ".yml"))
                else name
                for name in dict.fromkeys(names)
            ]
        )
    except (ValueError, TypeError, OSError, ImportError, AttributeError, yaml.YAMLError) as error:
        message = str(error) if isinstance(error, InputError) else f"Cannot load the tasks: {error}"
        raise InputError(message) from None
    groups = list(loaded["groups"].values())
    inside = {name for group in groups for name in group.child_names}
    everything = loaded["groups"] | loaded["tasks"]
    roots = [member for name, member in everything.items() if name not in inside]
    return Selection(manager, roots, loaded["tasks"], groups)


def check_model(backend: str) -> None:
    if backend not in model_registry:
        raise InputError(
            f"There is no model type {backend}. {suggestion(backend, model_registry.keys())}"
        )


def load_model(backend: str, arguments: Mapping[str, Any], **shared: Any) -> Any:
    """`shared` is what lm-eval passes to every model: the device and the batch sizes."""
    given = {name: value for name, value in shared.items() if value is not None}
    return get_model(backend).create_from_arg_obj(given | dict(arguments))
