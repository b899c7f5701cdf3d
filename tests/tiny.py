"""Tiny random models, and the slow, obvious way to run them. Needs torch and transformers alone."""

import copy

import pytest
import torch
import transformers

from lm_eval_analogy.decoding.sample import Sample

ARCHITECTURES = ["Llama", "Mistral", "Qwen3", "Phi3", "Gemma2", "GPT2"]
DEVICES = [
    "cpu",
    pytest.param(
        "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
    ),
]
VOCABULARY = 97
_SPECIFIC = {
    "Mistral": {"sliding_window": 21},
    "Qwen3": {"head_dim": 16},
    "Gemma2": {
        "head_dim": 8,
        "sliding_window": 6,
        "attn_logit_softcapping": 2.0,
        "final_logit_softcapping": 5.0,
        "query_pre_attn_scalar": 8,
    },
}


def tiny_model(name, device="cpu", **overrides):
    torch.manual_seed(0)
    settings = {
        "vocab_size": VOCABULARY,
        "hidden_size": 32,
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
        "max_position_embeddings": 1024,
        "initializer_range": 0.2,
        "pad_token_id": 0,
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    if name != "GPT2":
        settings |= {"intermediate_size": 48, "num_key_value_heads": 2}
    config = getattr(transformers, f"{name}Config")(
        **settings | _SPECIFIC.get(name, {}) | overrides
    )
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    return model.to(device).eval()


def prompts(lengths=(1, 4, 9, 23, 40), shared=(1, 5, 6, 7)):
    generator = torch.Generator().manual_seed(1)
    return [
        (*shared, *torch.randint(3, VOCABULARY, (n,), generator=generator).tolist())
        for n in lengths
    ]


def samples_for(contexts, k=3, seed=0):
    return [
        Sample((context,), key=1_000_003 * seed + 1009 * n + i)
        for n, context in enumerate(contexts)
        for i in range(k)
    ]


@torch.no_grad()
def uncached(model, tokens):
    """The logits at every position."""
    ids = torch.tensor([list(tokens)], device=model.device)
    return model(input_ids=ids, use_cache=False).logits[0].float()


def with_block_twice(model, block):
    """A model with one more layer, in which that block (from 1) really stands twice."""
    twin = copy.deepcopy(model)
    layers = twin.transformer.h if hasattr(twin, "transformer") else twin.model.layers
    layers.insert(block, copy.deepcopy(layers[block - 1]))
    kinds = getattr(twin.config, "layer_types", None)
    twin.config.num_hidden_layers += 1
    if kinds:
        twin.config.layer_types = [*kinds[:block], *kinds[block - 1 :]]
    return twin
