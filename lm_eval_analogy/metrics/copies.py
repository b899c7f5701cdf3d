"""Comparing texts but for case, punctuation and white space."""

import unicodedata


class _Punctuation(dict[int, str]):
    """A `str.translate` table: apostrophes go, and other punctuation separates words."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        if character in "'’":
            character = ""
        elif unicodedata.category(character).startswith("P"):
            character = " "
        self[code] = character
        return character


_PUNCTUATION = _Punctuation()


def folded_words(text: str) -> list[str]:
    return unicodedata.normalize("NFKC", text).casefold().translate(_PUNCTUATION).split()


def is_copy(analogy: str, source: str) -> bool:
    return bool(analogy) and "".join(folded_words(analogy)) == "".join(folded_words(source))
