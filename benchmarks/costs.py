"""The likely cost of `--dry_run` over what a real server then counts, as the model and the judge.

python -m benchmarks.costs MODEL BASE_URL
"""

import json
import re
import sys
import tempfile
from pathlib import Path

from benchmarks.common import header, row, run_python

TASK = "analogy_munch_base"
PRICE = "100/400"
"""Written tokens cost four times as much as read ones, as they usually do."""


def main():
    model, url = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        command = ["-m", "lm_eval_analogy", "run", "--model", "analogy-api", "--tasks", TASK]
        command += ["--model_args", f"model={model},base_url={url},price={PRICE}", "--limit", 6]
        judge = f"judge_model={model},judge_base_url={url},judge_price={PRICE}"
        command += ["--metadata", f"k=5,{judge}", "--output_path", folder]
        said = run_python(*command, "--dry_run", ANALOGY_CACHE_DIR=folder)[2]
        run_python(*command, ANALOGY_CACHE_DIR=folder)
        cost = json.loads(next(Path(folder).rglob("results_*")).read_bytes())["cost"]
    counted = cost["model"]["dollars"], cost["judge"]["dollars"], cost["dollars"]
    likely = map(float, re.findall(r"Likely \$([\d.]+\d)", said))
    header("model: likely / counted", "judge", "both")
    row(*(a / b for a, b in zip(likely, counted, strict=True)))


if __name__ == "__main__":
    main()
