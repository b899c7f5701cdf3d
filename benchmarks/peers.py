"""Our command beside stock lm-eval and llama.cpp's server, on a CPU.

    python -m benchmarks.peers MODEL --llama-cpp SOURCE --llama-server PROGRAM [--sources 12]

SOURCE is llama.cpp's source folder, whose script converts the model, and PROGRAM a server that was
built for this processor. It is sent the very prompts that our run used, as tokens. The script needs
the package sentencepiece.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
from huggingface_hub import snapshot_download
from transformers import AutoTokenizer

from benchmarks.common import header, row, run_python, timed
from lm_eval_analogy import TASKS_DIR
from tests.real_servers import llama_server

SLOTS = 30


def command(kind, model_args, task, sources, folder, *flags):
    """Generation's seconds, tokens and prompts, and the whole command's seconds and peak MiB."""
    with tempfile.TemporaryDirectory() as cache:
        notes = Path(cache, "notes.json")
        whole, peak, _ = run_python(
            *("-m", "benchmarks.phase", notes, kind, "run", "--tasks", task, "--limit", sources),
            *("--model_args", model_args, "--device", "cpu", "--metadata", "judge=none"),
            *("--apply_chat_template", "--log_samples", "--output_path", folder, *flags),
            ANALOGY_CACHE_DIR=cache,
        )
        return json.loads(notes.read_text()) | {"whole": whole, "peak": round(peak)}


def converted(model, source, kind, folder):
    path = folder / f"{Path(model).name}.{kind}.gguf"
    if not path.exists():
        weights = snapshot_download(
            model, allow_patterns=["*.json", "*.jinja", "model*.safetensors"]
        )
        script = [sys.executable, source / "convert_hf_to_gguf.py", weights]
        subprocess.run(
            [*script, "--outtype", kind, "--outfile", path], check=True, capture_output=True
        )
    return path


def llama_cpp(program, gguf, prompts, tokenizer):
    """A source's prompts go one after another, so that its slot keeps their common start. The K
    samples of a prompt are one request, which is prefilled once."""
    of_source = {}
    for source, *request in prompts:
        of_source.setdefault(source, []).append(request)
    at_once = min(len(of_source), 2 * SLOTS // max(count for *_, count in prompts))
    slots = min(SLOTS, at_once * max(count for *_, count in prompts))
    flags = ["-np", str(slots), "-kvu", "-fa", "on", "-c", "16384"]
    with llama_server(program, gguf, *flags) as url:
        client = openai.OpenAI(base_url=url, api_key="none", timeout=3600)

        def ask(requests):
            return sum(
                min(limit, len(tokenizer.encode(choice.text, add_special_tokens=False)) + 1)
                for prompt, limit, count in requests
                for choice in client.completions.create(
                    model="smol", prompt=prompt, n=count, temperature=0.7, max_tokens=limit,
                    extra_body={"top_k": 0, "top_p": 1, "min_p": 0},
                ).choices
            )  # fmt: skip

        with ThreadPoolExecutor(at_once) as pool:
            seconds, tokens = timed(lambda: sum(pool.map(ask, of_source.values())))
    return {"seconds": seconds, "tokens": tokens}


def report(name, result, ours=None):
    rate = result["tokens"] / result["seconds"]
    ratio = ours["tokens"] / ours["seconds"] / rate if ours else ""
    whole, peak = result.get("whole", ""), result.get("peak", "")
    row(name, result["seconds"], result["tokens"], rate, whole, peak, ratio)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--llama-cpp", type=Path, required=True)
    parser.add_argument("--llama-server", required=True)
    parser.add_argument("--dataset", default="munch")
    parser.add_argument("--prompts", nargs="+", default=["base"])
    parser.add_argument("--sources", type=int, default=12)
    parser.add_argument("--int8", nargs="+", default=[], help="prompts to time beside Q8_0")
    parser.add_argument("--stock-sources", type=int, default=0, help="stock is slow: give it fewer")
    parser.add_argument("--stock-batches", type=int, nargs="+", default=[20])
    parser.add_argument("--folder", type=Path, default=Path("results/peers"))
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    tokenizer, named = AutoTokenizer.from_pretrained(args.model), f"pretrained={args.model}"

    header("engine", "generation s", "tokens", "tokens/s", "command s", "peak MiB", "ours / it")
    pairs = [(prompt, "", "f16") for prompt in args.prompts]
    pairs += [(prompt, ",dtype=int8", "q8_0") for prompt in args.int8]
    for n, (prompt, precision, kind) in enumerate(pairs):
        task = f"analogy_{args.dataset}_{prompt}"
        gguf = converted(args.model, args.llama_cpp, kind, args.folder)
        ours = command("ours", named + precision, task, args.sources, args.folder / kind)
        report(f"ours, {task}{precision}", ours)
        theirs = llama_cpp(args.llama_server, gguf, ours["prompts"], tokenizer)
        report(f"llama.cpp, {kind}", theirs, ours)
        for size in args.stock_batches if args.stock_sources and not n else ():
            flags = ("--model", "hf", "--include_path", TASKS_DIR, "--batch_size", size)
            where = args.stock_sources, args.folder / "stock"
            stock = command("stock", f"{named},dtype=float32", task, *where, *flags)
            report(f"stock lm_eval, batch {size}", stock, ours)


if __name__ == "__main__":
    main()
