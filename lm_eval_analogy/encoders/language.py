"""Whether sources are English, which decides the default embedder and the built-in judge."""

from collections.abc import Sequence
from functools import lru_cache

import py3langid

ENGLISH_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_MARGIN = 10
"""In nats. A few English words often look a little more like some other language."""
_SOURCES, _CHARACTERS = 200, 500


def language_of(sources: Sequence[str]) -> str:
    """The code of the language in which most of the text is."""
    text = "\n".join(source[:_CHARACTERS] for source in sources[:_SOURCES])
    return _language(text)


@lru_cache(maxsize=8)
def _language(text: str) -> str:
    ranked = dict(py3langid.rank(text))
    best = max(ranked, key=ranked.__getitem__)
    return str(best) if ranked[best] - ranked["en"] > _MARGIN else "en"


def default_embedder(language: str) -> str:
    return ENGLISH_EMBEDDER if language == "en" else MULTILINGUAL_EMBEDDER
