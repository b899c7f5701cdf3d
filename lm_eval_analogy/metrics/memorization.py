"""How much of a sentence a model recites from its first words (Golchin and Surdeanu 2024)."""

import math
from collections.abc import Sequence

from lm_eval_analogy.metrics.copies import folded_words

RECALL = ("token_accuracy", "char_accuracy", "exact_match", "contains")


def split_sentence(sentence: str, ratio: float) -> tuple[str, str]:
    """The first max(1, floor(ratio * words)) words, and the rest."""
    words = sentence.split()
    cut = max(1, math.floor(round(ratio * len(words), 9)))
    return " ".join(words[:cut]), " ".join(words[cut:])


def recall(reply: str, prefix: str, rest: str) -> dict[str, float | None]:
    """Scores of the reply against the rest alone. They are undefined where the rest has no word."""
    said, given, wanted = folded_words(reply), folded_words(prefix), folded_words(rest)
    if not wanted:
        return dict.fromkeys(RECALL)
    if said[: len(given)] == given and (said != wanted or said == given):
        said = said[len(given) :]
    text, reference = " ".join(said), " ".join(wanted)
    return {
        "token_accuracy": _agreement(said, wanted),
        "char_accuracy": _agreement(text, reference),
        "exact_match": float(said == wanted),
        "contains": float(f" {reference} " in f" {text} "),
    }


def _agreement(said: Sequence[str], wanted: Sequence[str]) -> float:
    return sum(a == b for a, b in zip(said, wanted, strict=False)) / len(wanted)
