"""Generating and judging on a loopback server that takes 100 ms a request, at concurrency 32.

python -m benchmarks.hosted [--sources 120]
"""

import argparse
import multiprocessing
import os
import tempfile
from dataclasses import replace

from lm_eval import simple_evaluate
from lm_eval.models.openai_completions import LocalChatCompletion

from benchmarks.common import header, row, timed
from lm_eval_analogy.harness.api import AnalogyAPI
from lm_eval_analogy.harness.catalogue import task_manager
from lm_eval_analogy.judge.choice import make_judge
from lm_eval_analogy.settings import TaskSettings
from tests.scripted import ScriptedServer

DELAY, CONCURRENCY, TASK = 0.1, 32, "analogy_analobench_base"


class SeededStock(LocalChatCompletion):
    """lm-eval's backend with a seed for each sample, as ours has, so that a run can be repeated."""

    def generate_until(self, requests):
        seeded = [
            replace(r, arguments=(r.args[0], r.args[1] | {"seed": n}))
            for n, r in enumerate(requests)
        ]
        return super().generate_until(seeded)


def serve(urls):
    server = ScriptedServer()
    server.delay = DELAY
    urls.put(server.url)
    server.serve_forever()


def generation(lm, sources):
    """The seconds that the model's `generate_until` takes, and the logged samples."""
    generate, seconds = lm.generate_until, []

    def generate_until(requests):
        took, replies = timed(lambda: generate(requests))
        seconds.append(took)
        return replies

    lm.generate_until = generate_until
    results = simple_evaluate(
        model=lm,
        tasks=[TASK],
        task_manager=task_manager({}),
        limit=sources,
        apply_chat_template=True,
        predict_only=True,
    )
    return seconds[0], results["samples"][TASK]


def measure(url, sources):
    def report(name, requests, seconds, ours=None):
        ideal = requests * DELAY / CONCURRENCY
        row(name, requests, seconds, seconds / ideal, seconds / ours if ours else "")

    header("phase", "requests", "s", "s / ideal", "s / ours")
    ours, samples = generation(
        AnalogyAPI(model="writer", base_url=url, concurrency=CONCURRENCY), sources
    )
    report("analogy-api", 10 * len(samples), ours)
    stock = LocalChatCompletion(
        model="writer", base_url=f"{url}/chat/completions", num_concurrent=CONCURRENCY
    )
    report(
        "local-chat-completions, seed null", 10 * len(samples), generation(stock, sources)[0], ours
    )

    seeded = SeededStock(
        model="writer", base_url=f"{url}/chat/completions", num_concurrent=CONCURRENCY
    )
    few = generation(seeded, 5)[0]  # it sends one request at a time
    report("local-chat-completions, a seed for each", 50, few, ours * 5 / len(samples))

    judge = make_judge(
        TaskSettings(judge_model="judge", judge_base_url=url, judge_concurrency=CONCURRENCY), None
    )
    texts = (
        [sample["doc"]["source"] for sample in samples],
        [sample["filtered_resps"][0] for sample in samples],
    )
    report("judging", 21 * len(samples), timed(lambda: judge.verdicts(*texts))[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sources", type=int, default=120)
    urls = multiprocessing.Queue()
    multiprocessing.Process(target=serve, args=[urls], daemon=True).start()
    with tempfile.TemporaryDirectory() as os.environ["ANALOGY_CACHE_DIR"]:
        measure(urls.get(), parser.parse_args().sources)


if __name__ == "__main__":
    main()
