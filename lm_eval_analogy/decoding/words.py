"""Which tokens begin words, and which words could name a domain."""

import re
from collections.abc import Callable, Sequence

import torch

STOP_WORDS = frozenset(
    """
    a about above across after again against all almost along already also although always am
    among an and another any anyone anything are around as at be because been before behind being
    below beneath beside between beyond both but by can cannot could despite did do does doing
    down during each either else enough even ever every everyone everything few for from had has
    have having he her here hers herself him himself his how however i if in inside instead into
    is it its itself just least less like many may me might more most much must my myself near
    neither never no nobody none nor not nothing now of off often on once one only onto or other
    others our ours ourselves out outside over own per perhaps quite rather same shall she should
    since so some someone something sometimes still such than that the their theirs them
    themselves then there therefore these they this those though through thus to too toward
    towards under unless until up upon us very via was we were what whatever when whenever where
    whereas wherever whether which while who whoever whom whose why will with within without would
    yet you your yours yourself yourselves
    """.split()  # noqa: SIM905
)
_WORD = re.compile(r"[^\W_]+(?:['’-][^\W_]+)*")
_OPENING = re.compile(r"""(?:^|\s)["'“‘(\[*]*$""")


class Words:
    """`decode` turns tokens into text, special tokens left out."""

    def __init__(self, decode: Callable[[Sequence[int]], str], pieces: Sequence[str]) -> None:
        """`pieces` holds each token's text as it reads after another token."""
        self.decode = decode
        self._bare = torch.tensor([piece.isalpha() for piece in pieces])
        self._spaced = torch.tensor([piece[:1] == " " and piece[1:].isalpha() for piece in pieces])

    def initials(self, before: Sequence[int]) -> torch.Tensor:
        """A mask of the alphabetic tokens that would begin a word after these tokens."""
        opens = _OPENING.search(self.decode(before))
        return self._spaced | self._bare if opens else self._spaced

    def domain_word(self, tokens: Sequence[int], position: int, source: str) -> str | None:
        """The word that the token at `position` begins, if it is alphabetic, no stop word and
        absent from the source."""
        initials = self.initials(tokens[:position])
        if tokens[position] >= len(initials) or not initials[tokens[position]]:
            return None
        match = _WORD.search(self.decode(tokens[position:]))
        if not match or not match[0].isalpha():
            return None
        word = match[0].casefold()
        known = word in STOP_WORDS or word in re.findall(r"[^\W_]+", source.casefold())
        return None if known else match[0]
