"""Word boundaries in scripts that are written without spaces."""

import re

lazy from icu4py.breakers import WordBreaker

_UNSPACED = re.compile(
    "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u1950-\u19df\u1a20-\u1aaf\u1b00-\u1b7f"
    "\u3001-\u30ff\u3400-\u4dbf\u4e00-\u9fff\ua980-\ua9df\uf900-\ufaff\uff01-\uff9f"
    "\U00020000-\U000323af]+"
)
"""Thai, Lao, Tibetan, Burmese, Khmer and their neighbours, Chinese and Japanese."""


def _split(run: re.Match[str]) -> str:
    return f" {' '.join(WordBreaker(run[0], 'und'))} "


def spaced(text: str) -> str:
    """With spaces between the words of such scripts, by ICU's dictionaries. Other text is kept."""
    return text if text.isascii() else _UNSPACED.sub(_split, text)
