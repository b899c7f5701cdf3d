import pytest

from lm_eval_analogy.judge.parsing import parse_clusters, parse_domains, parse_score
from tests.helpers import reply_cases


@pytest.mark.parametrize(
    "reply",
    [
        "4",
        " 4.\n",
        "**4**",
        "Score: 4",
        "**Score:** 4",
        "4/5",
        "<think>3 or 5?</think>\n4",
        "```\n4\n```",
    ],
)
def test_readable_scores(reply):
    assert parse_score(reply) == 4


@pytest.mark.parametrize(
    "reply",
    [
        "0",
        "7",
        "3.5",
        "3 or 4",
        "On a scale of 1 to 5 I cannot say",
        "Error 500",
        "I cannot help.",
        None,
        "",
        "-4",
        "4/10",
        "44",
        "<think>4",
        "4\n3",
    ],
)
def test_everything_else_is_unscored(reply):
    assert parse_score(reply) is None


def test_domains():
    assert parse_domains(
        'Sure:\n```json\n{"source_domain": "Art", "target_domain": " Sea  Life"}\n```'
    ) == ("art", "sea life")
    for reply in (
        '{"source_domain": "a"}',
        '{"source_domain": "a", "target_domain": 3}',
        "[]",
        "art",
        None,
    ):
        assert parse_domains(reply) is None


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('```json\n{"a": [3, 1], "b": ["2"], "c": []}\n```', [[0, 2], [1]]),
        ('{"a": [1, 2]}', "it leaves out 3"),
        ('{"a": [1, 2], "b": [2, 3]}', "it repeats 2"),
        ('{"a": [0, 1, 2]}', "it leaves out 3; it invents 0"),
        ('{"a": [true, 2, 3]}', "it leaves out 1; it invents True"),
    ],
)
def test_a_clustering_must_be_a_partition(reply, expected):
    assert parse_clusters(reply, 3) == expected


@pytest.mark.parametrize(
    ("reply", "right"),
    [
        *reply_cases("score"),
        ("2 - the roles differ, and 3 of the objects are missing.", 2),
        ("The roles differ, so I would rate it a 2 out of 5.", 2),
        ("It has 3 flaws.\n\nScore: 2", 2),
    ],
)
def test_a_score_with_one_plain_meaning(reply, right):
    assert parse_score(reply) == right


@pytest.mark.parametrize(("reply", "right"), reply_cases("domains"))
def test_the_domain_cases(reply, right):
    assert parse_domains(reply) == tuple(right)
