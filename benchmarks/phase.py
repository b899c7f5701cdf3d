"""Runs a command and notes what its generation took: `phase.py FILE ours|stock ARGS...`."""

import json
import sys
from collections import Counter
from pathlib import Path

from benchmarks.common import timed

if __name__ == "__main__":
    path, asked, drawn = Path(sys.argv.pop(1)), Counter(), []
    if sys.argv.pop(1) == "ours":
        from lm_eval_analogy.cli import main
        from lm_eval_analogy.harness.hf import AnalogyHF as Model
        from lm_eval_analogy.models.local import LocalWriter

        reply = LocalWriter._reply

        def noted(self, sample, *args):
            asked[sample.source, sample.contexts[0], sample.stop.max_tokens] += 1
            drawn.append(sample.spent)
            return reply(self, sample, *args)

        LocalWriter._reply = noted
    else:
        from lm_eval.__main__ import cli_evaluate as main
        from lm_eval.models.huggingface import HFLM as Model
    generate = Model.generate_until

    def generate_until(self, requests):
        seconds, replies = timed(lambda: generate(self, requests))
        tokens = sum(drawn) or sum(min(100, len(self.tokenizer.encode(r)) + 1) for r in replies)
        prompts = [[*key, count] for key, count in asked.items()]
        path.write_text(json.dumps({"seconds": seconds, "tokens": tokens, "prompts": prompts}))
        return replies

    Model.generate_until = generate_until
    sys.exit(main())
