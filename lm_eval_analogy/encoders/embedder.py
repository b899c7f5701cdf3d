"""Sentence embeddings, in batches across sources."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray
lazy from sentence_transformers import SentenceTransformer

from lm_eval_analogy.errors import InputError
from lm_eval_analogy.metrics.rewording import rewording_cosine
from lm_eval_analogy.storage.hashing import local_weights
lazy from lm_eval_analogy.decoding.onednn import packed_linears

_BATCH = 32
_WORTH_PACKING = 200


class Embedder:
    def __init__(self, name: str, device: str | None) -> None:
        try:
            self._model = SentenceTransformer(name, device=device)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot load the embedding model {name}. Check embedding_model and the "
                f"connection to the model hub. {error}"
            ) from error

    def __call__(self, texts: Sequence[str], quiet: bool = False) -> NDArray[np.float32]:
        """Normalised embeddings. A text that occurs twice is encoded once."""
        rows = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        if not rows:
            return np.zeros((0, 1), dtype=np.float32)
        many = len(rows) >= _WORTH_PACKING
        is_bert = any(type(module).__name__ == "BertModel" for module in self._model.modules())
        with packed_linears(self._model) if many and is_bert else nullcontext():
            vectors = self._model.encode(
                list(rows),
                batch_size=_BATCH,
                normalize_embeddings=True,
                show_progress_bar=many and not quiet,
            )
        return np.asarray(vectors, dtype=np.float32)[[rows[text] for text in texts]]

    def cuts(self, texts: Iterable[str]) -> tuple[int, int]:
        """How many of the texts are longer than the model reads, and that length in tokens."""
        limit = self._model.max_seq_length or 0
        long = [text for text in texts if limit and len(text.encode()) + 2 > limit]
        rows = self._model.tokenizer(long, verbose=False)["input_ids"] if long else []
        return sum(len(row) > limit for row in rows), limit

    @cached_property
    def rewording_cosine(self) -> float:
        return rewording_cosine(self)


def load_embedder(name: str, device: str | None = None) -> Embedder:
    """Kept between calls, until its files change."""
    return _load(name, device, local_weights(name))


@lru_cache(maxsize=2)
def _load(name: str, device: str | None, weights: str | None) -> Embedder:
    return Embedder(name, device)
