import random
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lm_eval_analogy.data.datasets import DATASETS, load_sources
from lm_eval_analogy.filters.clean import clean, extract
from lm_eval_analogy.filters.lists import domains_in, extract_list
from lm_eval_analogy.filters.quotes import unquoted
from lm_eval_analogy.records import Reply
from tests.helpers import ROOT, read_jsonl, reply_cases

THOUGHTS = [
    "<think>\nTides, or: a kettle?\n</think>\n\n",
    "[THINK]Perhaps tides.[/THINK]",
    "<thought>Perhaps tides.</thought>\n",
    "Perhaps tides.\n</think>\n",
    "analysisPerhaps tides.assistantfinal",
]
PREAMBLES = [
    "Sure! Here is an analogy:\n\n",
    "Certainly.\n\n",
    "Here's an analogous sentence for you:\n",
    "### Analogy\n",
    "## A Creative Parallel\n\n",
    "Okay, let me try.\n\n",
    "An analogous sentence could be:\n\n",
]
LABELS = ["Answer: ", "**Analogy:** ", "Analogous sentence: "]
MARKUP = ["**{}**", "*{}*", "> {}", "“{}”", "```\n{}\n```"]
REMARKS = [
    "\n\nExplanation: both are about waiting.",
    "\n\nThis analogy keeps the structure of the original sentence.",
    "\n\n(Note: the roles are the same.)",
    "\n\nLet me know if you would like another!",
    "\n\n---\n\n**Why it works:**\n- The cook waits.\n- So does the reader.",
    "\nSentence: Time is money.\nAnswer: Sleep is fuel.",
    "\n\nUser: Another one, please.",
]


@pytest.fixture(params=DATASETS)
def sources(request):
    if request.param != "starter":
        request.getfixturevalue("real_data")
    return load_sources(request.param)


@pytest.mark.parametrize(
    ("raw", "cleaned"),
    [
        *reply_cases("wrapper", "reasoning", "refusal", "no wrapper"),
        ("  A cat.\n", "A cat."),
        ("<think>hm, a cat", ""),
        (None, ""),
        ("**Sentence:** “A cat.”", "A cat."),
        ("'A cat's nap.'", "A cat's nap."),
        ('"He said "go" twice."', 'He said "go" twice.'),
        ('"Cat" is to "kitten"', '"Cat" is to "kitten"'),
        ("“Cat” is to “kitten”", "“Cat” is to “kitten”"),
        (
            "The sentence is similar to the one below but with a few small changes:\n\nSentence: A cat.",
            "A cat.",
        ),
        ("The answer is: A cat.", "A cat."),
        ('Domain-agnostic sentence: "A cat."', "A cat."),
        ("No analogous sentence can be generated.", ""),
        ("Answers vary.", "Answers vary."),
        ("A cat naps. (As requested, I've reframed the original sentence to", "A cat naps."),
        ("A cat naps (as cats do", "A cat naps (as cats do"),
    ],
)
def test_cleaning(raw, cleaned):
    assert clean(raw) == cleaned


def test_what_is_counted_as_wrapped_or_refused():
    flags = [
        (found.wrapped, found.refused)
        for found in map(
            extract, ['"A cat."', "<think>x</think>A cat.", "**A cat.**", "I can't help with that."]
        )
    ]
    assert flags == [(False, False), (False, False), (True, False), (False, True)]


def test_a_bare_sentence_passes_unchanged(sources):
    assert [text for text in sources if clean(text) != unquoted(text)] == []


def test_sentences_come_back_from_random_wrappers(sources):
    rng, wrong = random.Random(0), []
    for text in sources:
        reply = rng.choice(["{}", *MARKUP]).format(text)
        if reply[0] not in ">`":
            reply = rng.choice(["", "", *LABELS]) + reply
        thought, before, after = (
            rng.choice(["", "", *of]) for of in (THOUGHTS, PREAMBLES, REMARKS)
        )
        reply = thought + before + reply + after
        if clean(reply) != unquoted(text):
            wrong.append((reply, clean(reply)))
    assert wrong == []


def test_sentences_come_back_from_random_lists(sources):
    rng, wrong = random.Random(0), []
    forms = [
        "{n}. {}",
        "- {}",
        "{n}. **Topic {n}**: {}",
        "### {n}. Topic\n{}\n",
        "{n}) {}\n   - Why: it fits.",
    ]
    sources = [text for text in sources if not text.startswith("The analogy is")]  # MUNCH has one
    for start in range(0, len(sources) - 4, 5):
        texts, form = sources[start : start + 5], rng.choice(forms)
        items = "\n".join(form.format(text, n=n) for n, text in enumerate(texts, 1))
        reply = rng.choice(["", "Here are 5 analogies:\n\n"]) + items + rng.choice(["", REMARKS[3]])
        found = extract_list(Reply.of(reply, truncated=False)).analogies
        if found != list(map(unquoted, texts)):
            wrong.append((reply, found))
    assert wrong == []


def test_real_replies():
    """SmolLM3-3B's and SmolLM2's, under each prompt, with model-labelled extractions."""
    cases = read_jsonl(ROOT / "tests/cases/real_replies.jsonl")
    wrong = []
    for case in cases:
        read = extract_list if case["prompt"] == "listed" else extract
        if (
            read(Reply.of(case["reply"], truncated=case["truncated"]), case["source"]).analogies
            != case["right"]
        ):
            wrong.append(case)
    assert len(wrong) <= 0.02 * len(cases), wrong


PIECES = [
    '"',
    "'",
    " ",
    "a",
    "Answer:",
    "\n",
    "1.",
    "- ",
    "[",
    "{",
    "]",
    "**",
    ":",
    "“",
    "”",
    "|",
    ">",
    "(",
]


@settings(derandomize=True, deadline=None, database=None, max_examples=500)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_no_text_makes_it_fail_or_grow(text):
    assert len(clean(text)) <= 2 * len(text)
    assert all(extract_list(text).analogies)
    assert all(domains_in(text))


@pytest.mark.parametrize(
    "unit", ["“", "“a” ", "Answer: ", "a\n", "- a\n", "> ", "**a", "<think>", "a. ", "Sure:\n"]
)
def test_work_is_linear_in_the_length(unit):
    def calls(size):
        count = 0

        def trace(*_):
            nonlocal count
            count += 1

        reply = unit * size + "a" + "”" * size * (unit == "“")
        sys.setprofile(trace)
        try:
            extract(reply), extract_list(reply)
        finally:
            sys.setprofile(None)
        return count

    calls(10)
    assert calls(800) < 5 * calls(200)
