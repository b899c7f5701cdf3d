import pytest

from lm_eval_analogy.filters.lists import domains_in, extract_list
from lm_eval_analogy.records import Reply
from tests.helpers import reply_cases

ITEMS = ["A cat waits.", "It rose 3.5 feet, twice.", 'She said "go" at 2. Then left.']


def split_list(text):
    return extract_list(text).analogies


@pytest.mark.parametrize(("reply", "right"), reply_cases("list"))
def test_the_list_cases(reply, right):
    assert split_list(reply) == right


@pytest.mark.parametrize(("reply", "right"), reply_cases("plan"))
def test_the_plan_cases(reply, right):
    assert domains_in(reply) == right


@pytest.mark.parametrize("before", ["", "Sure! Here are 3 analogies:\n\n", "<think>1. no</think>"])
@pytest.mark.parametrize("after", ["", "\n\nI hope that these help!"])
@pytest.mark.parametrize(
    "form",
    [
        "1. {}\n2. {}\n3. {}",
        "1) {}\n\n2) {}\n\n3) {}",
        "**1.** {}\n**2.** {}\n**3.** {}",
        "1. **Pets**: {}\n2. **Water:** {}\n3. **Talk** - {}",
        "1. **Pets:**\n   {}\n2. **Water:**\n   {}\n3. **Talk:**\n   {}",
        "- {}\n- {}\n- {}",
        "* {}\n* {}\n* {}",
        "• {}\r\n• {}\r\n• {}",
    ],
)
def test_numbered_and_bulleted_lists(form, before, after):
    assert split_list(before + form.format(*ITEMS) + after) == ITEMS


@pytest.mark.parametrize(
    "text",
    [
        '["A [cat].", "A dog."]',
        'Here:\n```json\n[\n "A [cat].",\n "A dog."\n]\n```\nDone.',
        '{"analogies": ["A [cat].", "A dog."]}',
        '[{"domain": "x", "analogy": "A [cat]."}, {"domain": "y", "analogy": "A dog."}]',
        '["A [cat].", "A dog.", "A bi',
        "1. A [cat]. 2. A dog.",
        "A [cat].\nA dog.",
    ],
)
def test_other_forms(text):
    assert split_list(text) == ["A [cat].", "A dog."]


@pytest.mark.parametrize(
    ("text", "truncated", "count"),
    [
        ("1. A cat.\n2. A dog. And", True, 1),
        ("1. A cat.\n2. A dog.", True, 1),
        ("1. A cat.\n2. A dog.\n", True, 2),
        ("1. A cat.\n2. A dog.\n3.", True, 2),
        ("1. A cat.\n2. A dog", False, 2),
        ("1. A cat.\n2. A do", None, 1),
        ("1. cats\n2. dogs", None, 2),
    ],
)
def test_an_item_that_was_cut_off_is_dropped(text, truncated, count):
    assert len(split_list(Reply.of(text, truncated=truncated))) == count


@pytest.mark.parametrize(
    "form",
    ["{} (0.04)", "{} [probability: 0.04]", '"{}" (4%)', "{} - Probability: 0.04", "(0.04) {}"],
)
def test_a_verbalized_probability_is_no_part_of_the_analogy(form):
    texts = ["A cook waits for the pot.", "The odds of rain were 0.5.", "A dog waits."]
    reply = f"1. {form.format(texts[0])}\n2. {texts[1]}\n3. {texts[2]}"
    assert extract_list(reply).analogies == texts
