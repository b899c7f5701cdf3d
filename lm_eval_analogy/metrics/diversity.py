"""The paper's combined diversity."""

from collections.abc import Sequence

from lm_eval_analogy.metrics.bleu import d_bleu
from lm_eval_analogy.metrics.ead import d_ead
from lm_eval_analogy.metrics.semantic import Embeddings, d_cos


def diversity(texts: Sequence[str], embeddings: Embeddings) -> dict[str, float]:
    """`d_total` and its three parts, for non-empty texts and their embeddings."""
    cos, bleu, ead = d_cos(embeddings), d_bleu(texts), d_ead(texts)
    total = 0.5 * cos + 0.25 * bleu + 0.25 * ead
    return {"d_total": total, "d_cos": cos, "d_bleu": bleu, "d_ead": ead}
