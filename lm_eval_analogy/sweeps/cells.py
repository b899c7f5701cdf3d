"""The cells that a sweep's YAML stands for."""

import re
import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from lm_eval_analogy.data.datasets import CUSTOM
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.harness.catalogue import Selection, select, task_manager
from lm_eval_analogy.harness.evaluation import Evaluation
from lm_eval_analogy.pipeline.preparing import planned_scoring
from lm_eval_analogy.pipeline.run import Output, Run
from lm_eval_analogy.presets import PROMPTS, Preset, loop_preset
from lm_eval_analogy.recipe import Origin
from lm_eval_analogy.settings import suggestion
from lm_eval_analogy.storage.folders import model_folder
from lm_eval_analogy.storage.hashing import digest
from lm_eval_analogy.sweeps.config import ModelConfig, SweepConfig

IDENTITY_FILE = ".sweep-id"


def slug(name: str) -> str:
    """A folder name that is safe anywhere, and that no other name shares."""
    safe = re.sub(r"[^a-z0-9_.-]+", "-", name.lower()).strip(".-")[:60]
    return safe if safe == name else f"{safe}-{digest(name)[:6]}".lstrip("-")


def identity_of(output: Path) -> str:
    """Part of the store's keys, so that replies do not outlive the sweep's folder. That of a folder
    from release 0.1 is empty."""
    if (output / IDENTITY_FILE).is_file():
        return (output / IDENTITY_FILE).read_text(encoding="utf-8")
    older = (output / "cells").is_dir() or (output / ".unfinished").is_dir()
    return "" if older else uuid.uuid4().hex


@dataclass(eq=False)
class Cell:
    """One task on one model."""

    model: ModelConfig
    name: str
    task: str
    """A name, or a YAML file."""
    metadata: dict[str, Any]
    labels: dict[str, str]
    options: dict[str, Any]
    overrides: dict[str, Any] = field(default_factory=dict)

    planned: Run = field(init=False)
    selection: Selection = field(init=False)
    """Shared with other cells, and so without this one's labels."""
    fingerprint: str = field(init=False)

    def __str__(self) -> str:
        return f"{self.model.name} / {self.name}"

    @property
    def model_args(self) -> dict[str, Any]:
        ours = self.model.model.startswith("analogy-")
        return self.model.model_args | ({"resume": True} if ours else {})

    def evaluation(self, selection: Selection | None = None) -> Evaluation:
        metadata = self.model.model_args | self.metadata | self.labels
        selection = selection or select([self.task], metadata, overrides=self.overrides)
        return Evaluation(
            selection, Origin.of(self.model.model, self.model.model_args), self.options
        )

    def plan(self, built: dict[str, Selection]) -> None:
        """`built` saves reading a task's data again for each cell."""
        if (key := digest(self.task, self.metadata, self.overrides)) not in built:
            built[key] = select([self.task], self.metadata, overrides=self.overrides)
        runs = self.evaluation(built[key]).runs
        if len(runs) != 1:
            raise InputError(f"{self.task} must hold one analogy task.")
        self.planned = run = runs[0]
        self.selection = built[key]
        run.scoring = planned_scoring(run)
        endpoint = run.judged and [run.settings.judge_base_url, run.settings.judge_extra_body]
        self.fingerprint = digest(run.recipe.cell_key(), self.labels, endpoint)[:12]

    def folder(self, output: Path) -> Path:
        """It exists only once the cell is finished."""
        return output / "cells" / slug(self.model.name) / f"{slug(self.name)}-{self.fingerprint}"

    def workplace(self, output: Path) -> Path:
        """It has no fingerprint, so that stored generations outlive a change of judge."""
        return output / ".unfinished" / slug(self.model.name) / slug(self.name)

    def output(self, output: Path) -> Output:
        return Output(
            self.workplace(output), model_folder(self.workplace(output), self.planned.model.name)
        )


def _task_of(preset: Preset, dataset: str) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """The task, further settings, and what to put into its YAML."""
    if preset.prompt in PROMPTS:
        return f"analogy_{dataset}_{preset.prompt}", {}, {}
    if not Path(preset.prompt).is_file():
        hint = suggestion(preset.prompt, PROMPTS)
        raise InputError(f"The prompt of the preset {preset.name} is no file, nor ours. {hint}")
    if preset.prompt.endswith((".yaml", ".yml")):
        return preset.prompt, {}, {"dataset_name": dataset}
    return f"analogy_{dataset}_base", {"prompt_file": preset.prompt}, {}


def _cells(config: SweepConfig, model: ModelConfig) -> Iterator[Cell]:
    options = {
        "limit": config.limit,
        "apply_chat_template": model.apply_chat_template,
        "torch_random_seed": config.seed[0],
    }
    labels = {"model_label": model.name}
    no_file = {n: v for n, v in config.metadata.items() if n not in ("data_file", "data_column")}
    presets = config.presets if model.presets is None else model.presets
    for preset in (*presets, *map(loop_preset, model.depths(config.loop_depths))):
        for dataset, seed in product(config.datasets, dict.fromkeys(config.seed)):
            task, settings, overrides = _task_of(preset, dataset)
            yield Cell(
                model,
                f"{preset.name}-{dataset}" + ("" if seed == config.seed[0] else f"-seed{seed}"),
                task,
                (config.metadata if dataset == CUSTOM else no_file) | settings,
                labels | {"method_label": preset.name},
                options | {"gen_kwargs": preset.gen_kwargs, "torch_random_seed": seed},
                overrides,
            )
    if config.memorization:
        for task in task_manager({}).match_tasks(["analogy_memorization_*"]):
            yield Cell(model, task.removeprefix("analogy_"), task, no_file, labels, options)


def cells_of(config: SweepConfig) -> list[Cell]:
    """Reads and checks the data and the plug-ins, since a cell's fingerprint covers them."""
    cells = [cell for model in config.running for cell in _cells(config, model)]
    names = Counter([*(model.name for model in config.models), *map(str, cells)])
    if twice := [name for name, count in names.items() if count > 1]:
        raise InputError(
            f"{twice[0]} stands twice in the sweep. Give each model and preset a name of its own."
        )
    if not cells:
        raise InputError("The sweep has no cell. Give it a preset.")
    rows = [(cell.model.name, cell.labels.get("method_label", "base")) for cell in cells]
    known = dict.fromkeys(name for row in rows for name in (*row, "/".join(row)))
    if config.baseline and config.baseline not in known:
        hint = suggestion(config.baseline, known)
        raise InputError(f"The baseline {config.baseline} is no part of the sweep. {hint}")
    built: dict[str, Selection] = {}
    for cell in cells:
        cell.plan(built)
    return cells
