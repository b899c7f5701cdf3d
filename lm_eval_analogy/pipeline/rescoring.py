"""Generations that already exist, through the stages that follow `generate`."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from lm_eval_analogy.data.datasets import in_order, source_id
from lm_eval_analogy.data.generations import Generations, read_generations
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.hosted.keys import refuse_secrets
from lm_eval_analogy.pipeline.flow import execute
from lm_eval_analogy.pipeline.recording import Document
from lm_eval_analogy.pipeline.run import Output, Run
from lm_eval_analogy.pipeline.tools import Tools
from lm_eval_analogy.recipe import Origin, Sampling
from lm_eval_analogy.records import Item, Reply
from lm_eval_analogy.results.reading import result_beside
from lm_eval_analogy.settings import TaskSettings, limited
from lm_eval_analogy.storage.folders import model_folder, writable
from lm_eval_analogy.storage.hashing import digest

TASK = "analogy_scored"


def scoring_settings(metadata: Mapping[str, Any], where: str) -> TaskSettings:
    refuse_secrets(metadata)
    settings = TaskSettings.parse(metadata, where)
    for name in ("data_file", "prompt_file"):
        if getattr(settings, name):
            raise InputError(f"Scoring generates nothing, so it takes no {name}.")
    return settings


def runs_in_file(
    file: Path, settings: TaskSettings, model_name: str | None, limit: float | None
) -> list[Run]:
    """A run for each model and method that the file holds."""
    found = read_generations(file, settings.data_column)
    if result := result_beside(file):  # logged samples do not say how they were made
        about = result.recipe.model_dump(include={"model", "sampling"}) | result.labels
        about |= {"dataset": result.dataset}
        found = [replace(found[0], run=found[0].run | about)]
    if len({part.model for part in found}) > 1 and (model_name or settings.model_label):
        raise InputError(f"{file} names several models in its model column, so give no other name.")
    if len({part.method for part in found}) > 1 and settings.method_label:
        raise InputError(f"{file} names several methods in its method column, so give no other.")
    runs = [run_of(part, settings, model_name, file.stem, limit) for part in found]
    for run in runs:
        run.generations_file = file
    return runs


def _made_by(about: Mapping[str, Any], name: str) -> tuple[Origin, Sampling]:
    """Release 0.1 wrote the sampling's fields at the top, and only a name for the model."""
    try:
        model = Origin.model_validate(
            about.get("model") or {"name": about.get("model_label") or name}
        )
        return model, Sampling.model_validate(about.get("sampling") or about)
    except ValidationError:
        raise InputError(
            "The `run` beside the generations is not one of ours. Rename it."
        ) from None


def run_of(
    generations: Generations,
    settings: TaskSettings,
    model_name: str | None,
    default_name: str,
    limit: float | None = None,
) -> Run:
    about = generations.run
    k = settings.k if "k" in settings.model_fields_set else generations.k
    if k > generations.k:
        raise InputError(f"k={k}, but no source has more than {generations.k} generations.")
    sources, items = in_order(generations.replies), []
    count = 1 if generations.listed else k
    for n, source in enumerate(sources[: limited(len(sources), limit)]):
        replies = [*generations.replies[source], *[Reply()] * count][:count]
        items.append(Item({"id": source_id(source), "source": source}, replies, number=n))

    model, sampling = _made_by(about, generations.model or default_name)
    if sampling.seed is None:
        texts = [generations.replies[source] for source in sources]
        sampling = sampling.model_copy(update={"replies": digest(texts)[:16]})
    labels = {
        "model_label": None if model_name else about.get("model_label"),
        "method_label": generations.method or about.get("method_label"),
    }
    return Run(
        TASK,
        str(about.get("dataset") or "scored"),
        items,
        k,
        settings.model_copy(
            update={n: v for n, v in labels.items() if v and not getattr(settings, n)}
        ),
        model.model_copy(update={"name": model_name or model.name}),
        sampling,
        "listed" if generations.listed else "single",
        available=len(sources),
    )


def score_runs(
    runs: list[Run], output_path: Path, device: str | None, limit: float | None = None
) -> list[Document]:
    """Each gets a results file of its own, under its model's name."""
    documents = [
        Document.blank(run.model.name, {"model": "analogy-replay", "limit": limit}) for run in runs
    ]
    outputs = [Output(output_path, writable(model_folder(output_path, r.model.name))) for r in runs]
    with closing(Tools(device)) as tools:
        for run, document, output in zip(runs, documents, outputs, strict=True):
            execute([run], lambda: document, tools, output)  # noqa: B023
    return documents
