"""Reading lm-eval's result folders, whichever backend wrote them."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from lm_eval_analogy.errors import InputError
from lm_eval_analogy.log import logger
from lm_eval_analogy.metrics.catalogue import METRICS
from lm_eval_analogy.study.presets import method_name

_RESULTS_NAME = re.compile(r".*_(?P<date>\d{4}-\d\d-\d\dT[\d.-]+)\.json")
_CONDITIONS = ("chat_template", "max_gen_toks", "model_defaults", "system_instruction")


@dataclass(frozen=True, eq=False)
class Run:
    """One task in one results file."""

    model: str
    method: str
    dataset: str
    task: str
    metadata: dict[str, Any]
    conditions: dict[str, Any]
    """What changes the replies, beside the model's name and the method."""
    limit: float | None
    figures: dict[str, float]
    """The task's figures and their standard errors. NaN is withheld or undefined."""
    sources: int
    date: float
    file: Path
    samples_file: Path | None

    @property
    def signature(self) -> dict[str, Any]:
        return dict(self.metadata["signature"])

    @property
    def is_memorization(self) -> bool:
        return "exact_match" in self.figures

    def samples(self) -> Iterator[dict[str, Any]]:
        if self.samples_file:
            with self.samples_file.open("rb") as file:
                for number, line in enumerate(file, 1):
                    try:
                        yield json.loads(line)
                    except ValueError:
                        raise InputError(
                            f"{self.samples_file} is damaged at line {number}."
                        ) from None


@dataclass(frozen=True)
class Samples:
    """What one pass over a run's logged samples keeps."""

    metrics: pd.DataFrame
    """A row for each source, by id."""
    domains: Counter[str]
    first: list[dict[str, Any]]
    """The documents and cleaned analogies of the first few sources."""

    @classmethod
    def read(cls, run: Run, keep: int = 0) -> "Samples":
        names = [name for name in METRICS if name in run.figures]
        rows, first = {}, []
        domains: Counter[str] = Counter()
        for sample in run.samples():
            doc = sample["doc"]
            rows[doc["id"]] = [sample.get(name) for name in names]
            domains.update(filter(None, doc.get("analysis", {}).get("target_domains", ())))
            if sample["doc_id"] < keep:
                first.append(doc | {"analogies": sample["filtered_resps"][0]})
        table = pd.DataFrame(list(rows.values()), list(rows), names, dtype=float).sort_index()
        return cls(table, domains, first)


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


def load_runs(paths: Sequence[Path], notes: list[str] | None = None) -> list[Run]:
    """Every finished analogy task, oldest first. What is passed over is logged, and put in `notes`."""
    runs, skipped = [], []
    for file in find(paths, "*.json"):
        if not (name := _RESULTS_NAME.fullmatch(file.name)):
            continue
        try:
            results = json.loads(file.read_bytes())
            configs = results["configs"]
        except (ValueError, KeyError, TypeError):
            skipped.append(f"{file.name} is left out: it is not a whole lm-eval results file.")
            continue
        for task, config in configs.items():
            if "signature" not in (config.get("metadata") or {}):
                continue
            run = _run(file, name["date"], results, task)
            if "bypass" in run.figures:
                skipped.append(f"{task} in {file.name} is left out: it ran with --predict_only.")
            elif run.samples_file and _count_lines(run.samples_file) != run.sources:
                skipped.append(
                    f"{task} in {file.name} is left out: its samples file is incomplete."
                )
            else:
                runs.append(run)
    for note in skipped:
        logger.warning(note)
    if notes is not None:
        notes += skipped
    if not runs:
        raise InputError(f"There are no results of analogy tasks in {', '.join(map(str, paths))}.")
    return sorted(runs, key=lambda run: run.date)


def _count_lines(path: Path) -> int:
    with path.open("rb") as file:
        return sum(line.endswith(b"\n") for line in file)


def _run(file: Path, date: str, results: dict[str, Any], task: str) -> Run:
    metadata, config = results["configs"][task]["metadata"], results["config"]
    prompt = metadata.get("prompt")
    method = method_name(prompt, metadata["decoding"]) if prompt else "scored"
    samples_file = file.with_name(f"samples_{task}_{date}.jsonl")
    scored = task == "analogy_scored"
    return Run(
        model=str(metadata.get("model_label") or results.get("model_name") or config["model"]),
        method=str(metadata.get("method_label") or method),
        dataset=metadata["dataset"],
        task=task,
        metadata=metadata,
        conditions={name: metadata.get(name) for name in _CONDITIONS}
        | {
            "backend": config["model"],
            "seed": None if scored else config.get("torch_seed"),
            "dtype": config.get("model_dtype"),
            "revision": config.get("model_revision"),
            "endpoint": metadata.get("base_url"),
        },
        limit=config.get("limit"),
        figures={
            key.removesuffix(",clean"): math.nan if value in ("N/A", None) else float(value)
            for key, value in results["results"][task].items()
            if key.endswith(",clean") and "_stderr_stderr" not in key
        },
        sources=results["n-samples"][task]["effective"],
        date=results.get("date", 0),
        file=file,
        samples_file=samples_file if samples_file.is_file() else None,
    )


def as_frame(runs: Sequence[Run], per_source: bool = False) -> pd.DataFrame:
    """A row for each run, or for each source of each run."""
    rows = []
    for run in runs:
        head = {"model": run.model, "method": run.method, "dataset": run.dataset, "task": run.task}
        if not per_source:
            tail = {"signature": run.signature, **run.conditions, "file": str(run.file)}
            rows.append(head | {"n_sources": run.sources} | run.figures | tail)
            continue
        if run.samples_file is None:
            raise InputError(f"{run.file} has no logged samples. Run again with --log_samples.")
        for sample in run.samples():
            doc = sample["doc"]
            texts = {
                "id": doc["id"],
                "source": doc["source"],
                "analogies": sample["filtered_resps"][0],
            }
            metrics = {name: sample[name] for name in METRICS if name in sample}
            rows.append(head | texts | doc.get("analysis", {}) | metrics)
    return pd.DataFrame(rows)
