"""What each truncation rule and steering method costs beside our plain sampling.

python -m benchmarks.methods [--sources 10]
"""

import argparse
from dataclasses import dataclass

from lm_eval import simple_evaluate

from benchmarks.common import SMOL, header, row, timed
from lm_eval_analogy.harness.catalogue import task_manager
from lm_eval_analogy.harness.hf import AnalogyHF

TASK = "analogy_analobench_base"


@dataclass
class Cost:
    seconds: float
    drawn: int
    kept: int


class TimedHF(AnalogyHF):
    one_by_one = False

    def generate_until(self, requests):
        generate = super().generate_until
        parts = [[r for r in requests if r is one] for one in {id(r): r for r in requests}.values()]
        seconds, replies = timed(
            lambda: [
                reply
                for part in (parts if self.one_by_one else [requests])
                for reply in generate(part)
            ]
        )
        kept = sum(min(100, len(self.tok_encode(reply)) + 1) for reply in replies)
        self.cost = Cost(seconds, sum(reply.tokens for reply in replies), kept)
        return replies


def against_plain(cost):
    header(
        "method", "ms a drawn token", "plain before and after", "ratio", "ratio for each kept token"
    )
    hot = {"temperature": 1.5}
    methods = [
        hot | rule for rule in ({"top_k": 20}, {"top_p": 0.9}, {"min_p": 0.1}, {"top_n_sigma": 1})
    ]
    before = cost()
    for method in [*methods, {"loop_depth": 0.5}, {"entropy_gate": 0.9}]:
        own, after = cost(**method), cost()
        plain = (before.seconds + after.seconds) / (before.drawn + after.drawn)
        each = own.seconds / own.drawn
        row(method, 1e3 * each, 1e3 * plain, each / plain, own.seconds / own.kept / plain)
        before = after


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sources", type=int, default=10)
    parser.add_argument("--k", type=int, default=10)
    parser.add_argument("--only-g2", action="store_true")
    args = parser.parse_args()
    lm = TimedHF(SMOL, device="cpu")

    def cost(sources=args.sources, **gen_kwargs):
        simple_evaluate(
            model=lm, tasks=[TASK], task_manager=task_manager({"k": args.k}), limit=sources,
            apply_chat_template=True, gen_kwargs=gen_kwargs, predict_only=True,
        )  # fmt: skip
        return lm.cost

    if not args.only_g2:
        against_plain(cost)
    cost(1, g2_theta=0.3, max_gen_toks=2)  # loads the embedder
    batched = cost(g2_theta=0.3)
    lm.one_by_one = True
    single = cost(20 // args.k or 1, g2_theta=0.3)
    rates = [1e3 * c.seconds / c.drawn for c in (batched, single)]
    print(
        f"\nG2: {rates[0]:.1f} ms a token, and {rates[1]:.1f} one source at a time: "
        f"{rates[1] / rates[0]:.2f}x"
    )


if __name__ == "__main__":
    main()
