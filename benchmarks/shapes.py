"""The decode loop beside `model.generate` and continuous batching, on models with random weights.

    python -m benchmarks.shapes llama-8b --full      # on a GPU
    python -m benchmarks.shapes few k2 k100 long smol-1.7b gemma2 qwen3
    python -m benchmarks.shapes Qwen3_5Text Qwen3Next GptOss Llama4Text Lfm2 Gemma4Text

Needs torch, transformers and pytest alone. Every rival makes the same answer lengths, log-normal with
mean 32 and at most 100. Random weights give no two samples a common start, which real ones do.
"""

import argparse
import math
import random
from dataclasses import dataclass, field

import torch
import transformers
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.common import header, row, timed
from benchmarks.floor import floor_seconds
from lm_eval_analogy.decoding.devices import free_memory
from lm_eval_analogy.decoding.engine import Engine
from lm_eval_analogy.decoding.sample import Sample, Stop
from lm_eval_analogy.decoding.sampling import Sampler
from lm_eval_analogy.decoding.steering import Steering
from tests.tiny import FAMILIES, family_model

END = -1
SHARED = 50  # tokens of system message and instruction
SHAPES = {  # family, hidden, MLP, layers, heads, key-value heads, head size, vocabulary
    "smol-135m": ("Llama", 576, 1536, 30, 9, 3, 64, 49152),
    "smol-1.7b": ("Llama", 2048, 8192, 24, 32, 32, 64, 49152),
    "llama-8b": ("Llama", 4096, 14336, 32, 32, 8, 128, 128256),
    "gemma2": ("Gemma2", 1152, 4608, 6, 8, 4, 256, 256000),  # Gemma-2-2B, narrower and shallower
    "qwen3": ("Qwen3", 1024, 3072, 28, 16, 8, 128, 151936),  # Qwen3-0.6B
}
WORKLOADS = {  # shape, sources, K, shortest and longest prompt
    "llama-8b": ("llama-8b", 340, 10, 70, 110),
    "few": ("smol-135m", 5, 10, 70, 110),
    "k2": ("smol-135m", 10, 2, 70, 110),
    "k100": ("smol-135m", 1, 100, 70, 110),
    "long": ("smol-135m", 1, 10, 900, 1100),
    "smol-1.7b": ("smol-1.7b", 1, 10, 70, 110),
    "gemma2": ("gemma2", 1, 10, 70, 110),
    "qwen3": ("qwen3", 1, 10, 70, 110),
} | {name: (name, 12, 10, 70, 110) for name in FAMILIES}  # the tests' tiny models


@dataclass
class FixedLengths(Steering):
    lengths: list = field(default_factory=list)

    def choose(self, logits, groups):
        samples = [sample for group in groups for sample in group]
        drawn = zip(samples, super().choose(logits, groups), strict=True)
        return [END if s.spent + 1 == self.lengths[s.key] else token for s, token in drawn]


def random_model(shape, device):
    model = family_model(shape, device) if shape in FAMILIES else _shaped(shape, device)
    model.generation_config = transformers.GenerationConfig(
        do_sample=True, temperature=0.7, top_k=0, pad_token_id=0, decoder_start_token_id=0
    )
    return model


def _shaped(shape, device):
    family, *sizes = SHAPES[shape]
    names = (
        "hidden_size intermediate_size num_hidden_layers num_attention_heads "
        "num_key_value_heads head_dim vocab_size"
    )
    config = getattr(transformers, f"{family}Config")(
        **dict(zip(names.split(), sizes, strict=True)), tie_word_embeddings=shape != "llama-8b"
    )
    with torch.device(device):
        dtype = torch.bfloat16 if device == "cuda" else torch.float32
        return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


def ours(model, prompts, lengths):
    stop = Stop(100, frozenset({END}))
    samples = [Sample((prompt,), key, stop=stop) for key, prompt in enumerate(prompts)]
    Engine(model).decode(samples, FixedLengths(Sampler(0.7), lengths=lengths))
    assert [sample.spent for sample in samples] == lengths


def generate(model, prompts, lengths, size):
    # cuDNN's attention is the slower choice here.
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
        for start in range(0, len(prompts), size):
            batch = prompts[start : start + size]
            width = max(map(len, batch))
            ids = torch.tensor([(0,) * (width - len(p)) + p for p in batch], device=model.device)
            model.generate(
                ids, attention_mask=ids != 0, max_new_tokens=max(lengths[start : start + size])
            )


def continuous(model, prompts, lengths):
    cpu = {
        "page_size": 16,
        "max_requests_per_batch": 30,
        "num_blocks": 4096,
        "max_batch_tokens": 512,
    }
    batching = transformers.ContinuousBatchingConfig(**cpu if model.device.type == "cpu" else {})
    with model.continuous_batching_context_manager(continuous_batching_config=batching) as manager:
        for prompt, length in zip(prompts, lengths, strict=True):
            manager.add_request(list(prompt), max_new_tokens=length, eos_token_id=END)
        for _ in prompts:
            result = manager.get_result(timeout=600)
            assert result is not None
            assert result.error is None


def measure(name, device, in_full, batches):
    shape, sources, k, shortest, longest = WORKLOADS[name]
    rng, model = random.Random(0), random_model(shape, device)
    sizes = sorted((rng.randint(shortest, longest) for _ in range(sources)), reverse=True)
    words = range(3, min(40_000, model.config.get_text_config().vocab_size))
    distinct = [(*range(3, 3 + SHARED), *rng.choices(words, k=n - SHARED)) for n in sizes]
    prompts = [prompt for prompt in distinct for _ in range(k)]
    lengths = [min(100, math.ceil(rng.lognormvariate(math.log(32) - 0.125, 0.5))) for _ in prompts]

    def clock(work, *args):
        free_memory()
        try:
            return timed(
                lambda: (
                    work(model, prompts, lengths, *args),
                    device == "cuda" and torch.cuda.synchronize(),
                )
            )[0]
        except torch.OutOfMemoryError:
            if work is not generate:
                raise
            return math.inf

    if device == "cuda" or shape in FAMILIES:  # libraries load at their first use
        ours(model, prompts[:10], lengths[:10])
        generate(model, prompts[:10], [2] * 10, 10)
    own = clock(ours)
    stock, size = min(
        (clock(generate, size), size) for size in {min(b, len(prompts)) for b in batches}
    )
    batched = clock(continuous) / own if in_full else ""
    floor = own / floor_seconds(model, sum(sizes), sum(lengths)) if in_full else ""
    row(
        name,
        f"{sources} x {k}",
        own,
        f"{stock:.1f} (batch {size})",
        stock / own,
        batched,
        floor,
    )


def main():
    device = "cuda" if torch.cuda.is_available() else "cpu"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+", choices=WORKLOADS)
    parser.add_argument(
        "--full", action="store_true", help="time continuous batching and the floor too"
    )
    parser.add_argument(
        "--batches", type=int, nargs="+", default=[256, 512, 1024] if device == "cuda" else [40]
    )
    args = parser.parse_args()
    header(
        "workload",
        "sources x K",
        "ours s",
        "generate s",
        "generate / ours",
        "continuous / ours",
        "ours / floor",
    )
    for name in args.workloads:
        measure(name, device, args.full, args.batches)


if __name__ == "__main__":
    main()
