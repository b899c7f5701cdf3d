"""Generating and judging on a loopback server that takes a fixed time for each request.

python -m benchmarks.hosted [--concurrency 32 256] [--delay 0.1]
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import tempfile
import time

from aiohttp import web
from lm_eval import simple_evaluate
from lm_eval.models.openai_completions import LocalChatCompletion

from benchmarks.common import header, row, timed
from lm_eval_analogy.harness.api import AnalogyAPI
from lm_eval_analogy.harness.catalogue import task_manager
from lm_eval_analogy.judge.choice import make_judge
from lm_eval_analogy.settings import TaskSettings
from tests.real_servers import free_port
from tests.scripted import default_reply

TASK = "analogy_munch_base"


def serve(delay, port):
    """The tests' server has a thread for each connection, and would be the limit."""

    async def complete(request):
        due = time.monotonic() + delay
        text = default_reply(json.loads(await request.read()))
        await asyncio.sleep(due - time.monotonic())
        choice = {"index": 0, "message": {"content": text}, "finish_reason": "stop"}
        return web.json_response(
            {"choices": [choice], "usage": {"prompt_tokens": 70, "completion_tokens": 20}}
        )

    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    web.run_app(app, host="127.0.0.1", port=port, print=None, access_log=None, backlog=1024)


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


def measure(url, concurrency, delay):
    """Each phase is about 30 rounds of requests or more."""

    def report(name, requests, seconds):
        row(name, concurrency, delay, requests, seconds / (requests * delay / concurrency))

    sources = min(1000, 3 * concurrency)
    ours, samples = generation(
        AnalogyAPI(model="writer", base_url=url, concurrency=concurrency), sources
    )
    report("analogy-api", 10 * sources, ours)
    stock = LocalChatCompletion(
        model="writer", base_url=f"{url}/chat/completions", num_concurrent=concurrency
    )
    report("local-chat-completions", 10 * sources, generation(stock, sources)[0])
    settings = TaskSettings(judge_model="judge", judge_base_url=url, judge_concurrency=concurrency)
    judge = make_judge(settings, None)
    texts = [s["doc"]["source"] for s in samples], [s["filtered_resps"][0] for s in samples]
    report("judging", 21 * sources, timed(lambda: judge.verdicts(*texts))[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--concurrency", type=int, nargs="+", default=[32, 256])
    parser.add_argument("--delay", type=float, nargs="+", default=[0.1])
    args = parser.parse_args()
    header("phase", "concurrency", "s a request", "requests", "time / ideal")
    for delay in args.delay:
        port = free_port()
        multiprocessing.get_context("fork").Process(
            target=serve, args=[delay, port], daemon=True
        ).start()
        for concurrency in args.concurrency:
            with tempfile.TemporaryDirectory() as os.environ["ANALOGY_CACHE_DIR"]:
                measure(f"http://127.0.0.1:{port}/v1", concurrency, delay)


if __name__ == "__main__":
    main()
