"""The decode loop's dealings with tokenizers and checkpoints."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from lm_eval_analogy.decoding.words import Words

_words: WeakKeyDictionary[Any, list[str]] = WeakKeyDictionary()


def default_dtype(on_cpu: bool) -> str:
    """A checkpoint's own precision, except on a CPU, where most have no fast 16-bit products."""
    return "float32" if on_cpu else "auto"


def decode_text(tokenizer: Any, tokens: Sequence[int]) -> str:
    text: str = tokenizer.decode(list(tokens), skip_special_tokens=True)
    return text


def words_of(tokenizer: Any) -> Words:
    if tokenizer not in _words:
        # SentencePiece drops the leading space at the start of a text, so a token goes before it.
        anchor = tokenizer.encode("a", add_special_tokens=False)[-1]
        skip = len(decode_text(tokenizer, [anchor]))
        pairs = [[anchor, token] for token in range(len(tokenizer))]
        texts = tokenizer.batch_decode(pairs, skip_special_tokens=True)
        _words[tokenizer] = [text[skip:] for text in texts]
    return Words(lambda tokens: decode_text(tokenizer, tokens), _words[tokenizer])
