"""The built-in judge's speed and memory, and how far its verdicts move with batch and precision.

python -m benchmarks.judge [--sets 20] [--precisions int8 int7 bfloat16 float32]
"""

import argparse
import json

import numpy as np

from benchmarks.common import header, row, run_python, timed
from lm_eval_analogy.decoding.int8 import exact_bits
from lm_eval_analogy.metrics.evidence import GOOD_SCORE


def judge_sets(precision, count, alone):
    """Real outputs of the test split, K = 10 to a source."""
    from lm_eval_analogy.judge.builtin.judge import BuiltinJudge
    from lm_eval_analogy.judge.judge import Ledger
    from training.corpus import read_sets

    sets = [s for s in read_sets("test") if s["system"].startswith("SmolLM3")]
    sets = sets[:: len(sets) // count][:count]
    pairs = list(dict.fromkeys((s["source"], text) for s in sets for text in s["texts"] if text))
    judge = BuiltinJudge("cpu", Ledger(quiet=True), precision)
    loading, _ = timed(lambda: judge.scores(pairs[:1]))
    batches = [[pair] for pair in pairs] if alone else [pairs]
    seconds, answers = timed(lambda: [answer for batch in batches for answer in judge.read(batch)])
    print(json.dumps([loading, len(pairs) / seconds, answers]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=20)
    integers = [f"int{bits}" for bits in (8, 7) if bits <= (exact_bits() or 0)]
    parser.add_argument("--precisions", nargs="+", default=[*integers, "bfloat16", "float32"])
    args = parser.parse_args()
    header(
        "precision", "pairs", "load s", "analogies/s", "peak MiB", "mean score change",
        "same good or not", "same whole score", "same domain",
    )  # fmt: skip
    first = None
    for precision, alone in [
        *((name, False) for name in args.precisions),
        (args.precisions[0], True),
    ]:
        code = f"from benchmarks.judge import *; judge_sets({precision!r}, {args.sets}, {alone})"
        _, peak, output = run_python("-c", code)
        loading, rate, answers = json.loads(output.splitlines()[0])
        scores, domains = (
            np.array([answer[key] for answer in answers]) for key in ("score", "domain")
        )
        first = first or (scores, domains)
        same = (
            (scores >= GOOD_SCORE) == (first[0] >= GOOD_SCORE),
            scores.round() == first[0].round(),
            domains == first[1],
        )
        row(
            precision + ", one at a time" * alone, len(scores), loading, rate, round(peak),
            f"{np.abs(scores - first[0]).mean():.3f}", *(f"{share.mean():.1%}" for share in same),
        )  # fmt: skip


if __name__ == "__main__":
    main()
