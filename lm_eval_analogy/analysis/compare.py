"""MAUVE between models: how alike their analogies are as distributions."""

import json
from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from lm_eval_analogy.encoders.featurizer import featurize
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.log import logger
from lm_eval_analogy.metrics.mauve import mauve_score
from lm_eval_analogy.presets import PROMPTS
from lm_eval_analogy.results.reading import Result
from lm_eval_analogy.settings import FEATURIZER, check_limit, limited
from lm_eval_analogy.storage.folders import writable, write_whole

VARIANTS = {"all": "all samples", "one_per_source": "one sample for each source"}
_ENOUGH = 1000
_FEWEST = 4
Corpus = list[list[str]]
"""Each source's non-empty analogies."""


def _corpora(runs: Sequence[Result], limit: float | None) -> dict[str, dict[str, Corpus]]:
    """For each prompt, each model's analogies of the sources that all those models answered."""
    usable = [run for run in runs if run.samples_file and not run.is_memorization]
    plain = [run for run in usable if run.method in (*PROMPTS, "scored")]
    texts: dict[str, dict[str, dict[str, list[str]]]] = {}
    for run in plain or usable:  # a newer run replaces an older one's sources
        answers = texts.setdefault(run.method, {}).setdefault(run.model, {})
        answers |= {
            s["doc"]["id"]: list(filter(None, s["filtered_resps"][0])) for s in run.samples()
        }

    corpora = {}
    for method, by_model in texts.items():
        if len(by_model) < 2:
            continue
        answered = [{key for key, row in answers.items() if row} for answers in by_model.values()]
        shared = sorted(set.intersection(*answered))
        shared = shared[: limited(len(shared), limit)]
        if not shared:
            raise InputError(f"The {method} runs have no source that every model answered.")
        if len(shared) < max(map(len, answered)):
            logger.info(
                "%s: comparing the models on %d sources that they share.", method, len(shared)
            )
        corpora[method] = {
            model: [answers[key] for key in shared] for model, answers in by_model.items()
        }
    if not corpora:
        raise InputError(
            "compare needs the logged samples of at least two models under one prompt."
        )
    return corpora


def _sides(p: Corpus, q: Corpus, variant: str) -> tuple[list[str], list[str]]:
    """A model is compared with its own other samples, and never with the same ones."""
    if p is q:
        p, q = [row[0::2] for row in p if len(row) > 1], [row[1::2] for row in p if len(row) > 1]
    each = 1 if variant == "one_per_source" else None
    return [t for row in p for t in row[:each]], [t for row in q for t in row[:each]]


def compare(
    runs: Sequence[Result],
    output_path: Path,
    featurizer: str | None = None,
    limit: float | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Write `mauve.json`, with one entry in `scores` for each prompt, variant and pair of models."""
    check_limit(limit)
    featurizer = featurizer or FEATURIZER
    path, corpora = writable(output_path) / "mauve.json", _corpora(runs, limit)
    texts = sorted(
        {
            t
            for models in corpora.values()
            for corpus in models.values()
            for row in corpus
            for t in row
        }
    )
    features, rows = featurize(texts, featurizer, device), {text: i for i, text in enumerate(texts)}
    pairs = [
        (prompt, variant, a, b)
        for prompt, models in corpora.items()
        for variant in VARIANTS
        for a, b in combinations_with_replacement(sorted(models), 2)
    ]
    scores: list[dict[str, Any]] = []
    for prompt, variant, a, b in tqdm(pairs, desc="MAUVE"):
        sides = _sides(corpora[prompt][a], corpora[prompt][b], variant)
        count = min(map(len, sides))
        p, q = (features[[rows[text] for text in side]] for side in sides)
        mean, spread = mauve_score(p, q) if count >= _FEWEST else (None, None)
        scores.append(
            {
                "prompt": prompt,
                "variant": variant,
                "models": [a, b],
                "mean": mean,
                "std": spread,
                "texts": count,
            }
        )
    fewest, warnings = min(score["texts"] for score in scores), []
    if fewest < _ENOUGH:
        warnings.append(
            f"Some sides have only {fewest} texts. Under {_ENOUGH:,}, MAUVE is noisy and too high."
        )
        logger.warning(warnings[0])
    result = {"format": 1, "featurizer": featurizer, "warnings": warnings, "scores": scores}
    write_whole(path, json.dumps(result, indent=1, ensure_ascii=False) + "\n")
    return result


def matrices(result: Mapping[str, Any], value: str = "mean") -> dict[str, pd.DataFrame]:
    """A symmetric table for each prompt and variant, by title."""
    cells: dict[str, dict[str, dict[str, float | None]]] = {}
    for score in result["scores"]:
        table = cells.setdefault(f"{score['prompt']}, {VARIANTS[score['variant']]}", {})
        for a, b in (score["models"], score["models"][::-1]):
            table.setdefault(a, {})[b] = score[value]
    return {title: pd.DataFrame(table, dtype=float) for title, table in cells.items()}


def describe(result: Mapping[str, Any]) -> str:
    means, spreads = matrices(result), matrices(result, "std")
    shown = {
        t: means[t].map("{:.3f}".format) + " ± " + spreads[t].map("{:.3f}".format) for t in means
    }
    return "\n\n".join(f"{title}\n{table.to_string()}" for title, table in shown.items())
