"""Lexical diversity: one minus self-BLEU."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from sacrebleu.metrics.bleu import BLEU, MAX_NGRAM_ORDER
from sacrebleu.metrics.helpers import extract_all_word_ngrams
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a

from lm_eval_analogy.metrics.parts import Parts, total
from lm_eval_analogy.metrics.words import spaced

_tokenize = Tokenizer13a()
Ngram = tuple[str, ...]


def d_bleu(texts: Sequence[str]) -> float:
    """1 - the mean of `sacrebleu.sentence_bleu(text, all the others) / 100`."""
    return total(bleu_parts(texts))


def bleu_parts(texts: Sequence[str]) -> Parts:
    """Each text's part of `d_bleu`.

    Each text's n-grams are counted once, not once for every text that it is a reference for.
    """
    if len(texts) < 2:
        return np.zeros(len(texts))
    counted = [
        extract_all_word_ngrams(_tokenize(spaced(text).rstrip()), 1, MAX_NGRAM_ORDER)
        for text in texts
    ]
    # A text's matches are clipped by the largest count among the others. That is its own count,
    # unless it alone holds the largest, and then it is the second largest.
    largest: dict[Ngram, int] = {}
    second: dict[Ngram, int] = {}
    for ngrams, _ in counted:
        for ngram, count in ngrams.items():
            top = largest.get(ngram, 0)
            if top:
                second[ngram] = max(second.get(ngram, 0), min(top, count))
            if count > top:
                largest[ngram] = count

    lengths = Counter(length for _, length in counted)
    scores = []
    for ngrams, length in counted:
        correct = [0] * MAX_NGRAM_ORDER
        for ngram in ngrams.keys() & second.keys():
            correct[len(ngram) - 1] += min(ngrams[ngram], second[ngram])
        counts = [max(0, length - order) for order in range(MAX_NGRAM_ORDER)]
        _, nearest = min((abs(n - length), n) for n in lengths if n != length or lengths[n] > 1)
        bleu = BLEU.compute_bleu(correct, counts, length, nearest, "exp", effective_order=True)
        scores.append(bleu.score / 100)
    parts: Parts = (1 - np.array(scores).clip(0, 1)) / len(scores)
    return parts
