"""Nothing that was paid for is lost, and no more is paid than was promised."""

import re
import signal
import subprocess
import threading
import time

import pytest

from lm_eval_analogy.data.datasets import load_sources
from lm_eval_analogy.hosted import background, transport
from lm_eval_analogy.hosted.money import Price
from lm_eval_analogy.hosted.servers import SERVERS
from lm_eval_analogy.settings import Endpoint
from tests.helpers import COMMAND, figures, results
from tests.hosted import providers
from tests.scripted import default_reply, kind_of

BODY = {"model": "writer", "messages": [{"role": "user", "content": "a"}]}
PRICED = {"args": "price=1000/1000", "meta": "k=4,judge_price=100/100", "judged": True}


def about(source, body):
    return source in body["messages"][0]["content"]


def fails_after(server, count):
    def reply(body):
        return (
            (402, "no credit") if len(server.asked("generation")) > count else default_reply(body)
        )

    return reply


def test_the_same_command_carries_on_and_a_finished_run_is_made_anew(run_api, server):
    def sent(reply, code):
        server.requests.clear()
        server.script(generation=reply)
        run_api(args="concurrency=1").refused(code=code)
        return len(server.asked("generation"))

    assert sent(default_reply, 0) == 16
    assert sent(fails_after(server, 13), 1) == 14
    assert sent(default_reply, 0) == 3
    assert sent(default_reply, 0) == 16


@pytest.mark.parametrize("failure", [(402, "no credit"), None])
def test_a_run_whose_judge_fails_or_says_nothing_is_unfinished(run_api, server, failure):
    server.script(domains=lambda body: failure)
    run_api(judged=True).refused("quota" if failure else "withheld", code=int(bool(failure)))
    server.requests.clear()
    server.script()
    run_api(judged=True).ok()
    assert (len(server.asked("generation")), len(server.asked("domains"))) == (0, 16)
    assert figures()["judged_rate"] == 1


@pytest.mark.parametrize(
    "block",
    [
        lambda body: (400, "Invalid prompt: your prompt was flagged"),
        lambda body: (400, "data_inspection_failed"),
        lambda body: (403, "Das geht nicht."),
        lambda body: providers.payload(body, None, ending="content_filter: PROHIBITED_CONTENT"),
        lambda body: {"choices": [], "usage": {}},
    ],
)
def test_a_blocked_prompt_is_an_empty_reply_with_its_source_named(run_api, server, block):
    source = load_sources("starter")[1]
    server.script(generation=lambda body: (block if about(source, body) else default_reply)(body))
    assert run_api().ok().text.count(f"blocked {source!r}") == 1
    assert (figures()["valid_rate"], figures()["refusal_rate"]) == (0.75, 0.25)


def test_many_blocked_prompts_or_a_blocked_account_stop_the_run_and_are_asked_again(
    run_api, server
):
    server.script(generation=lambda body: (400, "No."))
    run_api().refused("3 sources were refused", code=1)
    server.requests.clear()
    server.reply = lambda body: (400, "Cap.") if len(server.requests) > 19 else default_reply(body)
    run_api(args="concurrency=1").refused("Cap.")
    server.script(generation=lambda body: (400, "The maximum context length is 8."))
    run_api().refused("context length")
    server.script()
    run_api().ok()
    assert figures()["valid_rate"] == 1


def test_a_judge_whose_probe_cannot_be_read_is_asked_nothing_more(run_api, server):
    server.script(quality=lambda body: "What a lovely analogy.")
    run_api(judged=True).refused("no score", "lovely")
    assert [kind_of(body) for body in server.requests] == ["quality"]


def test_a_rate_limit_is_waited_out_with_less_concurrency(run_api, server):
    places = threading.Semaphore(2)

    def reply(body):
        if not places.acquire(blocking=False):
            return 429, "Slow down."
        time.sleep(0.02)
        places.release()
        return default_reply(body)

    server.script(generation=reply)
    assert run_api(meta="k=10", limit=8).ok().text.count("rate limit") == 1
    assert figures()["valid_rate"] == 1
    assert len(server.asked("generation")) < 80 + 60


def test_a_rate_limit_that_lasts_is_called_one(run_api, server, monkeypatch):
    assert transport.RATE_LIMIT_SECONDS >= 300
    monkeypatch.setattr(transport, "RATE_LIMIT_SECONDS", 1)
    server.script(generation=lambda body: (429, "Slow down."))
    outcome = run_api()
    outcome.refused("rate limit", "same command", code=1)
    assert "URL" not in outcome.text


def ask(server, timeout, patience):
    link = transport.Transport(Endpoint(model="writer", base_url=server.url, timeout=timeout))
    return background.wait(link.persist(lambda: link.send("/chat/completions", BODY), patience))


def test_retry_after_is_honoured(server, monkeypatch):
    monkeypatch.setattr(transport, "_backoff", lambda *args: pytest.fail("It chose its own wait."))
    server.failure_rate, server.rng.choice = 0.9, lambda faults: "429"
    assert ask(server, 5, transport.Patience(30, 8))["choices"]
    assert "429" in server.faults


def test_time_outs_longer_than_the_patience_are_still_retried(server):
    server.script(generation=lambda body: time.sleep(len(server.requests) < 3) or "At last.")
    answer = ask(server, 0.6, transport.Patience(0.5, 8))
    assert answer["choices"][0]["message"]["content"] == "At last."


def test_the_timeout_is_a_deadline_for_a_reply_that_trickles(server):
    server.trickle = 0.05
    with pytest.raises(RuntimeError, match=r"within timeout=0\.3"):
        ask(server, 0.3, transport.Patience(0, 1))


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_stops_the_run_while_replies_are_outstanding(server, number, code):
    asked, released = threading.Event(), threading.Event()
    server.script(generation=lambda body: asked.set() or (released.wait(300) and None))
    flags = ["run", "--model", "analogy-api", "--tasks", "analogy_starter_base", "--predict_only"]
    with subprocess.Popen(
        [*COMMAND, *flags, "--model_args", f"model=writer,base_url={server.url}"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert asked.wait(200)
        process.send_signal(number)
        printed = process.communicate(timeout=60)[1]
    released.set()
    assert process.returncode == code
    assert printed.splitlines()[-1].endswith("Run the same command to go on from here.")


def test_prices_are_the_providers_or_the_users():
    def price(server, model, **more):
        return Price.of(Endpoint(model=model, **more), SERVERS[server], None)

    assert price("openrouter", "openai/gpt-5.2") == pytest.approx((1.75, 14))
    assert price("openai", "gpt-5.2", price="$1/$2") == (1, 2)
    assert price("vllm", "gpt-5.2") == (0, 0)
    assert price("other", "gpt-5.2", base_url="http://127.0.0.1/v1") is None


def test_the_results_hold_what_the_model_and_the_judge_cost(run_api, server):
    printed = run_api(**PRICED).ok().text
    cost = results()["cost"]
    assert cost["model"]["dollars"] == pytest.approx(21 * 17 / 1000)
    assert cost["judge"]["requests"] == len(server.asked("quality", "domains", "clusters"))
    assert cost["dollars"] == pytest.approx(cost["model"]["dollars"] + cost["judge"]["dollars"])
    assert "The model cost $0.36" in printed
    server.reply = lambda body: providers.payload(body, default_reply(body), usage={"cost": 0.01})
    run_api(args="server=openrouter").ok()
    assert results()["cost"]["dollars"] == pytest.approx(0.21)


def test_max_cost_stops_before_it_is_passed_and_the_same_command_goes_on(run_api, server):
    run_api(meta="k=4,max_cost=1").refused("price=READ/WRITTEN")
    assert not server.requests
    server.reply = lambda body: providers.payload(
        body, default_reply(body), usage={"completion_tokens": body["max_tokens"]}
    )
    flags, options = ("--gen_kwargs", "max_gen_toks=100"), {"args": "price=0/1000"}
    run_api(*flags, meta="k=4,max_cost=1.2", **options).refused("max_cost=1.2", code=1)
    assert 1.1 < sum(body["max_tokens"] for body in server.requests) / 1000 <= 1.2
    run_api(*flags, meta="k=4,max_cost=1.2", **options).ok()
    assert len(server.asked("generation")) == 16


@pytest.mark.parametrize("prompt", ["base", "listed", "planned", "mapped"])
def test_a_dry_run_counts_the_requests_that_are_then_sent(run_api, server, prompt):
    options = PRICED | {"task": f"analogy_starter_{prompt}"}

    def check():
        server.requests.clear()
        text = run_api("--dry_run", **options).ok().text
        assert not server.requests
        server.script()
        run_api(**options).ok()
        cost = results()["cost"]
        counts = [int(count) for count in re.findall(r"(\d+) requests", text)]
        assert counts == [cost[role]["requests"] for role in ("model", "judge")]
        likely, most = map(
            float, re.findall(r"\$([\d.]+\d)", text.partition("In all")[2].replace(",", ""))
        )
        assert max(likely, cost["dollars"]) < most
        return likely / cost["dollars"]

    check()
    options["args"] += ",resume=true"
    check()
    options |= {"limit": 12}
    assert 0.5 < check() < 2
