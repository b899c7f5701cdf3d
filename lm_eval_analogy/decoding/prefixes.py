"""Finding the longest start of a text that the cache already holds."""

from bisect import bisect_left, insort

import numpy as np

from lm_eval_analogy.decoding.cache import Path
from lm_eval_analogy.decoding.sample import Tokens


def _common_length(one: Tokens, other: Tokens) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((i for i, (a, b) in pairs if a != b), min(len(one), len(other)))


class Prefixes:
    """In sorted order, a text's longest match is one of its two neighbours."""

    def __init__(self, paths: dict[Tokens, Path]) -> None:
        self._paths, self._texts = paths, sorted(paths)

    def longest(self, text: Tokens) -> Path:
        at = bisect_left(self._texts, text)
        near = self._texts[max(0, at - 1) : at + 1]
        starts = [self._paths[other][: _common_length(text, other)] for other in near]
        return max(starts, key=len, default=np.empty(0, np.int32))

    def add(self, text: Tokens, path: Path) -> None:
        if text not in self._paths:
            self._paths[text] = path
            insort(self._texts, text)
