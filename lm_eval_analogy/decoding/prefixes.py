"""Cutting contexts into the pieces that they share."""

from collections.abc import Sequence

from lm_eval_analogy.decoding.sample import Sample, Tokens

LEVELS = 3
"""What all contexts share, what one sample's contexts share, and the rest of each."""

Piece = tuple[int, Tokens]
"""A level, and a context up to the end of its piece at that level."""


def common_length(texts: Sequence[Tokens]) -> int:
    first, last = min(texts), max(texts)
    return next(
        (i for i, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first)
    )


class Prefixes:
    """A context's last token is in no piece: the first decode step feeds it, and so gets the first
    token's logits the same way as all the later ones."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        distinct = {sample.contexts for sample in samples}
        shared = common_length([context[:-1] for contexts in distinct for context in contexts])
        self.pieces: dict[tuple[Tokens, ...], list[list[tuple[Piece, int]]]] = {}
        """For each sample's contexts: each context's pieces, with the position where they start."""
        for contexts in distinct:
            bodies = [context[:-1] for context in contexts]
            self.pieces[contexts] = [self._cut(bodies, i, shared) for i in range(len(bodies))]

    @staticmethod
    def _cut(bodies: list[Tokens], i: int, shared: int) -> list[tuple[Piece, int]]:
        body = bodies[i]
        others = bodies[:i] + bodies[i + 1 :]
        stem = max((common_length([body, other]) for other in others), default=len(body))
        bounds = [0, shared, stem, len(body)]
        return [
            ((level, body[: bounds[level + 1]]), bounds[level])
            for level in range(LEVELS)
            if bounds[level] < bounds[level + 1]
        ]

    def sizes(self) -> list[tuple[int, int]]:
        """Each level's number of different pieces, and the length of its longest."""
        lengths: list[dict[Tokens, int]] = [{} for _ in range(LEVELS)]
        for contexts in self.pieces.values():
            for context in contexts:
                for (level, text), start in context:
                    lengths[level][text] = len(text) - start
        return [(len(level), max(level.values(), default=0)) for level in lengths]
