"""Scoring beside one `sentence_bleu` call for each analogy and one `encode` call for each source.

python -m benchmarks.scoring GENERATIONS.jsonl
"""

import argparse
from pathlib import Path
from statistics import fmean

import sacrebleu
from sentence_transformers import SentenceTransformer

from benchmarks.common import header, row, timed
from lm_eval_analogy import Scorer
from lm_eval_analogy.data.generations import read_generations
from lm_eval_analogy.encoders.language import ENGLISH_EMBEDDER
from lm_eval_analogy.metrics.ead import d_ead
from lm_eval_analogy.metrics.semantic import d_cos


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
    parts = [part for file in parser.parse_args().files for part in read_generations(file)]
    sources, replies = zip(*(pair for part in parts for pair in part.replies.items()), strict=True)
    scorer = Scorer(judge="none", device="cpu")
    scorer(sources[:1], replies[:1])
    model = SentenceTransformer(ENGLISH_EMBEDDER, device="cpu")
    ours, sets = timed(lambda: scorer(sources, replies))
    slow, expected = timed(lambda: obvious(model, [scored.analogies for scored in sets]))
    assert abs(fmean(scored.figures["d_total"] for scored in sets) - expected) < 1e-5
    header("sources", "ours s", "obvious s", "obvious / ours")
    row(len(sets), ours, slow, slow / ours)


if __name__ == "__main__":
    main()
