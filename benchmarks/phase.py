"""Runs a command and prints how long its generation took: `phase.py ours|stock ARGS...`."""

import sys

from benchmarks.common import timed

if __name__ == "__main__":
    if sys.argv.pop(1) == "ours":
        from lm_eval_analogy.cli import main
        from lm_eval_analogy.harness.hf import AnalogyHF as Model
    else:
        from lm_eval.__main__ import cli_evaluate as main
        from lm_eval.models.huggingface import HFLM as Model
    generate = Model.generate_until

    def generate_until(self, requests):
        seconds, replies = timed(lambda: generate(self, requests))
        tokens = sum(min(100, len(self.tokenizer.encode(reply)) + 1) for reply in replies)
        print(f"\nGENERATION {seconds} {tokens}")
        return replies

    Model.generate_until = generate_until
    sys.exit(main())
