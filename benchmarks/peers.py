"""Our command beside stock lm-eval, `generate_batch`, llama.cpp and the floor, on a CPU.

    python -m benchmarks.peers [--sources 64] [--llama-server PATH]

Every rival samples K = 10 answers to the same AnaloBench prompts from SmolLM2-135M in float32.
Ours runs before and after each peer, and the peer is compared with the mean of those two runs.
"""

import argparse
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import torch
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    ContinuousBatchingConfig,
    GenerationConfig,
)

from benchmarks.common import SMOL, header, row, run_python, timed
from benchmarks.floor import floor_seconds
from lm_eval_analogy import TASKS_DIR
from lm_eval_analogy.harness.catalogue import task_manager
from tests.llama_server import llama_server, write_gguf

TASK = "analogy_analobench_base"


def command(kind, sources, *flags):
    """Generation seconds, tokens, the whole command's seconds, and its peak MiB."""
    with tempfile.TemporaryDirectory() as folder:
        whole, peak, output = run_python(
            *("-m", "benchmarks.phase", kind, "run", "--tasks", TASK, "--limit", sources),
            *("--model_args", f"pretrained={SMOL},dtype=float32", "--device", "cpu"),
            *("--metadata", "judge=none"),
            *("--apply_chat_template", "--log_samples", "--output_path", folder, *flags),
            ANALOGY_CACHE_DIR=folder,
        )
    seconds, tokens = re.search(r"GENERATION (\S+) (\d+)", output).groups()
    return float(seconds), int(tokens), whole, round(peak)


def stock(sources, sizes):
    def at(size, count):
        return command(
            "stock", count, "--model", "hf", "--include_path", TASKS_DIR, "--batch_size", size
        )

    trials = {size: at(size, max(sizes) // 10) for size in sizes} if len(sizes) > 1 else {}
    for size, (seconds, tokens, *_) in trials.items():
        row(f"(trial of stock at batch {size})", seconds, tokens, tokens / seconds, "", "", "")
    best = max(trials, key=lambda size: trials[size][1] / trials[size][0], default=sizes[0])
    return f"stock lm_eval, batch {best}", lambda: at(best, sources)


def generate_batch(model, prompts):
    config = GenerationConfig(
        do_sample=True, temperature=0.7, top_k=0, max_new_tokens=100, num_return_sequences=10,
        eos_token_id=model.config.eos_token_id, pad_token_id=model.config.pad_token_id,
    )  # fmt: skip
    batching = ContinuousBatchingConfig(
        page_size=16, max_requests_per_batch=30, num_blocks=4096, max_batch_tokens=512
    )
    seconds, outputs = timed(lambda: model.generate_batch(prompts, config, batching))
    assert len(outputs) == 10 * len(prompts)
    return seconds, sum(len(output.generated_tokens) for output in outputs.values()), "", ""


def llama_cpp(program, prompts, tokenizer):
    flags = ["-np", "30", "-kvu", "-fa", "on", "-c", "8192"]
    with (
        tempfile.TemporaryDirectory() as folder,
        llama_server(program, write_gguf(Path(folder)), *flags) as url,
    ):
        client = openai.OpenAI(base_url=url, api_key="none", timeout=3600)

        def ask(prompt):
            return client.completions.create(
                model="smol", prompt=prompt, n=10, temperature=0.7, max_tokens=100,
                extra_body={"top_k": 0, "top_p": 1, "min_p": 0},
            ).choices  # fmt: skip

        with ThreadPoolExecutor(6) as pool:
            seconds, replies = timed(lambda: list(pool.map(ask, prompts)))
    texts = [choice.text for choices in replies for choice in choices]
    assert len(texts) == 10 * len(prompts)
    return seconds, sum(min(100, len(tokenizer.encode(text)) + 1) for text in texts), "", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sources", type=int, default=64)
    parser.add_argument("--stock-batches", type=int, nargs="+", default=[20, 40, 80])
    parser.add_argument("--llama-server", help="a llama-server that was built for this CPU")
    args = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(SMOL)
    task = task_manager({}).load([TASK])["tasks"][TASK]
    prompts = [
        tokenizer.apply_chat_template(
            [{"role": "user", "content": task.doc_to_text(doc)}],
            add_generation_prompt=True,
            return_dict=False,
        )
        for _, doc in task.doc_iterator(limit=args.sources)
    ]

    def load():
        return AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)

    def ours():
        seconds, tokens, whole, peak = command("ours", args.sources)
        row("ours", seconds, tokens, tokens / seconds, whole, peak, "")
        return tokens, tokens / seconds

    header("engine", "generation s", "tokens", "tokens/s", "command s", "peak MiB", "ours / it")
    peers = [
        stock(args.sources, args.stock_batches),
        ("generate_batch", lambda: generate_batch(load(), prompts)),
    ]
    if args.llama_server:
        peers.append(("llama.cpp", lambda: llama_cpp(args.llama_server, prompts, tokenizer)))
    sampled, before = ours()
    for name, peer in peers:
        seconds, tokens, whole, peak = peer()
        _, after = ours()
        row(
            name,
            seconds,
            tokens,
            tokens / seconds,
            whole,
            peak,
            (before + after) / 2 / (tokens / seconds),
        )
        before = after
    floor = floor_seconds(load(), sum(map(len, prompts)), sampled)
    row("floor", floor, sampled, sampled / floor, "", "", before / (sampled / floor))


if __name__ == "__main__":
    main()
