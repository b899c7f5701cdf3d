"""A sweep's YAML."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import AfterValidator, BeforeValidator, Field

from lm_eval_analogy.data.datasets import CUSTOM, DATASETS, PAPER_DATASETS
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.harness.catalogue import check_model
from lm_eval_analogy.hosted.keys import refuse_secrets
from lm_eval_analogy.presets import PRESETS, Preset
from lm_eval_analogy.settings import (
    FEATURIZER,
    Location,
    Number,
    Settings,
    TaskSettings,
    Text,
    suggestion,
)

_SHIPPED = Path(__file__).with_name("configs")
_NAMES = frozenset(
    """
    name model pretrained peft delta tokenizer revision prompt data_column model_label method_label
    judge_model judge_pretrained baseline
    """.split()  # noqa: SIM905
)
"""Keys whose value is text, even where YAML would read `no` or `3.10` as something else."""


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    line = key.start_mark.line + 1
                    raise InputError(f"line {line} repeats the key {key.value}. Keep one.")
                seen.add(key.value)
                plain = isinstance(value, yaml.ScalarNode) and not value.tag.endswith(":null")
                if key.value in _NAMES and plain:
                    value.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


def _dataset(name: str) -> str:
    if name not in (known := [*DATASETS, CUSTOM]):
        raise ValueError(f"there is no dataset {name}. {suggestion(name, known).rstrip('.')}")
    return name


def _at_home(arguments: dict[str, Any]) -> dict[str, Any]:
    return {
        name: str(Path(value).expanduser()) if str(value).startswith("~/") else value
        for name, value in arguments.items()
    }


def _preset(value: object) -> object:
    if isinstance(value, str) and value not in PRESETS:
        raise ValueError(f"there is no preset {value}. {suggestion(value, PRESETS).rstrip('.')}")
    return PRESETS[value] if isinstance(value, str) else value


Presets = list[Annotated[Preset, BeforeValidator(_preset)]]
Depths = list[Annotated[Number, Field(gt=0, le=1)]]


class ModelConfig(Settings):
    name: Text = Field(min_length=1)
    model: str = "analogy-hf"
    model_args: Annotated[dict[str, Any], AfterValidator(_at_home)] = {}  # noqa: RUF012
    presets: Presets | None = None
    loop_depths: Depths | None = None
    apply_chat_template: bool = True
    retired: Text | None = None
    """Why it can no longer be run."""

    def depths(self, of_sweep: list[float]) -> list[float]:
        """The sweep's depths are for the models that can loop."""
        if self.loop_depths is not None:
            return self.loop_depths
        return of_sweep if self.model == "analogy-hf" else []


class SweepConfig(Settings):
    models: list[ModelConfig] = Field(min_length=1)
    presets: Presets = [PRESETS["base"]]  # noqa: RUF012
    datasets: list[Annotated[str, AfterValidator(_dataset)]] = Field(
        default=list(PAPER_DATASETS), min_length=1
    )
    limit: Number | None = Field(default=None, gt=0)
    seed: Annotated[list[int], BeforeValidator(lambda v: v if isinstance(v, list) else [v])] = (
        Field(default=[1234], min_length=1)
    )
    baseline: Text | None = None
    metadata: dict[str, Any] = {}  # noqa: RUF012
    loop_depths: Depths = []  # noqa: RUF012
    memorization: bool = False
    mauve: bool = False
    featurizer: Location = FEATURIZER
    needs_judge: bool = False

    @property
    def running(self) -> list[ModelConfig]:
        return [model for model in self.models if not model.retired]

    def retirements(self) -> list[str]:
        return [f"{m.name} is left out: {m.retired}" for m in self.models if m.retired]

    @property
    def settings(self) -> TaskSettings:
        return TaskSettings.parse(self.metadata, "metadata")


def load_config(name: str, metadata: Mapping[str, Any], limit: float | None) -> SweepConfig:
    """`name` is a file, or a config that we ship. The other two override what it says."""
    path = Path(name).expanduser()
    path = path if path.is_file() else _SHIPPED / f"{path.name}.yaml"
    if not path.is_file():
        raise InputError(f"There is no config {name}. Give a YAML file, or demo, smol or paper.")
    try:
        values = yaml.load(path.read_text(encoding="utf-8-sig"), _Loader)
    except InputError as error:
        raise InputError(f"In {path}: {error}") from None
    except (yaml.YAMLError, UnicodeError) as error:
        # The error itself quotes the line, keys and all.
        mark = getattr(error, "problem_mark", None)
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
    if config.settings.prompt_file:
        raise InputError(
            "In a sweep, a prompt file belongs to a preset: {name: ..., prompt: FILE}."
        )
    if CUSTOM in config.datasets and not config.settings.data_file:
        raise InputError("The dataset custom needs data_file in the metadata.")
    return config
