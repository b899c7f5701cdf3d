"""Tiny random models, and the slow, obvious way to run them. Needs torch and transformers alone."""

import copy

import pytest
import torch
import transformers

from lm_eval_analogy.decoding.sample import Sample, Stop

ARCHITECTURES = ["Llama", "Mistral", "Qwen3", "Phi3", "Gemma2", "GPT2"]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]
VOCABULARY = 97
STOP = Stop(36, frozenset({2, 3, 4}))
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
_EXPERTS = {"num_experts_per_tok": 2, "num_local_experts": 4}
_HYBRID = {
    "head_dim": 16,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
FAMILIES = {
    "Qwen3_5Text": _HYBRID,
    "Qwen3Next": _HYBRID
    | {
        "num_experts": 4,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 16,
        "shared_expert_intermediate_size": 16,
    },
    "GptOss": _EXPERTS | {"head_dim": 8, "sliding_window": 5},
    "Llama4Text": _EXPERTS
    | {
        "head_dim": 8,
        "attention_chunk_size": 7,
        "intermediate_size_mlp": 48,
        "no_rope_layer_interval": 2,
    },
    "Lfm2": {"layer_types": ["conv", "full_attention", "conv"]},
    "GraniteMoeHybrid": _EXPERTS
    | {
        "layer_types": ["mamba", "attention", "mamba"],
        "shared_intermediate_size": 16,
        "mamba_n_heads": 8,
        "mamba_d_state": 8,
        "mamba_chunk_size": 8,
    },
    "Gemma4Text": {
        "num_hidden_layers": 4,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "num_kv_shared_layers": 2,
        "head_dim": 8,
        "global_head_dim": 16,
        "sliding_window": 5,
        "vocab_size_per_layer_input": VOCABULARY,
        "hidden_size_per_layer_input": 8,
    },
    "Mistral3": {},
    "Gemma3Text": {"head_dim": 8, "sliding_window": 5},
    "Qwen2": {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1},
    "GPTNeoX": {},
    "Olmo2": {},
    "Mixtral": _EXPERTS,
    "DeepseekV3": {
        "num_key_value_heads": 4,
        "kv_lora_rank": 8,
        "q_lora_rank": 8,
        "qk_rope_head_dim": 8,
        "qk_nope_head_dim": 8,
        "v_head_dim": 8,
    },
    "Bloom": {},
    "Mamba": {},
    "T5": {},
}


def family_model(name, device="cpu", **overrides):
    """A tiny model with what is particular to its family."""
    torch.manual_seed(0)
    if name == "T5":
        config = transformers.T5Config(
            vocab_size=VOCABULARY, d_model=32, d_kv=8, d_ff=48, num_layers=2, num_heads=4,
            decoder_start_token_id=0,
        )  # fmt: skip
        return transformers.T5ForConditionalGeneration(config).to(device).eval()
    if name == "Mamba":
        config = transformers.MambaConfig(
            vocab_size=VOCABULARY, hidden_size=32, num_hidden_layers=2
        )
        return transformers.MambaForCausalLM(config).to(device).eval()
    if name == "Mistral3":
        vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
        config = transformers.Mistral3Config(
            text_config=tiny_model("Mistral", **overrides).config.to_dict(),
            vision_config=vision | {"num_attention_heads": 2},
        )
        return transformers.Mistral3ForConditionalGeneration(config).to(device).eval()
    return tiny_model(name, device, **FAMILIES[name] | overrides)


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


def samples_for(contexts, k=3, seed=0, stop=STOP):
    return [
        Sample((context,), key=1_000_003 * seed + 1009 * n + i, stop=stop)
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
