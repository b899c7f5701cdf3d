import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lm_eval_analogy.filters.clean import CleanFilter, clean
from lm_eval_analogy.filters.lists import ListFilter, split_list
from lm_eval_analogy.records import Reply

ITEMS = ["A cat waits.", "It rose 3.5 feet, twice.", 'She said "go" at 2. Then left.']


@pytest.mark.parametrize(
    ("raw", "cleaned"),
    [
        ("  A cat.\n", "A cat."),
        ("<think>hm</think>\n\nA cat.", "A cat."),
        ("hm</think>A cat.", "A cat."),
        ("<think>hm, a cat", ""),
        (None, ""),
        ('Answer: "A cat."', "A cat."),
        ("**Sentence:** “A cat.”", "A cat."),
        ("'A cat's nap.'", "A cat's nap."),
        ('"He said "go" twice."', 'He said "go" twice.'),
        ('"Cat" is to "kitten"', '"Cat" is to "kitten"'),
        ("“Cat” is to “kitten”", "“Cat” is to “kitten”"),
        ("A cat.\n\nIt means this. Answer: no", "A cat.\n\nIt means this. Answer: no"),
        ("Answers vary.", "Answers vary."),
    ],
)
def test_cleaning(raw, cleaned):
    assert clean(raw) == cleaned


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(
    st.lists(
        st.sampled_from(
            ['"', "'", " ", "a", "Answer:", "\n", "1.", "- ", "[", "{", "]", "**", ":", "“", "”"]
        )
    ).map("".join)
)
def test_cleaning_only_trims_and_splitting_never_fails(text):
    assert clean(text) in text
    assert clean(clean(text)) == clean(text)
    assert all(split_list(text))


def test_the_filter_keeps_k_replies_and_no_padding():
    assert CleanFilter(3).apply([["a", None, "c", "extra"]], None) == [["a", "", "c"]]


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


def test_a_short_list_is_never_padded_with_text_and_a_long_one_is_cut():
    assert ListFilter(2).apply([["1. a"], ["1. a\n2. b\n3. c"], [None]], None) == [
        ["a", ""],
        ["a", "b"],
        ["", ""],
    ]
