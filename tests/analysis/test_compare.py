import json
from pathlib import Path

import numpy as np
import pytest
import torch
from mauve import compute_mauve
from transformers import AutoModel, AutoTokenizer

from lm_eval_analogy.analysis import compare
from lm_eval_analogy.data.datasets import load_sources
from lm_eval_analogy.encoders.featurizer import featurize
from lm_eval_analogy.metrics.mauve import mauve_score
from tests.helpers import write_jsonl


def test_features_are_the_last_state_of_each_text_alone(tiny):
    texts = ["A cat.", "A much longer sentence about a dog.", "A hen."]
    model, tokenizer = AutoModel.from_pretrained(tiny), AutoTokenizer.from_pretrained(tiny)
    with torch.no_grad():
        expected = [
            model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0, -1] for text in texts
        ]
    np.testing.assert_allclose(featurize(texts, str(tiny), "cpu"), torch.stack(expected), atol=1e-4)


@pytest.mark.usefixtures("real_data")
def test_mauve_is_high_within_a_corpus_and_low_between_unrelated_ones():
    prose = [" ".join(source.split()[:8]) for source in load_sources("munch")[:400]]
    code = [f"x[{n}] = f({n * n % 97});" for n in range(200)]
    features = featurize(prose + code, "openai-community/gpt2", "cpu")
    first, second, other = features[:200], features[200:400], features[400:]
    mean, spread = mauve_score(first, second)
    direct = [
        compute_mauve(p_features=first, q_features=second, seed=seed).mauve for seed in range(5)
    ]
    assert (mean, spread) == pytest.approx((np.mean(direct), np.std(direct, ddof=1)))
    assert mean > 0.85
    assert mauve_score(first, other)[0] < 0.05


def test_compare_featurises_each_text_once(cli, tiny, monkeypatch):
    for name, end in (("a", "."), ("b", "."), ("c", "?")):
        rows = [
            {"source": f"Source {n}.", "generations": [f"Text {n} {i}{end}" for i in range(4)]}
            for n in range(12)
        ]
        cli("score", write_jsonl(f"{name}.jsonl", rows)).ok()
    seen = []
    monkeypatch.setattr(
        compare, "featurize", lambda texts, *rest: (seen.extend(texts), featurize(texts, *rest))[1]
    )
    cli("compare", "results", "--featurizer", tiny).refused("Under 1,000", code=0)
    assert len(seen) == len(set(seen)) == 96
    scores = {
        (s["variant"], *s["models"]): s
        for s in json.loads(Path("results/mauve.json").read_bytes())["scores"]
    }
    assert len(scores) == 12
    assert scores["all", "a", "b"]["mean"] > 0.7 > scores["all", "a", "c"]["mean"]
    assert [
        scores[key]["texts"]
        for key in (("all", "a", "b"), ("all", "a", "a"), ("one_per_source", "a", "c"))
    ] == [48, 24, 12]
    cli("compare", "results/a").refused("at least two models")
