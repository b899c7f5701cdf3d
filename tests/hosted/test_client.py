"""`analogy-api`, the client and the store, over real HTTP."""

import json
import math
import subprocess
from collections import Counter
from pathlib import Path
from urllib.parse import quote

import pytest

from lm_eval_analogy import InputError, load_results
from lm_eval_analogy.hosted.keys import key_for
from tests.helpers import COMMAND, figures, metadata, results, samples
from tests.real_servers import free_port
from tests.scripted import FAULTS, default_reply, kind_of

PROBES = 5
KEY = "sk-test-0123456789abcdef"


def test_one_independent_request_for_each_sample(run_api, server):
    run_api().ok()
    sent = server.asked("generation")
    assert len({body["seed"] for body in sent}) == len(sent) == 16
    assert {frozenset(body) for body in sent} == {
        frozenset({"model", "messages", "max_tokens", "temperature", "seed"})
    }
    assert {(body["max_tokens"], body["temperature"]) for body in sent} == {(4096, 0.7)}
    assert results()["config"]["usage"] == {
        "requests": 16 + PROBES,
        "prompt_tokens": 10 * (16 + PROBES),
        "completion_tokens": 7 * (16 + PROBES),
    }
    assert figures()["tokens"] == 28


@pytest.mark.parametrize(
    ("owner", "args", "gen", "expected"),
    [
        ("vllm", "", "min_p=0.1", {"top_k": -1, "top_p": 1, "min_p": 0.1, "repetition_penalty": 1}),
        ("llamacpp", "", "top_n_sigma=1", {"top_k": 0, "top_p": 1, "min_p": 0, "top_n_sigma": 1}),
        ("library", "", "max_gen_toks=50", {"max_tokens": 50, "top_p": 1}),
        (
            "nobody",
            "server=openai",
            "top_p=0.9",
            {"max_completion_tokens": 4096, "max_tokens": None, "top_k": None},
        ),
        (
            "nobody",
            "server=openrouter",
            "top_k=20",
            {"top_k": 20, "provider": {"require_parameters": True}},
        ),
    ],
)
def test_each_server_gets_its_own_fields(run_api, server, owner, args, gen, expected):
    server.owner = owner
    run_api("--gen_kwargs", gen, args=args, limit=1).ok()
    assert {name: server.asked("generation")[0].get(name) for name in expected} == expected
    unasked = None if "openrouter" in args else owner == "library"
    assert metadata()["model_defaults"] is unasked


@pytest.mark.parametrize(
    ("owner", "gen"),
    [
        ("vllm", "top_n_sigma=1"),
        ("library", "top_k=20"),
        ("nobody", "min_p=0.1"),
        ("llamacpp", "g2_theta=0.3"),
    ],
)
def test_what_a_server_would_ignore_is_refused(run_api, server, owner, gen):
    server.owner = owner
    run_api("--gen_kwargs", gen).refused("cannot honour", gen.split("=")[0])
    assert not server.requests


def test_a_flaky_server_gives_a_healthy_ones_figures(run_api, server, monkeypatch):
    run_api(judged=True).ok()
    healthy, server.failure_rate = figures(), 0.2
    monkeypatch.setenv("ANALOGY_CACHE_DIR", "another")
    run_api(args="timeout=1", meta="k=4,judge_timeout=1", judged=True).ok()
    run_api(
        args="timeout=1",
        meta="k=4,judge_timeout=1",
        judged=True,
        task="analogy_starter_logic,analogy_starter_base",
    ).ok()
    assert figures(task="analogy_starter_base") == healthy
    assert set(server.faults) == {None, *FAULTS}


@pytest.mark.parametrize("side", ["writer", "judge"])
@pytest.mark.parametrize(
    ("answer", "phrase", "code"),
    [
        ((401, "bad key"), "api_key_env", 2),
        ((404, "no such model"), "model name", 2),
        ((429, "insufficient_quota"), "quota", 1),
    ],
)
def test_a_wrong_setup_stops_the_run_before_generation(run_api, server, side, answer, phrase, code):
    server.reply = lambda body: answer if body["model"] == side else default_reply(body)
    run_api(judged=True).refused(phrase, code=code)
    assert not server.asked("generation")
    assert [body["model"] for body in server.requests].count(side) <= 2


def test_a_wrong_url_or_name_and_a_greedy_server_stop_the_run(run_api, server):
    run_api(meta=f"judge_model=j,judge_base_url=http://127.0.0.1:{free_port()}/v1").refused(
        "Check the URL", code=1
    )
    run_api(args="base_url=localhost:8000").refused("base URL")
    server.owner = "llamacpp"
    run_api(args="model=other").refused("serves writer")
    server.reply = lambda body: "Always this."
    run_api().refused("does not sample")
    assert not server.asked("generation")


@pytest.mark.parametrize("empty", [None, "<think>Let me see"])
def test_mostly_empty_replies_withhold_the_figures(run_api, server, empty):
    server.script(generation=lambda body: empty if body["seed"] % 8 else default_reply(body))
    run_api(judged=True).refused("withheld", "max_gen_toks", code=0)
    assert all(
        math.isnan(figures()[name]) for name in ("d_total", "d_total_median", "vendi", "quality")
    )
    assert figures()["valid_rate"] < 0.5
    assert "" in samples()[0]["filtered_resps"][0]


@pytest.mark.usefixtures("real_data")
def test_a_withheld_member_withholds_its_group(run_api, server):
    from lm_eval_analogy.data.datasets import load_sources

    silent = load_sources("ma")[:4]
    server.script(
        generation=lambda b: (
            None if any(s in b["messages"][0]["content"] for s in silent) else default_reply(b)
        )
    )
    run_api(task="analogy_base").ok()
    assert math.isnan(figures(task="analogy_base")["d_total"])
    assert figures(task="analogy_munch_base")["d_total"] > 0


def test_listed_and_planned(run_api, server):
    run_api(task="analogy_starter_listed").ok()
    assert len(server.asked("generation")) == 4
    assert figures()["valid_rate"] == 1
    assert all(text.startswith("The ") for text in samples()[0]["filtered_resps"][0])

    run_api(task="analogy_starter_planned").ok()
    sample = samples()[0]
    steering = sample["doc"]["analysis"]["steering"]
    assert all(
        entry["domain"] in text for entry, text in zip(steering, sample["resps"][0], strict=True)
    )
    assert sample["tokens"] == 4 * 7 + len(steering[0]["plan"].split())

    server.script(generation=lambda body: "1. A cook waits.\n2. A dog waits.\n3. A cat waits.")
    for prompt in ("listed", "planned"):
        run_api(task=f"analogy_starter_{prompt}").ok()
        assert figures()["valid_rate"] == 0.75


def test_mapped_states_the_pattern_once_and_takes_its_domains_from_the_list(run_api, server):
    def reply(body):
        if body["messages"][0]["content"].endswith("Pattern:"):
            return "Pattern: Someone waits too long."
        return default_reply(body)

    server.script(generation=reply)
    run_api(task="analogy_starter_mapped", meta="k=10").ok()
    sent = [body["messages"][0]["content"] for body in server.asked("generation")]
    assert len(sent) == 4 * 11
    assert sum("\nPattern: Someone waits too long.\nSubject: " in text for text in sent) == 40
    assert {body["temperature"] for body in server.asked("generation")} == {0.3}
    chosen = [{note["domain"] for note in s["doc"]["analysis"]["steering"]} for s in samples()]
    assert [len(domains) for domains in chosen] == [10] * 4
    assert len(set().union(*chosen)) > 10
    assert load_results("results")["method"].tolist() == ["mapped"]


def test_no_key_is_written_or_sent_astray(run_api, server, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Secret: {KEY}")
    printed = run_api(judged=True).ok().text
    assert KEY not in str([headers.items() for headers in server.headers])
    assert not any("Authorization" in headers for headers in server.headers)

    server.headers.clear()
    server.script(generation=lambda body: f"{default_reply(body)} {KEY}")
    printed += run_api(args="api_key_env=OPENAI_API_KEY").ok().text
    assert {headers["Authorization"] for headers in server.headers} == {f"Bearer {KEY}"}
    server.reply = lambda body: (401, f"Incorrect key {KEY}")
    printed += run_api(args="api_key_env=OPENAI_API_KEY").text
    assert "refused the key" in printed
    assert KEY not in printed
    assert not [
        path for path in Path().rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()
    ]


@pytest.mark.parametrize(
    "escape",
    [
        lambda key: key.replace("/", "\\/"),
        lambda key: json.dumps(key.replace("/", "\\/").replace("+", "\\u002B"))[1:-1],
        lambda key: quote(quote(key, safe="")),
        lambda key: key.replace("/", "&#x2F;").replace("+", "&#43;").replace("=", "&equals;"),
    ],
)
def test_a_key_that_is_echoed_in_an_escaped_form_is_not_printed(
    run_api, server, monkeypatch, escape
):
    monkeypatch.setenv("MY_KEY", key := "first/middle+last=")
    server.reply = lambda body: (401, f"Incorrect key {escape(key)}")
    printed = run_api(args="api_key_env=MY_KEY").text
    assert "Incorrect key [key]" in printed
    assert "middle" not in printed


@pytest.mark.parametrize(
    "options",
    [
        {"args": f"api_key={KEY}"},
        {"args": f"token={KEY}"},
        {"args": f"api_key_env={KEY}"},
        {"args": f"base_url=http://me:{KEY}@127.0.0.1/v1"},
        {"args": f"extra_body={{'api_key':'{KEY}'}}"},
        {"meta": f"judge_model=j,judge_api_key={KEY}"},
        {"meta": f"judge_model=j,judge_base_url=http://127.0.0.1/v1?key={KEY}"},
    ],
)
def test_a_key_as_an_argument_is_refused_unquoted(run_api, options):
    outcome = run_api(**options)
    outcome.refused("valid JSON" if "{" in options.get("args", "") else "environment variable")
    assert KEY not in outcome.text


def test_default_keys_belong_to_their_own_hosts(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
    assert key_for("https://api.openai.com/v1", None) == KEY
    for url in ("http://api.openai.com/v1", "https://api.openai.com.example.org/v1"):
        assert key_for(url, None) is None
    with pytest.raises(InputError, match="OPENROUTER_API_KEY"):
        key_for("https://openrouter.ai/api/v1", None)


def test_after_kill_9_only_what_was_in_flight_is_sent_again(cli, server):
    flags = ["run", "--model", "analogy-api", "--tasks", "analogy_starter_base", "--limit", "6"]
    flags += ["--model_args", f"model=writer,base_url={server.url},concurrency=3"]
    flags += ["--metadata", f"{server.judge},judge_concurrency=3"]
    for kind in ("generation", "domains"):

        def reply(body, kind=kind):
            if len(server.asked(kind)) >= 25:
                process.kill()
            return default_reply(body)

        server.reply = reply
        with subprocess.Popen([*COMMAND, *flags], stderr=subprocess.DEVNULL) as process:
            assert process.wait(200) == -9
    server.reply = default_reply
    cli(*flags).ok()
    for kind in ("generation", "domains"):
        counts = Counter(json.dumps(body) for body in server.asked(kind))
        assert len(counts) == 60
        assert 1 <= counts.total() - 60 <= 3

    resumed = figures()
    server.requests.clear()
    cli(*flags, "--model_args", "resume=true").ok()
    assert [kind_of(body) for body in server.requests if kind_of(body) != "probe"] == ["quality"]
    assert figures() == resumed
