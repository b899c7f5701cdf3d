"""The one record of what shapes a figure, and the four keys that are drawn from it.

| key | covers | so that |
| --- | --- | --- |
| `store_key` | the model and the decoding | a reply is reused only for the same request |
| `signature` | the scoring | figures with equal signatures may be compared |
| `run_key` | all three parts | the report keeps the newest of runs that repeat each other |
| `cell_key` | those, and the package's version | a sweep runs a cell again when it could differ |
"""

import re
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

from lm_eval_analogy import plugins
from lm_eval_analogy.settings import Decoding
from lm_eval_analogy.storage.hashing import digest, local_weights

_NO_EFFECT = frozenset(
    """
    api_key_env batch_size concurrency cpu_offload_gb device device_map gpu_memory_utilization gpus
    max_batch_size max_cost max_cpu_memory max_memory_per_gpu max_retries num_concurrent offload_folder
    parallelize pipeline_parallel_size price resume tensor_parallel_size timeout trust_remote_code
    """.split()  # noqa: SIM905
)
"""Model arguments that change where or how fast a run goes, but not what it gives."""
_ALIAS = re.compile(r"([-:]latest|:free|:nitro|:floor|@\w+)$")
_TAG = re.compile(r"-(\d{4}-\d\d-\d\d|\d{8}|\d{3,4})$")
_NAMING = ("peft", "delta", "pretrained", "model", "path", "engine")
_ON_DISK = (*_NAMING, "tokenizer", "lora_local_path")


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, protected_namespaces=())


class Origin(_Part):
    """Which model wrote the replies. None is unknown."""

    name: str
    backend: str | None = None
    arguments: dict[str, Any] = {}
    """`--model_args`, `extra_body` included."""
    weights: str | None = None
    """A hash, for weights that lie on disk or in the caller's memory."""
    revision: str | None = None
    dtype: str | None = None
    served: str | None = None
    """The model that a server says it is."""

    @classmethod
    def of(cls, backend: str, arguments: Mapping[str, Any]) -> Self:
        """As much as is known before the model loads. It is named as lm-eval names it."""
        places = [arguments.get(name) for name in _ON_DISK]
        if arguments.get("subfolder"):
            places.append(Path(str(arguments.get("pretrained")), arguments["subfolder"]))
        return cls(
            name=next((str(arguments[name]) for name in _NAMING if arguments.get(name)), backend),
            backend=backend,
            arguments=shaping_arguments(arguments),
            weights=None if "base_url" in arguments else local_weights(*places),
        )

    def label(self, given: str | None = None) -> str:
        """A model that another one stood in for is named after that one."""
        asked = self.arguments.get("model")
        if self.served and asked and is_rerouted(str(asked), self.served):
            return f"{self.served} (for {given or self.name})"
        return given or self.name


def bare_name(model: str) -> str:
    """Without folders, case, punctuation and `.gguf`."""
    return re.sub(r"[\W_]", "", re.split(r"[/\\]", model)[-1].lower().removesuffix(".gguf"))


def is_rerouted(asked: str, served: str) -> bool:
    """A date or a tag that the server adds to the name is still that model."""
    name = bare_name(_ALIAS.sub("", asked))
    return name not in (bare_name(_TAG.sub("", served)), bare_name(_ALIAS.sub("", served)))


def shaping_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value if isinstance(value, str | int | float | dict | list) else str(value)
        for name, value in arguments.items()
        if name not in _NO_EFFECT and value is not None
    }


class Sampling(_Part):
    """How the model was asked. None is unknown."""

    prompt: str | None = None
    prompt_text: str | None = None
    """A hash of the templates."""
    decoding: dict[str, Any] = {}
    """What the user or the task asked for, a decoder's arguments included."""
    plugins: dict[str, str] = {}
    """A hash of the source of the user's decoder and logits processor."""
    max_gen_toks: int | None = None
    model_defaults: bool | None = None
    own_temperature: bool = False
    """The model took no temperature, so `decoding` has none."""
    thinks: bool | None = None
    """Whether a hosted model reasoned before it answered the probe."""
    chat_template: bool | None = None
    system_instruction: str | None = None
    seed: int | None = None
    replies: str | None = None
    """A hash of the replies themselves, where no seed says which draw they are."""


def plugin_hashes(decoding: Decoding) -> dict[str, str]:
    paths = decoding.given(["decoder", "logits_processor"])
    hashes = {path: plugins.source_hash(path, setting) for setting, path in paths.items()}
    return {path: value for path, value in hashes.items() if value}


class Scoring(_Part):
    """How the replies were turned into figures."""

    version: int
    sources: str
    k: int
    embedding_model: str | None = None
    embedding_weights: str | None = None
    judge: str | None = None
    judge_prompts: str | None = None
    judge_weights: str | None = None
    metrics: dict[str, str] = {}
    """A hash of the source of each of the user's metrics, by its name."""


class Recipe(_Part):
    model: Origin
    sampling: Sampling
    scoring: Scoring
    package: str | None = Field(default_factory=lambda: version("lm_eval_analogy"))

    def signature(self) -> dict[str, Any]:
        """The user's metrics are left out: they add a column and change no other."""
        fields = self.scoring.model_dump(exclude={"metrics"})
        return {n: v for n, v in fields.items() if v is not None or not n.endswith("_weights")}

    def run_key(self, whatever: Mapping[str, set[str]] | None = None) -> str:
        """`whatever` names further fields of each part that may differ."""
        whatever = whatever or {}
        return digest(
            self.model.model_dump(),
            self.sampling.model_dump(exclude={"thinks", *whatever.get("sampling", ())}),
            self.scoring.model_dump(exclude={"metrics", *whatever.get("scoring", ())}),
        )

    def cell_key(self) -> str:
        return digest(self.run_key(), self.scoring.metrics, self.package)


def store_key(model: Origin, sampling: Sampling) -> str:
    """A reply's key adds its own prompt, whole, so the fields that only describe that stay out."""
    asked = {"decoding", "plugins", "max_gen_toks", "model_defaults", "seed"}
    return digest(model.model_dump(), sampling.model_dump(include=asked))
