"""A metric of your own: --metadata metrics=new_words.new_words"""

import re
from statistics import fmean


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def new_words(source: str, analogies: list[str]) -> float | None:
    """The share of an analogy's words that its source lacks. None means undefined."""
    shares = [len(own - words(source)) / len(own) for own in map(words, analogies) if own]
    return fmean(shares) if shares else None
