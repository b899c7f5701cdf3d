"""The Python API. Each function takes the same path as the command of its name."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from lm_eval.api.model import LM

from lm_eval_analogy.hosted.keys import refuse_secrets
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.settings import TaskSettings
from lm_eval_analogy.results.reading import as_frame, load_runs

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

StrPath = str | os.PathLike[str]


def load_results(*paths: StrPath, per_source: bool = False) -> pd.DataFrame:
    """Read lm-eval result folders or files: a row for each task of each run, oldest first.

    With `per_source`, a row for each source, with its analogies and verdicts.
    """
    return as_frame(load_runs([Path(path) for path in paths]), per_source)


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
    from lm_eval_analogy.study.score import score_generations
    from lm_eval_analogy.data.generations import generations_of

    given = generations_of(sources, generations)
    with nullcontext(output_path) if output_path else tempfile.TemporaryDirectory() as folder:
        _, file = score_generations(given, None, Path(folder), model_name, settings, device=device)
        table = load_results(file, per_source=per_source)
    if per_source:
        table.index = pd.Index(table["source"])
        return table.loc[list(given.replies)].reset_index(drop=True)
    return table if output_path else table.drop(columns="file")


def run(
    model: "PreTrainedModel | LM",
    tasks: str | Sequence[str],
    *,
    tokenizer: "PreTrainedTokenizerBase | None" = None,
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
    from lm_eval_analogy.harness.hf import AnalogyHF
    from lm_eval_analogy.study.harness import evaluate, our_tasks

    refuse_secrets(settings)
    TaskSettings.parse(settings, "the settings")
    names = our_tasks([tasks] if isinstance(tasks, str) else tasks)
    if isinstance(model, str):
        raise InputError(
            "run takes a model that is already loaded. For a name, use lm-eval-analogy run."
        )
    modules = [] if isinstance(model, LM) else [m for m in model.modules() if m.training]
    try:
        lm = model if isinstance(model, LM) else AnalogyHF(model, tokenizer=tokenizer)
        name = model_name or getattr(getattr(lm, "config", None), "name_or_path", None)
        outcome = evaluate(
            lm,
            names,
            Path(output_path),
            {"model": name or getattr(lm, "name", type(lm).__name__)},
            "analogy-hf" if isinstance(lm, AnalogyHF) else type(lm).__name__,
            settings,
            gen_kwargs=dict(gen_kwargs or {}),
            limit=limit,
            torch_random_seed=seed,
            apply_chat_template=chat_template,
        )
    finally:
        for module in modules:  # lm-eval puts a model in evaluation mode for good
            module.training = True
    return load_results(outcome[1], per_source=per_source) if outcome else pd.DataFrame()
