"""Wrappers, refusals, reasoning and scripts, as they reach the figures."""

import pytest

import lm_eval_analogy as analogy
from lm_eval_analogy.data.datasets import load_sources
from tests.filters.test_clean import PREAMBLES, REMARKS
from tests.helpers import ROOT, figures, metadata
from tests.scripted import default_reply

SOURCE, TEXTS = "Good news comes once you stop waiting.", load_sources("starter")[:7]


def scored(texts, source=SOURCE):
    return analogy.score([source], [texts], judge="none").iloc[0]


@pytest.mark.parametrize("texts", [TEXTS, TEXTS[:1] * 7])
def test_wrappers_do_not_move_the_figures(texts):
    wrapped = scored(["".join(parts) for parts in zip(PREAMBLES, texts, REMARKS, strict=True)])
    assert wrapped["d_total"] == scored(texts)["d_total"]
    assert (wrapped["wrapped_rate"], scored(texts)["wrapped_rate"]) == (1, 0)


def test_refusals_are_empty_replies():
    refusals = ["I'm sorry, but I can't assist with that.", "I cannot fulfill this request."]
    found = scored([*TEXTS[:3], *refusals])
    assert (found["refusal_rate"], found["valid_rate"]) == (0.4, 0.6)
    assert found["d_total"] == scored(TEXTS[:3])["d_total"]


def test_a_prompt_that_the_provider_blocks_is_a_refusal(run_api, server):
    server.script(
        generation=lambda b: default_reply(b) if b["seed"] % 4 else (400, "content policy")
    )
    run_api(limit=2).ok()
    assert 0 < figures()["refusal_rate"] == 1 - figures()["valid_rate"]


def test_reasoning_that_a_servers_template_opened_is_not_scored():
    found = scored(
        [f"Hmm.\n</think>\n\n{text}" for text in TEXTS[:3]] + ["Okay, so the user wants"]
    )
    assert (found["valid_rate"], found["d_total"]) == (0.75, scored(TEXTS[:3])["d_total"])


def test_near_duplicates_in_chinese_and_in_english(cli):
    cli("score", ROOT / "tests/cases/files/near_duplicates_zh.csv").ok()
    assert figures()["d_total"] < 0.3
    assert "multilingual" in metadata()["signature"]["embedding_model"]
    cli("score", ROOT / "tests/cases/files/near_duplicates_en.csv").ok()
    assert figures()["d_total"] == pytest.approx(0.115, abs=5e-4)


@pytest.mark.parametrize(
    ("source", "stem", "endings", "others"),
    [
        (
            "時は金なり。",
            "睡眠は車にガソリンを入れるのと同じくらい大切だ",
            ["。", "よ。", "ね。"],
            ["信頼は銀行の預金のようなものだ。", "怒りは山火事のように広がる。"],
        ),
        (
            "เวลาเป็นเงินเป็นทอง",
            "การนอนหลับสำคัญเหมือนการเติมน้ำมันให้รถยนต์",
            ["", "นะ", "ครับ"],
            ["ความไว้ใจเปรียบเสมือนเงินฝากในธนาคาร", "ความโกรธลุกลามเร็วดั่งไฟป่า"],
        ),
    ],
)
def test_scripts_without_spaces(source, stem, endings, others):
    near, far = scored([stem + end for end in endings], source), scored([stem, *others], source)
    assert near["d_total"] < 0.2 < 0.5 < far["d_total"]
    assert near["d_cos"] < 0.1 < 0.4 < far["d_cos"]


def test_it_says_when_the_embedder_cuts_texts(caplog):
    scored(["The cat sat and " * 100, "A dog."])
    assert "1 of 2 analogies are longer than the 256 tokens" in caplog.text
