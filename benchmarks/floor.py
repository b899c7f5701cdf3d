"""The floor: a model's matrix products alone, for each prompt once and every sampled token."""

import torch

from benchmarks.common import alternate
from lm_eval_analogy.decoding.onednn import packed_linears


@torch.inference_mode()
def floor_seconds(model, prompt_tokens, sampled_tokens):
    """At the best rate of several batch sizes, with the fastest products that we have."""
    head = model.get_output_embeddings()
    body = [m for m in model.modules() if isinstance(m, torch.nn.Linear) and m is not head]

    def products(modules, rows):
        inputs = {
            m.in_features: torch.randn(rows, m.in_features, device=model.device, dtype=model.dtype)
            for m in modules
        }

        def work():
            for module in modules:
                module(inputs[module.in_features])
            if model.device.type == "cuda":
                torch.cuda.synchronize()

        return work

    sizes = (2048, 4096) if model.device.type == "cuda" else (128, 256)
    with packed_linears(model):
        body_rate, head_rate = (
            min(t / rows for rows, t in alternate({n: products(part, n) for n in sizes}, 5).items())
            for part in (body, [head])
        )
    return body_rate * (prompt_tokens + sampled_tokens) + head_rate * sampled_tokens
