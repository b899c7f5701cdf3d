"""The `check-judge` command."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lm_eval_analogy.data.datasets import human_groups, starter_domains
from lm_eval_analogy.encoders.embedder import load_embedder
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.hosted.keys import refuse_secrets
from lm_eval_analogy.judge.check import check_judge
from lm_eval_analogy.judge.judge import Judge
from lm_eval_analogy.settings import TaskSettings
from lm_eval_analogy.storage.folders import writable, write_whole

_PAIRS = 200
_FEWEST_PAIRS = 4


def run_check(
    metadata: Mapping[str, Any], output_path: Path, limit: float | None, device: str | None
) -> dict[str, Any]:
    """`limit` is the number of analogous pairs, and of unrelated ones."""
    refuse_secrets(metadata)
    settings = TaskSettings.parse(metadata, "--metadata")
    if not settings.has_judge:
        raise InputError(
            "Name the judge: --metadata judge_model=NAME,judge_base_url=URL or judge_pretrained=NAME."
        )
    count = _PAIRS if limit is None else math.ceil(limit * _PAIRS if limit < 1 else limit)
    if count < _FEWEST_PAIRS:
        raise InputError(f"--limit must leave at least {_FEWEST_PAIRS} pairs.")
    path, groups = writable(output_path) / "judge_check.json", human_groups()
    judge = Judge(settings, device)
    report = check_judge(
        judge, load_embedder(settings.embedding_model, device), groups, starter_domains(), count
    )
    write_whole(path, json.dumps(report, indent=2, ensure_ascii=False) + "\n")
    return report


def describe(report: Mapping[str, Any]) -> str:
    def number(value: float | None) -> str:
        return "none" if value is None else f"{value:.2f}"

    low, high = report["auc_interval"] or (None, None)
    means = ", ".join(f"{kind} {number(value)}" for kind, value in report["mean_scores"].items())
    verdict = "fit" if report["fit"] else f"unfit: {', and '.join(report['reasons'])}"
    return (
        f"AUC, analogous against unrelated: {number(report['auc'])} (95%: {number(low)} to {number(high)})\n"
        f"AUC of embedding cosine: {number(report['cosine_auc'])}\n"
        f"Usable answers: {report['usable_rate']:.0%}\n"
        f"Mean scores: {means}\n"
        f"Adjusted Rand index of its clusters: {number(report['adjusted_rand_index'])}\n"
        f"{report['judge']} is {verdict}."
    )
