"""The settings that users pass through `--gen_kwargs` and `--metadata`, checked in one place."""

import math
import os
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from lm_eval_analogy.errors import InputError
from lm_eval_analogy.plugins import path_of

TASK_VERSION = 2
"""Rises whenever the same replies would get other figures, or a built-in prompt changes."""
MAX_K = 1000
FEATURIZER = "openai-community/gpt2-large"
ANSWER_TOKENS = 100
REASONING_TOKENS = 4096
TRUNCATION = ("top_k", "top_p", "min_p", "top_n_sigma")
SHORTHANDS = {
    "g2_theta": ("lm_eval_analogy.decoding.g2.G2", "theta"),
    "entropy_gate": ("lm_eval_analogy.decoding.gate.EntropyGate", "quantile"),
    "loop_depth": ("lm_eval_analogy.decoding.layer_loop.LayerLoop", "depth"),
    "source_penalty": ("lm_eval_analogy.decoding.source_penalty.SourcePenalty", "strength"),
}
"""Settings that stand for a built-in decoder, and the argument that each gives it."""
STEERING = (*SHORTHANDS, "logits_processor", "decoder", "decoder_args")
GENERATION_CONFIG_OFF: dict[str, Any] = {
    "top_k": 0,
    "top_p": 1.0,
    "min_p": 0.0,
    "top_h": None,
    "typical_p": 1.0,
    "epsilon_cutoff": 0.0,
    "eta_cutoff": 0.0,
    "repetition_penalty": 1.0,
    "no_repeat_ngram_size": 0,
    "min_length": 0,
    "min_new_tokens": 0,
    "num_beams": 1,
    "suppress_tokens": None,
    "begin_suppress_tokens": None,
    "bad_words_ids": None,
    "sequence_bias": None,
    "exponential_decay_length_penalty": None,
}
"""What a model's `generation_config.json` can do to sampling, with the value that turns it off."""


def _no_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("it takes a number")
    return value


Number = Annotated[float, BeforeValidator(_no_boolean)]
Count = Annotated[int, BeforeValidator(_no_boolean)]
Text = Annotated[str, BeforeValidator(lambda value: value if value is None else str(value))]
Texts = Annotated[
    tuple[str, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v or ())
]
Location = Annotated[
    str, BeforeValidator(lambda v: v if v is None else os.path.expanduser(str(v)))  # noqa: PTH111
]
"""A file, a folder or a model's name."""
ImportPath = Annotated[str, BeforeValidator(path_of), Field(pattern=r"^[\w.]+[.:]\w+$")]


def _several(value: object) -> object:
    if isinstance(value, str):
        return value.replace("+", " ").replace(",", " ").split()
    return [value] if callable(value) else value or ()


def _off(value: object) -> object:
    """lm-eval's argument parser may already have turned `none` or `false` into a value."""
    return "none" if value is None or value is False else str(value).lower()


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that helps with a name that is not among the known ones."""
    names = list(known)
    close = get_close_matches(name.lower(), names, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(names)}."


def check_limit(limit: float | None) -> None:
    if limit is not None and not limit > 0:
        raise InputError("The limit must be a number of sources, or a share between 0 and 1.")


def limited(count: int, limit: float | None) -> int:
    """How many of `count` a limit leaves. One under 1 is a share, rounded up as lm-eval does."""
    check_limit(limit)
    if limit is None:
        return count
    return math.ceil(count * limit) if limit < 1 else int(limit)


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, protected_namespaces=()
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any], where: str) -> Self:
        """Check the values, and name each fault and the place where it was given."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = []
            for fault in error.errors():
                name = ".".join(map(str, fault["loc"]))
                if fault["type"] == "extra_forbidden":
                    hint = suggestion(name, cls.model_fields) if len(fault["loc"]) == 1 else ""
                    faults.append(f"{name} is not a setting. {hint}".strip())
                else:
                    message = fault["msg"].removeprefix("Value error, ")
                    faults.append(f"{name}: {message}." if name else f"{message}.")
            raise InputError(f"In {where}: {' '.join(faults)}") from None


class Decoding(Settings):
    """None means that the user did not ask for it."""

    temperature: Number = Field(default=0.0, ge=0)
    top_k: Count | None = Field(default=None, ge=0)
    top_p: Number | None = Field(default=None, gt=0, le=1)
    min_p: Number | None = Field(default=None, ge=0, le=1)
    top_n_sigma: Number | None = Field(default=None, gt=0)
    g2_theta: Number | None = Field(default=None, ge=0)
    entropy_gate: Number | None = Field(default=None, ge=0, le=1)
    loop_depth: Number | None = Field(default=None, gt=0, le=1)
    source_penalty: Number | None = Field(default=None, ge=0)
    logits_processor: ImportPath | None = None
    decoder: ImportPath | None = None
    decoder_args: dict[str, Any] | None = None
    max_gen_toks: Count | None = Field(default=None, ge=1)
    until: Texts = ()

    @model_validator(mode="before")
    @classmethod
    def _read_harness_names(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        values = dict(values)
        if values.pop("seed", None) is not None:
            raise ValueError("one seed for every request would give one sample K times: use --seed")
        do_sample = values.pop("do_sample", True)
        if not isinstance(do_sample, bool):
            raise ValueError("do_sample must be true or false")
        if not do_sample:
            values["temperature"] = 0
        for alias in ("max_new_tokens", "max_tokens"):
            if alias in values:
                values["max_gen_toks"] = values.pop(alias)
        for name in [name for name in values if name.startswith("decoder.")]:
            argument = {name.removeprefix("decoder."): values.pop(name)}
            values["decoder_args"] = (values.get("decoder_args") or {}) | argument
        return values

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.entropy_gate is not None and (others := self.given(["g2_theta", "loop_depth"])):
            raise ValueError(f"entropy_gate cannot be combined with {next(iter(others))}: drop one")
        if self.decoder_args and not self.decoder:
            raise ValueError("a decoder's arguments need decoder=MODULE.CLASS")
        return self

    def decoders(self) -> list[tuple[str, dict[str, Any]]]:
        """The import path and the arguments of each decoder that these settings ask for."""
        named = [(self.decoder, self.decoder_args or {})] if self.decoder else []
        given = self.given(SHORTHANDS)
        return [(SHORTHANDS[n][0], {SHORTHANDS[n][1]: value}) for n, value in given.items()] + named

    def given(self, names: Iterable[str]) -> dict[str, Any]:
        """Those of the named settings that change the samples."""
        off = {"top_k": 0, "top_p": 1, "min_p": 0}
        values = {name: getattr(self, name) for name in names}
        return {name: v for name, v in values.items() if v is not None and v != off.get(name)}

    def refuse(self, names: Iterable[str], backend: str, remedy: str) -> None:
        if unmet := self.given(names):
            raise InputError(f"{backend} cannot honour {', '.join(unmet)}. {remedy}")

    def with_limit(self, tokens: int) -> Self:
        """The same, with this token limit unless the user gave one."""
        return self.model_copy(update={"max_gen_toks": self.max_gen_toks or tokens})

    def as_kwargs(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)


def _two_numbers(value: object) -> object:
    parts = value.replace("$", "").split("/") if isinstance(value, str) else value
    if not isinstance(parts, list | tuple) or len(parts) != 2:
        raise ValueError("give READ/WRITTEN in dollars for a million tokens, as in 1.25/10")
    return parts


_Dollars = Annotated[Number, Field(ge=0)]
Rates = Annotated[tuple[_Dollars, _Dollars], BeforeValidator(_two_numbers)]
Concurrency = Annotated[Count, Field(ge=1, le=1024)]
Seconds = Annotated[Number, Field(gt=0)]
_OUR_FIELDS = {"model", "messages", "temperature", "seed", "n", "stream", *TRUNCATION}
_OUR_FIELDS |= {"max_tokens", "max_completion_tokens"}


class Endpoint(Settings):
    """A hosted model. A hosted judge has the same settings, with `judge_` in front."""

    model: Text
    base_url: str | None = None
    api_key_env: str | None = None
    concurrency: Concurrency = 16
    timeout: Seconds = 300
    server: str | None = None
    extra_body: dict[str, Any] = {}
    price: Rates | None = None

    @model_validator(mode="after")
    def _check_body(self) -> Self:
        if clash := sorted(_OUR_FIELDS & self.extra_body.keys()):
            raise ValueError(f"extra_body cannot set {clash[0]}. Sampling is set by --gen_kwargs")
        return self

    @property
    def url(self) -> str:
        url = self.base_url or "https://api.openai.com/v1"
        return url.rstrip("/").removesuffix("/chat/completions")


class TaskSettings(Settings):
    k: Count = Field(default=10, ge=1, le=MAX_K)
    data_file: Location | None = None
    data_column: Text | None = None
    prompt_file: Location | None = None
    metrics: Annotated[tuple[ImportPath, ...], BeforeValidator(_several)] = ()
    embedding_model: Location | None = None
    """None leaves the choice to the sources' language."""
    model_defaults: bool = False
    judge: Annotated[Literal["builtin", "none"], BeforeValidator(_off)] = "builtin"
    judge_model: Text | None = None
    judge_base_url: str | None = None
    judge_api_key_env: str | None = None
    judge_concurrency: Concurrency = 16
    judge_timeout: Seconds = 300
    judge_server: str | None = None
    judge_extra_body: dict[str, Any] = {}
    judge_price: Rates | None = None
    max_cost: Number | None = Field(default=None, gt=0)
    judge_pretrained: Location | None = None
    judge_prompts: Location | None = None
    model_label: Text | None = None
    method_label: Text | None = None

    @model_validator(mode="after")
    def _check_judge(self) -> Self:
        if self.judge_model and self.judge_pretrained:
            raise ValueError("give judge_model or judge_pretrained, not both")
        for name in ("base_url", "api_key_env", "server", "extra_body", "price"):
            if getattr(self, f"judge_{name}") and not self.judge_model:
                raise ValueError(f"judge_{name} needs judge_model")
        if self.judge_prompts and not self.named_judge:
            raise ValueError("judge_prompts needs judge_model or judge_pretrained")
        if self.named_judge and "judge" in self.model_fields_set:
            raise ValueError(f"judge={self.judge} contradicts the judge {self.named_judge}")
        return self

    @property
    def judge_endpoint(self) -> Endpoint:
        values = {name: getattr(self, f"judge_{name}") for name in Endpoint.model_fields}
        return Endpoint.parse(values, "the judge's settings")

    @property
    def named_judge(self) -> str | None:
        """The user's own judge, which replaces the built-in one."""
        return self.judge_model or self.judge_pretrained


def refuse_misspelt_settings(names: set[str]) -> None:
    """For metadata that also holds other tasks' settings: only a name close to ours is a mistake."""
    known = TaskSettings.model_fields
    for name in sorted(names - known.keys()):
        if name.startswith("judge") or get_close_matches(name.lower(), known, cutoff=0.85):
            raise InputError(f"In --metadata: {name} is not a setting. {suggestion(name, known)}")
