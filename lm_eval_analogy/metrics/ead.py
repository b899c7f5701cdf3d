"""Expectation-adjusted distinct n-grams."""

from collections.abc import Sequence
from statistics import fmean

VOCABULARY = 50257
ORDERS = range(1, 6)


def d_ead(texts: Sequence[str]) -> float:
    """The mean over n of distinct n-grams / those expected of as many random draws, at most 1."""
    if len(texts) < 2:
        return 0.0
    split = [text.replace(".", "").split() for text in texts]
    ratios = []
    for n in ORDERS:
        ngrams = [
            ngram for words in split for ngram in zip(*(words[i:] for i in range(n)), strict=False)
        ]
        if ngrams:
            expected = VOCABULARY * (1 - (1 - 1 / VOCABULARY) ** len(ngrams))
            ratios.append(min(1.0, len(set(ngrams)) / expected))
    return fmean(ratios) if ratios else 0.0
