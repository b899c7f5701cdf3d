"""What the scorer costs beside its embedder, and a decoder plug-in beside G2.

python -m benchmarks.plugins [scorer decoder]
"""

import argparse
import sys
from pathlib import Path

from lm_eval import simple_evaluate
from sentence_transformers import SentenceTransformer

from benchmarks.common import SMOL, alternate, header, row
from benchmarks.methods import TimedHF
from lm_eval_analogy import Scorer
from lm_eval_analogy.data.datasets import load_sources
from lm_eval_analogy.encoders.language import ENGLISH_EMBEDDER
from lm_eval_analogy.harness.catalogue import task_manager


def scorer():
    sentences = load_sources("starter")
    score = Scorer(judge="none", device="cpu")
    model = SentenceTransformer(ENGLISH_EMBEDDER, device="cpu")
    header("texts", "scorer ms", "embedder ms", "ratio")
    for count in (8, 50):
        calls = iter(range(10**6))

        def texts(count=count):
            """New ones each time, so that no cache can help."""
            return [f"{text} {next(calls)}" for text in sentences[1 : count + 1]]  # noqa: B023

        rivals = {
            "scorer": lambda: score([f"{sentences[0]} {next(calls)}"], [texts()]),  # noqa: B023
            "embedder": lambda: model.encode(texts(), normalize_embeddings=True),
        }
        ours, floor = alternate(rivals, rounds=101).values()
        row(count, 1e3 * ours, 1e3 * floor, ours / floor)


def decoder():
    sys.path.append(str(Path(__file__).parent.parent / "examples"))
    lm = TimedHF(SMOL, device="cpu")
    methods = {  # G2's first answer of ten has one context, and the others three
        "plain": ({}, 1),
        "g2": ({"g2_theta": 0.3}, 2.8),
        "contrastive": ({"decoder": "contrastive.Contrastive", "decoder.strength": 0.5}, 2),
    }
    rates = {}
    for name, (gen_kwargs, contexts) in methods.items():
        simple_evaluate(
            model=lm, tasks=["analogy_starter_base"], task_manager=task_manager({}), limit=10,
            apply_chat_template=True, gen_kwargs=gen_kwargs, predict_only=True,
        )  # fmt: skip
        rates[name] = 1e3 * lm.cost.seconds / lm.cost.drawn / contexts
    header("method", "ms a token and context", "over g2", "over plain")
    for name, rate in rates.items():
        row(name, rate, rate / rates["g2"], rate / rates["plain"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["scorer", "decoder"])
    for part in parser.parse_args().parts:
        {"scorer": scorer, "decoder": decoder}[part]()
