"""Every command and API call on a small input and on a large one.

    python -m benchmarks.commands [light report score judged run compare]

The large inputs are ten times AnaloBench's 340 sources, and 100 runs for the report.
"""

import argparse
import multiprocessing
import os
import random
import tempfile
from pathlib import Path

from benchmarks.common import SMOL, header, row, run_python
from lm_eval_analogy.presets import PRESETS
from tests.fabricate import fabricate
from tests.helpers import write_jsonl
from tests.scripted import TOPICS, ScriptedServer


def command(name, size, *args):
    seconds, peak, _ = run_python("-m", "lm_eval_analogy", *args)
    row(name, size, seconds, round(peak))


def call(name, size, code):
    seconds, peak, _ = run_python("-c", f"import json, lm_eval_analogy as analogy; {code}")
    row(name, size, seconds, round(peak))


def generations(path, sources):
    rng = random.Random(path.name)
    words = [*TOPICS, "waits", "long", "for", "rain", "and", "never", "learns"]
    rows = [
        {
            "source": f"The farmer waited {n} days for the rain.",
            "generations": [" ".join(rng.choices(words, k=8)) for _ in range(10)],
        }
        for n in range(sources)
    ]
    return write_jsonl(path, rows)


def light(folder):
    for args in (
        ["--help"],
        ["path"],
        ["ls"],
        ["sweep", "paper", "--dry_run", "--output_path", folder],
    ):
        command(f"`{' '.join(args[:3])}`", "", *args)


def report(folder):
    for models, methods, sources in ((2, 1, 20), (10, 10, 1543)):
        runs, size = folder / f"runs{models}", f"{models * methods} runs x {sources:,}"
        for model in range(models):
            for n, method in enumerate(list(PRESETS)[:methods]):
                fabricate(
                    runs,
                    f"model-{model}",
                    method,
                    sources=sources,
                    d_total=0.2 + 0.02 * (model + n),
                    quality=4.6 - 0.1 * n,
                )
        command("`report`", size, "report", runs, "--output_path", folder / "report")
        row("(its page)", f"{(folder / 'report/index.html').stat().st_size / 1e6:.1f} MB", "", "")
        call("`load_results`", size, f"analogy.load_results({str(runs)!r})")
        call("`Study.differences`", size, f"analogy.Study({str(runs)!r}).differences()")


def score(folder):
    for sources in (5, 3400):
        file = generations(folder / "generations.jsonl", sources)
        command(
            "`score`",
            f"{sources:,} x 10",
            "score",
            file,
            "--output_path",
            folder,
            "--metadata",
            "judge=none",
        )
    rows = f"rows = [json.loads(line) for line in open({str(file)!r})][:5]"
    call(
        "`analogy.score`",
        "5 x 10",
        f"{rows}; analogy.score(*zip(*(row.values() for row in rows)), judge='none')",
    )


def judged(folder):
    """With the built-in judge, and no verdict stored."""
    for sources in (2, 20):
        file = generations(folder / f"judged{sources}.jsonl", sources)
        with tempfile.TemporaryDirectory() as os.environ["ANALOGY_CACHE_DIR"]:
            command(
                "`score`, built-in judge", f"{sources} x 10", "score", file, "--output_path", folder
            )
    del os.environ["ANALOGY_CACHE_DIR"]
    load = "from transformers import AutoModelForCausalLM as Model; "
    load += f"model = Model.from_pretrained({SMOL!r}, dtype='float32')"
    for sources in (2, 20):
        options = f"limit={sources}, judge='none', output_path={str(folder)!r}"
        call(
            "`analogy.run`, 135M",
            f"{sources} x 10",
            f"{load}; analogy.run(model, 'analogy_starter_base', {options})",
        )


def run(folder):
    server = ScriptedServer()
    multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True).start()
    for sources in (5, 3400):
        file = folder / "sentences.txt"
        file.write_text("".join(f"Sentence {n} is here.\n" for n in range(sources)))
        command(
            "`run --predict_only`, instant server", f"{sources:,} x 10", "run", "--model", "analogy-api",
            "--model_args", f"model=writer,base_url={server.url}", "--tasks", "analogy_custom_base",
            "--metadata", f"data_file={file}", "--predict_only", "--output_path", folder,
        )  # fmt: skip


def compare(folder):
    for sources in (10, 100):
        runs = folder / f"runs{sources}"
        for model in "ab":
            fabricate(runs, model, sources=sources)
        flags = ["--featurizer", "openai-community/gpt2", "--output_path", folder]
        command("`compare`, gpt2 features", f"2 models x {sources} x 10", "compare", runs, *flags)


def main():
    parts = {part.__name__: part for part in (light, report, score, judged, run, compare)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    header("call", "input", "s", "peak MiB")
    for name in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
