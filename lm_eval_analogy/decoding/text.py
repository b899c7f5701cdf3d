"""The decode loop's dealings with tokenizers and checkpoints."""

from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from lm_eval_analogy.decoding.words import Words

_AS_WRITTEN = {"clean_up_tokenization_spaces": False}
_words: WeakKeyDictionary[Any, list[str]] = WeakKeyDictionary()
_special: WeakKeyDictionary[Any, dict[int, str]] = WeakKeyDictionary()


def decode_text(
    tokenizer: Any, tokens: Sequence[int], keep: Callable[[str], bool] | None = None
) -> str:
    """Without special tokens, but for those that `keep` wants."""
    if keep and tokenizer not in _special:
        added = tokenizer.added_tokens_decoder.items()
        _special[tokenizer] = {i: token.content for i, token in added if token.special}
    special = _special[tokenizer] if keep else {}
    if keep and any(keep(special[token]) for token in tokens if token in special):
        kept = [t for t in tokens if t not in special or keep(special[t])]
        return str(tokenizer.decode(kept, **_AS_WRITTEN))
    return str(tokenizer.decode(list(tokens), skip_special_tokens=True, **_AS_WRITTEN))


def words_of(tokenizer: Any) -> Words:
    if tokenizer not in _words:
        # SentencePiece drops the leading space at the start of a text, so a token goes before it.
        anchor = tokenizer.encode("a", add_special_tokens=False)[-1]
        skip = len(decode_text(tokenizer, [anchor]))
        pairs = [[anchor, token] for token in range(len(tokenizer))]
        texts = tokenizer.batch_decode(pairs, skip_special_tokens=True, **_AS_WRITTEN)
        _words[tokenizer] = [text[skip:] for text in texts]
    return Words(lambda tokens: decode_text(tokenizer, tokens), _words[tokenizer])
