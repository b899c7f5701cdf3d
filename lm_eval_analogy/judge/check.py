"""Whether a judge is fit: does it tell analogies from what merely looks like one?"""

import json
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import adjusted_rand_score

from lm_eval_analogy.judge.judge import Judge, Pair
from lm_eval_analogy.metrics.evidence import GOOD_SCORE
from lm_eval_analogy.records import Embed

MIN_USABLE = 0.9
MIN_STORY_ACCURACY = 0.5
MAX_FOOLED = 0.25
"""The share of rewordings, or of analogies with noise, that it may call good."""
_RESAMPLES = 2000
_CLUSTERINGS = 10


def make_pairs(groups: Sequence[Sequence[str]], count: int) -> dict[str, list[Pair]]:
    """Up to `count` sentences, each with a partner from its own group and one from another.
    A quarter of them are also paired with themselves, and with their partner's words shuffled."""
    rng = random.Random(0)
    sentences = [(sentence, group) for group in groups for sentence in group]
    chosen = rng.sample(sentences, min(count, len(sentences)))
    analogous = [(s, rng.choice([t for t in group if t != s])) for s, group in chosen]
    unrelated = [
        (s, rng.choice([t for t, g in sentences if g is not group])) for s, group in chosen
    ]
    few = analogous[: max(1, len(analogous) // 4)]
    return {
        "analogous": analogous,
        "unrelated": unrelated,
        "copy": [(s, s) for s, _ in few],
        "salad": [(s, " ".join(rng.sample(t.split(), len(t.split())))) for s, t in few],
    }


def written_pairs(count: int) -> dict[str, list[Pair]]:
    """Model-written analogies, rewordings of their sources, and the analogies with noise appended."""
    cases = json.loads(Path(__file__).with_name("check_cases.json").read_bytes())["cases"]
    rng = random.Random(0)
    words = [word for case in cases for word in case["rewording"].split()]
    chosen = cases[:count]
    return {
        "written": [(case["source"], case["analogy"]) for case in chosen],
        "rewording": [(case["source"], case["rewording"]) for case in chosen],
        "noise": [
            (case["source"], " ".join([case["analogy"], *rng.sample(words, 8)])) for case in chosen
        ],
    }


def story_accuracy(questions: Sequence[Mapping[str, Any]], scores: Sequence[float | None]) -> float:
    """How often the right choice has the highest score. Ties share the point."""
    points, remaining = [], iter(scores)
    for question in questions:
        given = [next(remaining) or 0 for _ in question["choices"]]
        points.append((given[question["answer"]] == max(given)) / given.count(max(given)))
    return fmean(points)


def auc(high: Sequence[float], low: Sequence[float]) -> float:
    """The chance that a value of `high` exceeds one of `low`, with ties counting half."""
    ranks = rankdata([*high, *low])[: len(high)]
    return float((ranks.sum() - len(high) * (len(high) + 1) / 2) / (len(high) * len(low)))


def _auc_interval(high: Sequence[float], low: Sequence[float]) -> list[float]:
    rng = np.random.default_rng(0)
    draws = [
        auc(list(rng.choice(high, len(high))), list(rng.choice(low, len(low))))
        for _ in range(_RESAMPLES)
    ]
    return [float(bound) for bound in np.quantile(draws, [0.025, 0.975])]


def _cluster_agreement(
    judge: Judge, domains: Mapping[str, Sequence[str]], count: int
) -> list[float | None]:
    """The adjusted Rand index on each of `count` sets of three sentences from three domains."""
    rng = random.Random(0)
    sets = []
    for _ in range(count):
        picked = [(s, d) for d in rng.sample(list(domains), 3) for s in rng.sample(domains[d], 3)]
        sets.append(rng.sample(picked, len(picked)))
    indices: list[float | None] = []
    answers = judge.clusters([[sentence for sentence, _ in picked] for picked in sets], k=9)
    for picked, clusters in zip(sets, answers, strict=True):
        members = [(picked[i][1], n) for n, cluster in enumerate(clusters or ()) for i in cluster]
        indices.append(float(adjusted_rand_score(*zip(*members, strict=True))) if members else None)
    return indices


def check_judge(
    judge: Judge,
    embed: Embed,
    groups: Sequence[Sequence[str]],
    domains: Mapping[str, Sequence[str]],
    questions: Sequence[Mapping[str, Any]],
    count: int,
) -> dict[str, Any]:
    """`groups` are sets of mutual analogies, `domains` sentences under their known domain, and
    `questions` StoryAnalogy's."""
    pairs = make_pairs(groups, count) | written_pairs(count)
    pairs["story"] = [(q["source"], choice) for q in questions for choice in q["choices"]]
    answers = {kind: judge.scores(of_kind) for kind, of_kind in pairs.items()}
    scores = {kind: [s for s in given if s is not None] for kind, given in answers.items()}
    agreement = _cluster_agreement(judge, domains, min(_CLUSTERINGS, max(1, count // 4)))
    indices = [index for index in agreement if index is not None]
    asked = sum(map(len, answers.values())) + len(agreement)
    usable = (sum(map(len, scores.values())) + len(indices)) / asked

    def cosines(kind: str) -> list[float]:
        first, second = (embed(texts) for texts in zip(*pairs[kind], strict=True))
        return [float(value) for value in (first * second).sum(1)]

    cosine = auc(cosines("analogous"), cosines("unrelated"))
    high, low = scores["analogous"], scores["unrelated"]
    interval = _auc_interval(high, low) if high and low else None
    reasons = []
    if usable < MIN_USABLE:
        reasons.append(f"only {usable:.0%} of its answers are usable, and {MIN_USABLE:.0%} must be")
    if interval is None or interval[0] <= cosine:
        reasons.append(f"its AUC's lower bound does not beat embedding cosine's {cosine:.2f}")
    stories = story_accuracy(questions, answers["story"])
    if stories < MIN_STORY_ACCURACY:
        reasons.append(
            f"it solves {stories:.0%} of StoryAnalogy, and must {MIN_STORY_ACCURACY:.0%}"
        )
    del scores["story"]
    good = {kind: fmean(s >= GOOD_SCORE for s in given) for kind, given in scores.items() if given}
    for kind, name in (("rewording", "rewordings"), ("noise", "analogies with noise appended")):
        if good.get(kind, 0) > MAX_FOOLED:
            reasons.append(f"it calls {good[kind]:.0%} of the {name} good")
    return judge.signature | {
        "story_accuracy": stories,
        "good_rates": good,
        "fit": not reasons,
        "reasons": reasons,
        "auc": auc(high, low) if interval else None,
        "auc_interval": interval,
        "cosine_auc": cosine,
        "usable_rate": usable,
        "adjusted_rand_index": fmean(indices) if indices else None,
        "usable_clusterings": len(indices) / len(agreement),
        "mean_scores": {kind: fmean(given) if given else None for kind, given in scores.items()},
        "pairs": {kind: len(of_kind) for kind, of_kind in pairs.items()},
    }
