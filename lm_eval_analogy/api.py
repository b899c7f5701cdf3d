"""The Python API. Each function takes the same path as the command of its name."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import pandas as pd
lazy from transformers import PreTrainedModel, PreTrainedTokenizerBase

from lm_eval_analogy.errors import InputError
from lm_eval_analogy.hosted.keys import refuse_secrets
from lm_eval_analogy.plugins import path_of
from lm_eval_analogy.results.frames import by_source, by_task
from lm_eval_analogy.results.reading import read_results
from lm_eval_analogy.settings import TaskSettings
lazy from lm_eval_analogy.caller import random_state_kept
lazy from lm_eval_analogy.data.generations import generations_of, sets_of
lazy from lm_eval_analogy.harness.loaded import run_loaded
lazy from lm_eval_analogy.pipeline.rescoring import run_of, score_runs, scoring_settings

if TYPE_CHECKING:
    from lm_eval.api.model import LM

StrPath = str | os.PathLike[str]


def load_results(*paths: StrPath, per_source: bool = False) -> pd.DataFrame:
    """Read lm-eval result folders or files: a row for each task of each run, oldest first.

    With `per_source`, a row for each source, with its analogies and verdicts.
    """
    results = read_results([Path(path).expanduser() for path in paths])
    return by_source(results) if per_source else by_task(results)


def score(
    sources: Sequence[str],
    generations: Sequence[Sequence[str | None]],
    *,
    per_source: bool = False,
    output_path: StrPath | None = None,
    model_name: str = "scored",
    device: str | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Score each source's list of analogies. `settings` are those of `--metadata`.

    Returns one row, or with `per_source` a row for each source in the order given. Files are
    kept only if `output_path` is given.
    """
    given = generations_of(sets_of(sources, generations))
    scored = run_of(given, scoring_settings(settings, "the settings"), model_name, model_name)
    scored.keep_replies = bool(output_path)
    place = nullcontext(output_path) if output_path else TemporaryDirectory()
    with random_state_kept(), place as folder:
        (document,) = score_runs([scored], Path(folder), device)
        table = load_results(str(document.file), per_source=per_source)
    if per_source:
        table.index = pd.Index(table["source"])
        return table.loc[list(given.replies)].reset_index(drop=True)
    return table if output_path else table.drop(columns="file")


def run(
    model: "PreTrainedModel | LM",  # noqa: UP037
    tasks: str | Sequence[str],
    *,
    tokenizer: PreTrainedTokenizerBase | None = None,
    gen_kwargs: Mapping[str, Any] | None = None,
    limit: float | None = None,
    seed: int = 1234,
    chat_template: bool = True,
    per_source: bool = False,
    output_path: StrPath = "results",
    model_name: str | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Run tasks on a transformers model or an lm-eval model that is already loaded.

    `settings` are those of `--metadata`. Returns what `load_results` gives for the new files.
    """
    refuse_secrets(settings)
    parsed = TaskSettings.parse(settings, "the settings").model_dump(exclude_unset=True)
    if isinstance(model, str):
        raise InputError(
            "run takes a model that is already loaded. For a name, use lm-eval-analogy run."
        )
    names = [os.fspath(task) for task in ([tasks] if isinstance(tasks, str | Path) else tasks)]
    options = {
        "gen_kwargs": {name: path_of(value) for name, value in (gen_kwargs or {}).items()},
        "limit": limit,
        "torch_random_seed": seed,
        "apply_chat_template": chat_template,
    }
    with random_state_kept():
        document = run_loaded(
            model, tokenizer, model_name, names, parsed, Path(output_path), options
        )
    return load_results(str(document.file), per_source=per_source) if document else pd.DataFrame()
