"""How far two judges agree, and a judge with people."""

import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd
from scipy import stats

from lm_eval_analogy.analysis.ratings import judged_pairs, read_ratings
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.metrics.evidence import GOOD_SCORE
from lm_eval_analogy.results.reading import Result
from lm_eval_analogy.storage.hashing import digest

_COLUMNS = ["first", "second", "analogies", "score_spearman", "good_agreement", "good_kappa"]
_COLUMNS += ["cluster_ari", "rows", "ranking_tau"]
Row = tuple[str, str]


@dataclass
class _Evidence:
    scores: list[tuple[float, float]] = field(default_factory=list)
    together: Counter[tuple[bool, bool]] = field(default_factory=Counter)
    """For each two analogies of a source: whether each side has them in one cluster."""
    figures: dict[Row, list[tuple[float, float]]] = field(default_factory=lambda: defaultdict(list))
    """What each side makes of a model and method."""

    def figures_of(self) -> list[float]:
        good = Counter((a >= GOOD_SCORE, b >= GOOD_SCORE) for a, b in self.scores)
        same = (good[True, True] + good[False, False]) / good.total() if good else math.nan
        rows = [[fmean(side) for side in zip(*row, strict=True)] for row in self.figures.values()]
        return [
            *(len(self.scores), _correlation(stats.spearmanr, self.scores), same, _kappa(good)),
            *(_kappa(self.together), len(rows), _correlation(stats.kendalltau, rows)),
        ]


def _correlation(how: Callable[..., Any], pairs: Sequence[Sequence[float]]) -> float:
    with warnings.catch_warnings(action="ignore"):  # it is undefined where one side is constant
        return float(how(*zip(*pairs, strict=True)).statistic) if len(pairs) > 1 else math.nan


def _kappa(counts: Counter[tuple[bool, bool]]) -> float:
    """Cohen's. On pairs of members it is the adjusted Rand index."""
    both, first, second, neither = (counts[a, b] for a in (True, False) for b in (True, False))
    spread = (both + first) * (first + neither) + (both + second) * (second + neither)
    return 2 * (both * neither - first * second) / spread if spread else math.nan


def judge_name(run: Result) -> str:
    scoring = run.recipe.scoring
    return f"{scoring.judge} {scoring.judge_prompts or ''} {scoring.judge_weights or ''}".strip()


def _add_runs(evidence: _Evidence, first: Result, second: Result) -> None:
    theirs = {sample["doc"]["id"]: sample for sample in second.samples()}
    for one in first.samples():
        other = theirs.get(one["doc"]["id"])
        if other is None or other["filtered_resps"] != one["filtered_resps"]:
            continue
        a, b = one["doc"]["analysis"], other["doc"]["analysis"]
        evidence.scores += [p for p in zip(a["scores"], b["scores"], strict=True) if None not in p]
        if a["clusters"] and b["clusters"]:
            x, y = ({i: n for n, c in enumerate(side["clusters"]) for i in c} for side in (a, b))
            evidence.together.update((x[i] == x[j], y[i] == y[j]) for i, j in combinations(x, 2))
        if None not in (pair := (one["good_domains"], other["good_domains"])):
            evidence.figures[first.model, first.method].append(pair)


def _between_judges(runs: Sequence[Result], found: dict[Row, _Evidence]) -> None:
    alike: dict[str, dict[str, Result]] = defaultdict(dict)
    for run in runs:
        sampling = run.recipe.sampling.model_dump(include={"seed", "decoding", "prompt"})
        alike[digest(run.model, run.method, run.dataset, sampling)][judge_name(run)] = run
    for by_judge in alike.values():
        for first, second in combinations(sorted(by_judge), 2):
            _add_runs(found[first, second], by_judge[first], by_judge[second])


def _with_raters(
    runs: Sequence[Result], raters: Mapping[str, Mapping[str, float]], found: dict[Row, _Evidence]
) -> None:
    """Rows are ranked by their mean score on the analogies that were rated."""
    counted: set[tuple[str, str, str]] = set()
    for run in runs:
        for key, _, _, score in judged_pairs(run):
            for rater, ratings in raters.items():
                if score is not None and key in ratings:
                    evidence, pair = found[judge_name(run), rater], (score, ratings[key])
                    evidence.figures[run.model, run.method].append(pair)
                    evidence.scores += [] if (judge_name(run), rater, key) in counted else [pair]
                    counted.add((judge_name(run), rater, key))
    for rater in raters.keys() - {rater for _, rater, _ in counted}:
        raise InputError(f"No id in {rater} is that of a judged analogy in these results.")
    for (first, a), (second, b) in combinations(raters.items(), 2):
        found[first, second].scores = [(a[key], b[key]) for key in a.keys() & b.keys()]


def agreement(runs: Sequence[Result], ratings: Sequence[Path]) -> pd.DataFrame:
    """A line for each two judges or raters that scored the same analogies."""
    judged = [run for run in runs if run.recipe.scoring.judge and run.samples_file]
    found: dict[Row, _Evidence] = defaultdict(_Evidence)
    _between_judges(judged, found)
    if ratings:
        distinct = len({path.name for path in ratings}) == len(ratings)
        raters = {path.name if distinct else str(path): read_ratings(path) for path in ratings}
        _with_raters(judged, raters, found)
    lines = [[*names, *part.figures_of()] for names, part in found.items() if part.scores]
    return pd.DataFrame(lines, columns=_COLUMNS)
