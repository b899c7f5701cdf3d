"""The paper's combined diversity."""

from collections.abc import Sequence

from lm_eval_analogy.metrics.bleu import bleu_parts
from lm_eval_analogy.metrics.ead import ead_parts
from lm_eval_analogy.metrics.parts import Parts, total
from lm_eval_analogy.metrics.semantic import Embeddings, cosine_parts


def diversity_parts(texts: Sequence[str], embeddings: Embeddings) -> dict[str, Parts]:
    """What each non-empty text adds to `d_total` and to its three terms."""
    cos, bleu, ead = cosine_parts(embeddings), bleu_parts(texts), ead_parts(texts)
    combined = 0.5 * cos + 0.25 * bleu + 0.25 * ead
    return {"d_total": combined, "d_cos": cos, "d_bleu": bleu, "d_ead": ead}


def diversity(texts: Sequence[str], embeddings: Embeddings) -> dict[str, float]:
    return {name: total(parts) for name, parts in diversity_parts(texts, embeddings).items()}
