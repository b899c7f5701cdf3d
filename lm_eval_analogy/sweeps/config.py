"""A sweep's YAML, and the cells that it stands for."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from lm_eval.evaluator_utils import get_sample_size
from pydantic import BeforeValidator, Field

from lm_eval_analogy.storage.folders import stamp
from lm_eval_analogy.hosted.keys import refuse_secrets
from lm_eval_analogy.storage.store import digest
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.judge.prompts import Prompts
from lm_eval_analogy.settings import FEATURIZER, Number, Settings, TaskSettings, Text, suggestion
from lm_eval_analogy.study.harness import check_model, task_manager
from lm_eval_analogy.presets import PRESETS, Preset, loop_preset

_SHIPPED = Path(__file__).with_name("configs")
_NO_EFFECT = (
    "resume", "concurrency", "timeout", "api_key_env", "batch_size", "max_batch_size", "parallelize",
    "judge_concurrency", "judge_timeout", "judge_api_key_env",
)  # fmt: skip
"""Arguments that change how a cell runs, but not what it gives."""


def _preset(value: object) -> object:
    if isinstance(value, str) and value not in PRESETS:
        raise ValueError(f"there is no preset {value}. {suggestion(value, PRESETS).rstrip('.')}")
    return PRESETS[value] if isinstance(value, str) else value


Presets = list[Annotated[Preset, BeforeValidator(_preset)]]
Depths = list[Annotated[Number, Field(gt=0, le=1)]]


class ModelConfig(Settings):
    name: Text = Field(min_length=1)
    model: str = "analogy-hf"
    model_args: dict[str, Any] = {}  # noqa: RUF012
    presets: Presets | None = None
    loop_depths: Depths | None = None
    apply_chat_template: bool = True

    def depths(self, of_sweep: list[float]) -> list[float]:
        """The sweep's depths are for the models that can loop."""
        if self.loop_depths is not None:
            return self.loop_depths
        return of_sweep if self.model == "analogy-hf" else []


class SweepConfig(Settings):
    models: list[ModelConfig] = Field(min_length=1)
    presets: Presets = [PRESETS["base"]]  # noqa: RUF012
    datasets: list[Literal["analobench", "ma", "munch", "starter", "custom"]] = Field(
        default=["analobench", "ma", "munch"], min_length=1
    )
    limit: Number | None = Field(default=None, gt=0)
    seed: int = 1234
    metadata: dict[str, Any] = {}  # noqa: RUF012
    loop_depths: Depths = []  # noqa: RUF012
    memorization: bool = False
    mauve: bool = False
    featurizer: str = FEATURIZER
    needs_judge: bool = False

    @property
    def settings(self) -> TaskSettings:
        return TaskSettings.parse(self.metadata, "metadata")


def slug(name: str) -> str:
    """A folder name that is safe anywhere, and that no other name shares."""
    safe = re.sub(r"[^a-z0-9_.-]+", "-", name.lower()).strip(".-")[:60]
    return safe if safe == name else f"{safe}-{digest(name)[:6]}".lstrip("-")


def fingerprint(model: ModelConfig, *more: object) -> str:
    args = {name: value for name, value in model.model_args.items() if name not in _NO_EFFECT}
    weights = stamp(Path(str(args["pretrained"]))) if "pretrained" in args else None
    return digest(model.name, model.model, args, weights, model.apply_chat_template, more)[:12]


@dataclass(frozen=True, eq=False)
class Cell:
    """One task on one model."""

    model: ModelConfig
    name: str
    task: str
    gen_kwargs: dict[str, Any]
    metadata: dict[str, Any]
    docs: list[dict[str, str]]
    fingerprint: str
    """Changes with every setting that affects the cell's results, and with no other."""

    def __str__(self) -> str:
        return f"{self.model.name} / {self.name}"

    def folder(self, output: Path) -> Path:
        """It exists only once the cell is finished."""
        return output / "cells" / slug(self.model.name) / f"{slug(self.name)}-{self.fingerprint}"

    def workplace(self, output: Path) -> Path:
        """It has no fingerprint, so that stored generations outlive a change of judge."""
        return output / ".unfinished" / slug(self.model.name) / slug(self.name)


def load_config(name: str, metadata: Mapping[str, Any], limit: float | None) -> SweepConfig:
    """`name` is a file, or a config that we ship. The other two override what it says."""
    path = Path(name) if Path(name).is_file() else _SHIPPED / f"{Path(name).name}.yaml"
    if not path.is_file():
        raise InputError(f"There is no config {name}. Give a YAML file, or demo or paper.")
    try:
        values = yaml.safe_load(path.read_text(encoding="utf-8-sig"))
    except (yaml.YAMLError, UnicodeError) as error:
        mark = getattr(
            error, "problem_mark", None
        )  # the error itself quotes the line, keys and all
        place = f" at line {mark.line + 1}" if mark else ""
        raise InputError(f"{path} is not valid YAML in UTF-8{place}.") from None
    if not isinstance(values, dict) or not isinstance(values.get("metadata") or {}, dict):
        raise InputError(f"{path} must be a mapping with `models`, and `metadata` must be one too.")
    values["metadata"] = (values.get("metadata") or {}) | dict(metadata)
    if limit is not None:
        values["limit"] = limit
    refuse_secrets(values)
    config = SweepConfig.parse(values, str(path))
    for model in config.models:
        check_model(model.model)
    if "custom" in config.datasets and not config.settings.data_file:
        raise InputError("The dataset custom needs data_file in the metadata.")
    return config


def cells_of(config: SweepConfig) -> list[Cell]:
    """Reads and checks the data, since a cell's fingerprint covers its sources."""
    settings, manager = config.settings, task_manager(config.metadata)
    scoring = settings.model_dump(
        exclude={*_NO_EFFECT, "data_file", "data_column", "judge_prompts"}
    )
    scoring["judge_prompts"] = (
        Prompts(settings.judge_prompts).fingerprint if settings.has_judge else None
    )
    described: dict[str, tuple[str, list[dict[str, str]]]] = {}

    def cell(model: ModelConfig, name: str, task: str, preset: Preset | None) -> Cell:
        if task not in described:
            (built,) = manager.load([task])["tasks"].values()
            count = get_sample_size(built, config.limit)
            docs = [doc for _, doc in built.doc_iterator(limit=count)]
            described[task] = digest(built.VERSION, built.config.doc_to_text, docs), docs
        metadata = config.metadata | {"model_label": model.name}
        if "_custom_" not in task:
            metadata = {n: v for n, v in metadata.items() if n not in ("data_file", "data_column")}
        content, docs = described[task]
        shaping: list[object] = [task, content, config.seed, settings.model_defaults]
        if preset:
            metadata["method_label"] = preset.name
            shaping += [preset.name, preset.decoding().as_kwargs(), scoring]
        return Cell(
            model,
            name,
            task,
            preset.gen_kwargs if preset else {},
            metadata,
            docs,
            fingerprint(model, shaping),
        )

    cells = []
    for model in config.models:
        presets = config.presets if model.presets is None else model.presets
        for preset in (*presets, *map(loop_preset, model.depths(config.loop_depths))):
            for dataset in config.datasets:
                cells.append(
                    cell(
                        model,
                        f"{preset.name}-{dataset}",
                        f"analogy_{dataset}_{preset.prompt}",
                        preset,
                    )
                )
        if config.memorization:
            for task in manager.match_tasks(["analogy_memorization_*"]):
                cells.append(cell(model, task.removeprefix("analogy_"), task, None))
    names = Counter([*(model.name for model in config.models), *map(str, cells)])
    if twice := [name for name, count in names.items() if count > 1]:
        raise InputError(
            f"{twice[0]} stands twice in the sweep. Give each model and preset a name of its own."
        )
    if not cells:
        raise InputError("The sweep has no cell. Give it a preset.")
    return cells
