"""Scoring generations that already exist, through the same path as a run."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lm_eval_analogy.hosted.keys import refuse_secrets
from lm_eval_analogy.models.replay import Replay
from lm_eval_analogy.settings import TaskSettings
from lm_eval_analogy.study.harness import evaluate
from lm_eval_analogy.tasks.analogy import run_of
from lm_eval_analogy.tasks.scored import ScoredTask
from lm_eval_analogy.data.generations import Generations, read_generations

_SAMPLES_NAME = re.compile(r"samples_(?P<task>.+)_(?P<date>\d{4}-[\dT.-]+)\.jsonl")


def score_file(
    file: Path,
    output_path: Path,
    model_name: str | None,
    metadata: Mapping[str, Any],
    limit: float | None = None,
    device: str | None = None,
) -> tuple[dict[str, Any], Path]:
    refuse_secrets(metadata)
    generations = read_generations(file, TaskSettings.parse(metadata, "--metadata").data_column)
    generations = replace(generations, run=generations.run or _run_beside(file))
    name = model_name or generations.run.get("model_label") or file.stem
    return score_generations(generations, file, output_path, name, metadata, limit, device)


def _run_beside(file: Path) -> dict[str, Any]:
    """How logged samples were made, if their results file is still beside them."""
    match = _SAMPLES_NAME.fullmatch(file.name)
    if not match or not (path := file.with_name(f"results_{match['date']}.json")).is_file():
        return {}
    try:
        results = json.loads(path.read_bytes())
        return {"model_label": results["model_name"]} | run_of(
            results["configs"][match["task"]]["metadata"]
        )
    except (ValueError, KeyError):
        return {}  # the samples are all that scoring needs


def score_generations(
    generations: Generations,
    file: Path | None,
    output_path: Path,
    model_name: str,
    metadata: Mapping[str, Any],
    limit: float | None = None,
    device: str | None = None,
) -> tuple[dict[str, Any], Path]:
    refuse_secrets(metadata)
    settings = TaskSettings.parse(metadata, "--metadata").model_dump(exclude_unset=True)
    task, lm = ScoredTask(generations, file, settings), Replay(generations.replies, device)
    outcome = evaluate(
        lm, [task], output_path, {"model": model_name}, "analogy-replay", settings, limit=limit
    )
    assert outcome, "a replay has one rank"
    return outcome
