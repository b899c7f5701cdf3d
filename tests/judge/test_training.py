"""The judge's training data, and the code that fits the heads to it."""

import pytest
import torch

from lm_eval_analogy.data.datasets import DATASETS, load_sources, story_questions
from lm_eval_analogy.judge.builtin import spec
from lm_eval_analogy.judge.builtin.features import VIEWS, States
from lm_eval_analogy.metrics.copies import folded_words
from tests.helpers import ROOT
from training.corpus import read_examples
from training.design import SPEC
from training.fit import Settings, fit


def test_no_source_is_in_two_splits():
    sources = [{e.source for e in read_examples(split)} for split in ("train", "dev", "test")]
    assert len(set.union(*sources)) == sum(map(len, sources))


@pytest.mark.usefixtures("real_data")
def test_no_sentence_of_a_dataset_is_trained_on():
    public = [text for dataset in DATASETS for text in load_sources(dataset)]
    public += [text for q in story_questions() for text in (q["source"], *q["choices"])]
    examples = read_examples("train") + read_examples("dev")
    trained = {tuple(folded_words(text)) for e in examples for text in e.pair}
    assert [text for text in public if tuple(folded_words(text)) in trained] == []


def test_the_shipped_heads_were_made_from_this_design():
    shipped = spec._read(ROOT / "lm_eval_analogy/judge/builtin/heads.safetensors")
    assert shipped.model_copy(update={"weights": ""}) == SPEC


def test_fitting_learns_what_the_states_hold():
    torch.manual_seed(0)
    examples = read_examples("dev")
    labels = torch.tensor([[round(e.score), SPEC.domains.index(e.domain)] for e in examples])
    views = torch.randn(5 + 1, 32)[labels[:, 0]] + torch.randn(len(SPEC.domains), 32)[labels[:, 1]]
    views = views[:, None, None].expand(-1, len(VIEWS), 3, -1)
    states = States(views, torch.randn(len(examples), 4))
    heads = fit(examples, states, Settings(rate=0.05, decay=0.1))
    verdicts = torch.tensor([(found.score, found.domain) for found in heads.verdicts(states)])
    assert (verdicts.round() == labels).float().mean() > 0.85
