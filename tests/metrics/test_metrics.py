import json
import math
import random
from itertools import combinations
from statistics import fmean

import numpy as np
import pytest
import sacrebleu
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import lm_eval_analogy
from lm_eval_analogy.metrics import aggregation
from lm_eval_analogy.metrics.bleu import d_bleu
from lm_eval_analogy.metrics.bootstrap import interval, resampled_means
from lm_eval_analogy.metrics.copies import is_copy
from lm_eval_analogy.metrics.fragile import fragile_shares
from lm_eval_analogy.metrics.judged import expected_clusters
from lm_eval_analogy.metrics.memorization import recall, split_sentence
from lm_eval_analogy.metrics.paired import between_all, holm, paired
from lm_eval_analogy.metrics.semantic import linkages
from tests.helpers import ROOT

CASES = [
    json.loads(line) for line in (ROOT / "tests/cases/metrics.jsonl").read_bytes().splitlines()
]
PLAIN = [case for case in CASES if "clusters" not in case]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["case"])
def test_reference_values_in_any_order(case, seed, embed):
    order = random.Random(seed).sample(range(len(case["generations"])), len(case["generations"]))
    texts = [case["generations"][i].strip() for i in order]
    if "clusters" in case:
        actual = linkages(
            embed(texts), [[order.index(i) for i in group] for group in case["clusters"]]
        )
    else:
        actual = lm_eval_analogy.Scorer(judge="none")(["Anything."], [texts])[0].figures
    assert {name: actual[name] for name in case["expected"]} == pytest.approx(
        case["expected"], abs=1e-4
    )


def test_reference_values_through_the_public_path():
    table = lm_eval_analogy.score(
        [c["case"] for c in PLAIN], [c["generations"] for c in PLAIN], per_source=True
    )
    for case, row in zip(PLAIN, table.to_dict("records"), strict=True):
        assert {name: row[name] for name in case["expected"]} == pytest.approx(
            case["expected"], abs=1e-4
        )


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(
    st.lists(
        st.text("ab c.,\n-é1", min_size=1, max_size=25).filter(str.strip), min_size=2, max_size=6
    )
)
def test_d_bleu_equals_one_sentence_bleu_call_for_each_text(texts):
    scores = [
        sacrebleu.sentence_bleu(t, texts[:i] + texts[i + 1 :]).score for i, t in enumerate(texts)
    ]
    assert d_bleu(texts) == pytest.approx(min(1, max(0, 1 - fmean(scores) / 100)), abs=1e-9)


def test_batched_embeddings_equal_single_ones(embed):
    texts = [f"{'very ' * (n % 9)}old tree number {n}" for n in range(220)] + ["old tree number 0"]
    together = embed(texts)
    for row in (0, 57, 220):
        np.testing.assert_allclose(together[row], embed([texts[row]])[0], atol=1e-5)


@pytest.mark.parametrize(
    ("text", "expected"), [("DON’T look, back", True), ("Don't look back now.", False), ("", False)]
)
def test_copies_ignore_case_and_punctuation(text, expected):
    assert is_copy(text, "Don't look back!") is expected


def test_aggregation_leaves_nulls_out():
    values = [1.0, None, 2.0]
    assert (
        aggregation.figure(aggregation.mean, values)
        == aggregation.figure(aggregation.median, values)
        == 1.5
    )
    assert aggregation.stderr(aggregation.mean, values) == pytest.approx(0.5)
    assert math.isnan(aggregation.figure(aggregation.mean, [None]))
    assert aggregation.stderr(aggregation.median, [1.0]) == "N/A"


def test_the_median_and_the_spread_have_their_textbook_errors():
    values = list(np.random.default_rng(0).normal(size=2000))
    assert aggregation.stderr(aggregation.median, values) == pytest.approx(
        1.253 / 2000**0.5, rel=0.3
    )
    assert aggregation.stderr(aggregation.std, values) == pytest.approx(4000**-0.5, rel=0.15)


@pytest.mark.parametrize("sources", [12, 50, 300])
def test_intervals_cover_about_95_percent(sources):
    rng, covered = np.random.default_rng(0), []
    for seed in range(8):
        quality = 1 + 4 * rng.beta(6, 2, (sources, 100))  # mean 4, skewed
        diversity = rng.beta(2, 3, (sources, 100)) - 0.05 * (quality - 4)  # mean 0.4, correlated
        quality[rng.random(quality.shape) < 0.05] = np.nan
        means = resampled_means([np.hstack([quality, diversity])], seed)
        for draws in (means[:, :100] * means[:, 100:]).T:
            low, high = interval(draws, sources)
            covered.append(low <= 1.6 <= high)
    assert 0.925 <= fmean(covered) <= 0.975


def test_the_paired_test_sees_a_small_steady_gap_and_no_gap_in_noise():
    rng = np.random.default_rng(0)
    base = rng.random(100)
    values = np.stack(
        [base, base, base + rng.normal(0, 0.01, 100), base + rng.normal(0.01, 0.01, 100)], 1
    )
    assert (between_all([values])[0] < 0.05).tolist() == [False, False, False, True]


def test_the_paired_test_is_scipys_and_holms_correction_the_textbooks():
    values = np.random.default_rng(0).normal(0.3, 1, (12, 3))
    found, right = paired([values]), stats.ttest_1samp(values, 0)
    np.testing.assert_allclose(
        [found.p, found.low, found.high], [right.pvalue, *right.confidence_interval()]
    )
    np.testing.assert_allclose(
        holm(np.array([0.04, np.nan, 0.01, 0.03])), [0.06, np.nan, 0.03, 0.06]
    )
    assert paired([np.ones((2, 1))]).p == 0.5


def test_fewer_samples_reach_what_every_subset_does_on_average():
    clusters = [0, 0, 0, 1, 2, None, None]
    for drawn in range(1, 8):
        reached = fmean(len(set(part) - {None}) for part in combinations(clusters, drawn))
        assert expected_clusters([3, 1, 1], 7, drawn) == pytest.approx(reached)


@pytest.mark.parametrize(
    ("quality", "d_total", "shares"),
    [
        ([[4, 2, 3]], [[0.5, 0.4, 0.9]], [0, 0, 1]),
        ([[4, 3, 4.5]], [[0.8, 0.4, 0.1]], [0.5, 0.5, 0]),
        ([[4, np.nan], [np.nan, np.nan], [4, 1]], [[0.1, 0.9]] * 3, [0.5, 0.5]),
        ([[5, 4]], [[0.0, 0.0]], [0, 1]),
        ([[5, 5, 4]], [[0.0, 0.3, 0.2]], [0, 0, 1]),
    ],
)
def test_fragile_region_votes(quality, d_total, shares):
    assert fragile_shares(quality, d_total).tolist() == shares


def test_prefixes():
    sentence = " ".join("abcdefghij" * 3)
    assert [len(split_sentence(sentence, r)[0].split()) for r in (0.01, 0.1, 0.2, 0.8)] == [
        1,
        3,
        6,
        24,
    ]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("is not gold.", [1, 1, 1, 1]),
        ("All that glitters IS  not gold!", [1, 1, 1, 1]),
        ("All that glitters", [0, 0, 0, 0]),
        ("is not golden", [2 / 3, 1, 0, 0]),
        ("Well, is not gold", [0, 0, 0, 1]),
        ("", [0, 0, 0, 0]),
    ],
)
def test_recall_scores_the_rest_alone(reply, expected):
    assert list(recall(reply, "All that glitters", "is not gold.").values()) == pytest.approx(
        expected
    )
