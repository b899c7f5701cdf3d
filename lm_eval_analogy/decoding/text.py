"""The decode loop's dealings with tokenizers and checkpoints."""

from collections.abc import Sequence
from typing import Any

from transformers import PreTrainedModel

from lm_eval_analogy.decoding.words import Words


def default_dtype(on_cpu: bool) -> str:
    """A checkpoint's own precision, except on a CPU, where most have no fast 16-bit products."""
    return "float32" if on_cpu else "auto"


def end_tokens(model: PreTrainedModel, tokenizer: Any) -> frozenset[int]:
    stated = model.generation_config.eos_token_id
    ids = [*(stated if isinstance(stated, list) else [stated]), tokenizer.eos_token_id]
    return frozenset(token for token in ids if token is not None)


def decode_text(tokenizer: Any, tokens: Sequence[int]) -> str:
    text: str = tokenizer.decode(list(tokens), skip_special_tokens=True)
    return text


def words_of(tokenizer: Any) -> Words:
    # SentencePiece drops a token's leading space at the start of a text, so put a token before it.
    anchor = tokenizer.encode("a", add_special_tokens=False)[-1]
    skip = len(decode_text(tokenizer, [anchor]))
    pairs = [[anchor, token] for token in range(len(tokenizer))]
    pieces = [text[skip:] for text in tokenizer.batch_decode(pairs, skip_special_tokens=True)]
    return Words(lambda tokens: decode_text(tokenizer, tokens), pieces)
