"""Reading lm-eval's result folders, whichever backend wrote them."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from lm_eval_analogy.errors import InputError
from lm_eval_analogy.log import logger
from lm_eval_analogy.metrics.catalogue import METRICS
from lm_eval_analogy.presets import method_name, usual_decoding
from lm_eval_analogy.recipe import Origin, Recipe, Sampling, Scoring, shaping_arguments
from lm_eval_analogy.storage.hashing import digest

_DATE = r"(?P<date>\d{4}-\d\d-\d\dT[\d.-]+)"
_RESULTS_NAME = re.compile(rf".*_{_DATE}\.json")
_SAMPLES_NAME = re.compile(rf"samples_(?P<task>.+)_{_DATE}\.jsonl")


@dataclass(frozen=True, eq=False)
class Result:
    """One task in one results file."""

    task: str
    metadata: dict[str, Any]
    recipe: Recipe
    limit: float | None
    figures: dict[str, float]
    """The task's figures and their standard errors. NaN is withheld or undefined."""
    sources: int
    date: float
    file: Path
    samples_file: Path | None

    @property
    def labels(self) -> dict[str, str]:
        names = ("model_label", "method_label")
        return {name: str(self.metadata[name]) for name in names if self.metadata.get(name)}

    @property
    def model(self) -> str:
        return self.recipe.model.label(self.labels.get("model_label"))

    @cached_property
    def method(self) -> str:
        sampling = self.recipe.sampling
        if not sampling.prompt or "method_label" in self.labels:
            return self.labels.get("method_label", "scored")
        usual = (
            {"temperature": usual_decoding(sampling.prompt)["temperature"]}
            if sampling.own_temperature
            else {}
        )
        return method_name(sampling.prompt, sampling.decoding | usual)

    @property
    def dataset(self) -> str:
        return str(self.metadata["dataset"])

    @property
    def signature(self) -> dict[str, Any]:
        return self.recipe.signature()

    @property
    def metric_names(self) -> list[str]:
        return [name for name in (*METRICS, *self.recipe.scoring.metrics) if name in self.figures]

    @property
    def conditions(self) -> dict[str, Any]:
        """What a reader must know to compare it with another model."""
        model, sampling = self.recipe.model, self.recipe.sampling
        shown = ("chat_template", "max_gen_toks", "model_defaults", "system_instruction", "seed")
        unknown = model.backend == "analogy-api" and sampling.model_defaults is None
        return {name: getattr(sampling, name) for name in shown} | {
            **({"model_defaults": "unknown"} if unknown else {}),
            "own_temperature": sampling.own_temperature,
            "thinks": sampling.thinks,
            "backend": model.backend,
            "dtype": model.dtype,
            "revision": model.revision,
            "endpoint": model.arguments.get("base_url"),
        }

    @property
    def particulars(self) -> dict[str, str | None]:
        """What else can set it apart from a run under the same two names."""
        model, sampling = self.recipe.model, self.recipe.sampling
        arguments = {n: v for n, v in model.arguments.items() if n not in ("base_url", "dtype")}
        values = {
            "model_args": arguments,
            "weights": model.weights,
            "served_model": model.served,
            "prompt_text": sampling.prompt_text,
            "decoding": sampling.decoding,
            "plugins": sampling.plugins,
            "replies": sampling.replies,
        }
        return {
            name: json.dumps(value, sort_keys=True) if isinstance(value, dict) else value
            for name, value in values.items()
        }

    @property
    def is_memorization(self) -> bool:
        return "exact_match" in self.figures

    def samples(self) -> Iterator[dict[str, Any]]:
        return _samples(self.samples_file)


def _samples(path: Path | None) -> Iterator[dict[str, Any]]:
    if path:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    yield json.loads(line)
                except ValueError:
                    raise InputError(f"{path} is damaged at line {number}.") from None


def find(paths: Sequence[Path], pattern: str) -> list[Path]:
    """The matching files in these folders. Hidden folders hold unfinished work."""
    found = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist. Give a folder that lm-eval wrote results to.")
        inside = path.rglob(pattern) if path.is_dir() else [path] if path.match(pattern) else []
        found += [
            f.resolve() for f in inside if not any(p[0] == "." for p in f.relative_to(path).parts)
        ]
    return sorted(set(found))


def read_results(paths: Sequence[Path], notes: list[str] | None = None) -> list[Result]:
    """Every finished analogy task, oldest first. What is passed over is logged, and put in `notes`."""
    results, skipped = [], []
    for file in find(paths, "*.json"):
        found = _results_in(file)
        if found is None:
            skipped.append(f"{file.name} is left out: it is not a whole lm-eval results file.")
        for result in found or ():
            left_out = f"{result.task} in {file.name} is left out"
            if "bypass" in result.figures:
                skipped.append(f"{left_out}: it ran with --predict_only.")
            elif result.samples_file and _count_lines(result.samples_file) != result.sources:
                skipped.append(f"{left_out}: its samples file is incomplete.")
            else:
                results.append(result)
    for note in skipped:
        logger.warning(note)
    if notes is not None:
        notes += skipped
    if not results:
        raise InputError(f"There are no results of analogy tasks in {', '.join(map(str, paths))}.")
    return sorted(results, key=lambda result: result.date)


def result_beside(samples_file: Path) -> Result | None:
    """The result to which logged samples belong, if its file still lies beside them."""
    name = _SAMPLES_NAME.fullmatch(samples_file.name)
    files = samples_file.parent.glob(f"*_{name['date']}.json") if name else ()
    found = (result for file in files for result in _results_in(file) or ())
    return next((result for result in found if name and result.task == name["task"]), None)


def _count_lines(path: Path) -> int:
    with path.open("rb") as file:
        return sum(line.endswith(b"\n") for line in file)


def _results_in(file: Path) -> list[Result] | None:
    """None for a file that is named like results and is not whole."""
    if not (name := _RESULTS_NAME.fullmatch(file.name)):
        return []
    try:
        document = json.loads(file.read_bytes())
        configs = document["configs"]
    except ValueError, KeyError, TypeError:
        return None
    ours = [
        task for task, config in configs.items() if "signature" in (config.get("metadata") or {})
    ]
    return [_result(file, name["date"], document, task) for task in ours]


def _result(file: Path, date: str, document: dict[str, Any], task: str) -> Result:
    metadata, path = (
        document["configs"][task]["metadata"],
        file.with_name(f"samples_{task}_{date}.jsonl"),
    )
    samples_file = path if path.is_file() else None
    return Result(
        task=task,
        metadata=metadata,
        recipe=Recipe.model_validate(metadata["recipe"])
        if "recipe" in metadata
        else _recipe_of_version_1(document, metadata, samples_file),
        limit=document["config"].get("limit"),
        figures={
            key.removesuffix(",clean"): math.nan if value in ("N/A", None) else float(value)
            for key, value in document["results"][task].items()
            if key.endswith(",clean") and "_stderr_stderr" not in key
        },
        sources=document["n-samples"][task]["effective"],
        date=document.get("date", 0),
        file=file,
        samples_file=samples_file,
    )


def _recipe_of_version_1(
    document: dict[str, Any], metadata: dict[str, Any], samples_file: Path | None
) -> Recipe:
    config = document["config"]
    given = config.get("model_args") or {}
    arguments = given if isinstance(given, dict) else {"model_args": given}
    model = Origin(
        name=str(document.get("model_name") or config["model"]),
        backend=config["model"],
        arguments=shaping_arguments({"base_url": metadata.get("base_url")} | arguments),
        revision=config.get("model_revision"),
        dtype=config.get("model_dtype"),
        served=config.get("served_model"),
    )
    draw: dict[str, Any] = {"seed": config.get("torch_seed")}
    if config["model"] == "analogy-replay":
        with suppress(InputError):  # a damaged file is reported when it is used
            draw = {"replies": digest([sample["resps"] for sample in _samples(samples_file)])[:16]}
    known = {
        name: metadata[name] for name in Sampling.model_fields.keys() & metadata.keys() - {"seed"}
    }
    return Recipe(
        model=model,
        sampling=Sampling(**known | draw),
        scoring=Scoring(**metadata["signature"]),
        package=None,
    )
