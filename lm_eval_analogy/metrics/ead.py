"""Expectation-adjusted distinct n-grams."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np

from lm_eval_analogy.metrics.parts import Parts, total
from lm_eval_analogy.metrics.words import spaced

VOCABULARY = 50257
ORDERS = range(1, 6)


def ead_parts(texts: Sequence[str]) -> Parts:
    """Each text's part of `d_ead`. The texts that hold an n-gram share the credit for it."""
    split = [spaced(text).replace(".", "").replace("。", "").split() for text in texts]
    orders = []
    for n in ORDERS if len(texts) > 1 else ():
        ngrams = [list(zip(*(words[i:] for i in range(n)), strict=False)) for words in split]
        if counts := Counter(chain.from_iterable(ngrams)):
            expected = VOCABULARY * (1 - (1 - 1 / VOCABULARY) ** counts.total())
            whole = max(expected, len(counts))
            orders.append([sum(1 / counts[ngram] for ngram in own) / whole for own in ngrams])
    return np.array(orders).mean(0) if orders else np.zeros(len(texts))


def d_ead(texts: Sequence[str]) -> float:
    """The mean over n of distinct n-grams / those expected of as many random draws, at most 1."""
    return total(ead_parts(texts))
