"""The `check-judge` command."""

import json
import random
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from lm_eval_analogy.data.datasets import human_groups, starter_domains, story_questions
from lm_eval_analogy.encoders.embedder import load_embedder
from lm_eval_analogy.encoders.language import ENGLISH_EMBEDDER
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.hosted.keys import refuse_secrets
from lm_eval_analogy.judge.check import check_judge
from lm_eval_analogy.judge.choice import make_judge
from lm_eval_analogy.settings import TaskSettings, limited
from lm_eval_analogy.storage.folders import writable, write_whole

_PAIRS = 200
_FEWEST_PAIRS = 4
_SET_SIZE = 9


def run_check(
    metadata: Mapping[str, Any], output_path: Path, limit: float | None, device: str | None
) -> dict[str, Any]:
    """`limit` is the number of pairs of each kind, and of StoryAnalogy's questions."""
    refuse_secrets(metadata)
    settings = TaskSettings.parse(metadata, "--metadata")
    if settings.judge == "none":
        raise InputError("judge=none leaves no judge to check.")
    count = limited(_PAIRS, limit)
    if count < _FEWEST_PAIRS:
        raise InputError(f"--limit must leave at least {_FEWEST_PAIRS} pairs.")
    path, groups = writable(output_path) / "judge_check.json", human_groups()
    questions = story_questions()
    if limit is not None:
        questions = random.Random(0).sample(questions, min(count, len(questions)))
    embedder = load_embedder(settings.embedding_model or ENGLISH_EMBEDDER, device)
    with closing(make_judge(settings, device)) as judge:
        judge.check(_SET_SIZE, 3 * count + 4 * len(questions))
        report = check_judge(judge, embedder, groups, starter_domains(), questions, count)
    write_whole(path, json.dumps(report, indent=2, ensure_ascii=False) + "\n")
    return report


def describe(report: Mapping[str, Any]) -> str:
    def number(value: float | None) -> str:
        return "none" if value is None else f"{value:.2f}"

    low, high = report["auc_interval"] or (None, None)
    means = ", ".join(f"{kind} {number(value)}" for kind, value in report["mean_scores"].items())
    good = ", ".join(f"{kind} {share:.0%}" for kind, share in report["good_rates"].items())
    verdict = "fit" if report["fit"] else f"unfit: {', and '.join(report['reasons'])}"
    return (
        f"AUC, analogous against unrelated: {number(report['auc'])} (95%: {number(low)} to {number(high)})\n"
        f"AUC of embedding cosine: {number(report['cosine_auc'])}\n"
        f"StoryAnalogy, best of four choices: {report['story_accuracy']:.0%}\n"
        f"Called good: {good}\n"
        f"Usable answers: {report['usable_rate']:.0%}\n"
        f"Mean scores: {means}\n"
        f"Adjusted Rand index of its clusters: {number(report['adjusted_rand_index'])}\n"
        f"{report['judge']} is {verdict}."
    )
