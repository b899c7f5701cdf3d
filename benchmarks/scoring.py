"""Scoring beside one `sentence_bleu` call for each analogy and one `encode` call for each source.

python -m benchmarks.scoring GENERATIONS.jsonl
"""

import argparse
from pathlib import Path
from statistics import fmean

import sacrebleu
from lm_eval_analogy.tasks.scoring import Item, score_analogies
from sentence_transformers import SentenceTransformer

from benchmarks.common import header, row, timed
from lm_eval_analogy.data.generations import read_generations
from lm_eval_analogy.encoders.embedder import load_embedder
from lm_eval_analogy.filters.clean import clean
from lm_eval_analogy.metrics.ead import d_ead
from lm_eval_analogy.metrics.semantic import d_cos
from lm_eval_analogy.settings import TaskSettings


def obvious(model, rows):
    totals = []
    for analogies in rows:
        texts = list(filter(None, analogies))
        if len(texts) < 2:
            totals.append(0)
            continue
        bleu = fmean(
            sacrebleu.sentence_bleu(t, texts[:i] + texts[i + 1 :]).score
            for i, t in enumerate(texts)
        )
        cos = d_cos(model.encode(texts, normalize_embeddings=True))
        totals.append(0.5 * cos + 0.25 * max(0, 1 - bleu / 100) + 0.25 * d_ead(texts))
    return fmean(totals)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    items = [
        Item({"source": source}, replies, list(map(clean, replies)))
        for file in parser.parse_args().files
        for source, replies in read_generations(file).replies.items()
    ]
    name = TaskSettings().embedding_model
    embed, model = load_embedder(name, "cpu"), SentenceTransformer(name, device="cpu")
    ours, _ = timed(lambda: score_analogies(items, embed, None))
    slow, expected = timed(lambda: obvious(model, [item.cleaned for item in items]))
    assert abs(fmean(item.metrics["d_total"] for item in items) - expected) < 1e-5
    header("sources", "ours s", "obvious s", "obvious / ours")
    row(len(items), ours, slow, slow / ours)


if __name__ == "__main__":
    main()
