"""A first run on each provider, as the model and as the judge, records what really applied."""

import json
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from lm_eval_analogy import InputError, load_results
from lm_eval_analogy.harness import backends
from lm_eval_analogy.hosted import servers
from lm_eval_analogy.recipe import is_rerouted
from lm_eval_analogy.settings import Decoding
from tests.helpers import figures, metadata, results
from tests.hosted import providers
from tests.scripted import default_reply

MISTRAL = {
    "data": [{"id": n, "owned_by": "vllm", "max_model_len": 2048} for n in ("writer", "judge")]
}


@pytest.mark.parametrize(
    ("kind", "behaviour", "own_temperature", "thinks", "model_defaults"),
    [
        ("openai", providers.openai, False, False, False),
        ("openai", providers.openai_always_thinking, True, True, False),
        ("azure", providers.openai_always_thinking, True, True, False),
        ("other", providers.openai_always_thinking, True, True, None),
        ("openrouter", providers.openrouter, True, False, None),
        ("openrouter", providers.openrouter_always_thinking, False, True, None),
        ("together", default_reply, False, False, None),
        ("deepseek", providers.deepseek, False, False, False),
        ("anthropic", providers.anthropic, False, False, None),
        ("gemini", providers.gemini, True, True, True),
    ],
)
def test_a_provider(run_api, server, kind, behaviour, own_temperature, thinks, model_defaults):
    server.reply = behaviour
    printed = run_api(args=f"server={kind}", meta=f"k=3,judge_server={kind}", judged=True, limit=2)
    sampling = metadata()["recipe"]["sampling"]
    found = [sampling[name] for name in ("own_temperature", "thinks", "model_defaults")]
    assert found == [own_temperature, thinks, model_defaults]
    assert (figures()["valid_rate"], figures()["judged_rate"]) == (1, 1)
    assert ("temperature" in sampling["decoding"]) != own_temperature
    assert all(("temperature" in body) != own_temperature for body in server.asked("generation"))
    assert ("own temperature" in metadata()["signature"]["judge"]) == own_temperature
    assert ("ran at its own" in printed.ok().text) == own_temperature
    assert load_results("results")["method"].tolist() == ["base"]


@pytest.mark.parametrize(
    ("owner", "listing", "behaviour", "kind", "model_defaults"),
    [
        ("vllm", None, providers.template_switch, "vllm", False),
        ("vllm", MISTRAL, providers.vllm_mistral, "vllm", False),
        ("sglang", None, providers.template_switch, "sglang", False),
        ("library", None, providers.ollama, "ollama", True),
        ("nobody", None, providers.transformers_serve, "transformers", False),
        ("nobody", [{"id": "writer"}], providers.template_switch, "other", None),
    ],
)
def test_a_server_is_recognised_and_its_thinking_is_off(
    run_api, server, owner, listing, behaviour, kind, model_defaults
):
    server.owner, server.listing, server.reply = owner, listing, behaviour
    run_api(meta="k=3", judged=True, limit=2).ok()
    assert (results()["config"]["server"], metadata()["model_defaults"]) == (kind, model_defaults)
    assert metadata()["recipe"]["sampling"]["thinks"] is False
    assert (figures()["valid_rate"], figures()["judged_rate"]) == (1, 1)
    if kind in ("vllm", "sglang"):
        sent = server.asked("generation")[0]
        assert (sent["top_k"], sent["presence_penalty"], sent["frequency_penalty"]) == (-1, 0, 0)


@pytest.mark.parametrize(
    ("url", "kind"),
    [
        ("https://my-lab.openai.azure.com/openai/v1", "azure"),
        ("https://generativelanguage.googleapis.com/v1beta/openai", "gemini"),
        ("https://api.together.xyz/v1", "together"),
        ("https://api.anthropic.com.example.org/v1", None),
    ],
)
def test_a_provider_is_known_by_its_host(url, kind):
    assert servers.by_host(url) is servers.SERVERS.get(kind)


@pytest.mark.parametrize(
    ("kind", "behaviour", "gen", "phrase"),
    [
        ("openai", providers.openai_always_thinking, "temperature=0.7", "only its own"),
        ("openrouter", providers.openrouter, "temperature=1", "only its own"),
        ("anthropic", providers.anthropic, "temperature=1.5", "at most 1"),
        ("gemini", providers.gemini, "temperature=0.5", "only its own"),
        ("gemini", providers.gemini, "top_p=0.5", "ignores"),
    ],
)
def test_a_setting_that_was_asked_for_and_cannot_apply_is_an_error(
    run_api, server, kind, behaviour, gen, phrase
):
    server.reply = behaviour
    run_api("--gen_kwargs", gen, args=f"server={kind}").refused("cannot honour", phrase)
    assert not server.asked("generation")


def test_thinking_that_the_user_switches_on_stays_on_and_is_recorded(cli, server):
    server.reply = providers.deepseek
    side = {
        "base_url": server.url,
        "server": "deepseek",
        "extra_body": {"thinking": {"type": "enabled"}},
    }
    judge = {f"judge_{name}": value for name, value in (side | {"model": "judge"}).items()}
    cli(
        *("run", "--model", "analogy-api", "--tasks", "analogy_starter_base", "--limit", 1),
        *("--model_args", json.dumps(side | {"model": "writer"}), "--metadata", json.dumps(judge)),
    ).ok()
    assert metadata()["own_temperature"]
    assert "enabled" in metadata()["signature"]["judge"]


def test_one_long_thought_is_an_empty_reply(run_api, server):
    def reply(body):
        too_long = len(server.asked("generation")) == 1
        return providers.openai_always_thinking(
            body | {"max_completion_tokens": 1} if too_long else body
        )

    server.reply = reply
    run_api(args="server=openai,concurrency=1").ok()
    assert (figures()["valid_rate"], figures()["truncated_rate"]) == (15 / 16, 1 / 16)


def test_the_report_names_what_was_served_and_at_what_temperature(run_api, cli, server):
    server.reply = providers.gemini
    run_api(args="server=gemini,model=gemini-2.5-pro").ok()
    name = "gemini-3.6-flash (for gemini-2.5-pro)"
    assert results()["model_name"] == name
    assert figures()["tokens"] == 4 * (7 + providers.THOUGHT)
    cli("report", "results", "--output_path", "report").ok()
    header, row = Path("report/tables/leaderboard.csv").read_text().splitlines()
    assert name in row
    assert "own_temperature" in header


@pytest.mark.parametrize(("side", "kind"), [("writer", "generation"), ("judge", "quality")])
def test_a_model_that_is_swapped_half_way_stops_the_run_and_poisons_nothing(
    run_api, server, side, kind
):
    def honest(body):
        return "2" if body in server.asked("quality") else default_reply(body)

    def swapped(body):
        late = body["model"] == side and len(server.asked(kind)) > 8
        return providers.payload(body, "5", "stand-in") if late else honest(body)

    server.reply = swapped
    run_api(judged=True, args="concurrency=2", meta="k=4,judge_concurrency=2").refused(
        f"served {side}, and now serves stand-in", code=1
    )
    server.reply = honest
    run_api(judged=True).ok()
    assert figures()["quality"] == 2
    assert "5" not in load_results("results", per_source=True)["analogies"].sum()


@pytest.mark.parametrize(
    ("asked", "served", "rerouted"),
    [
        ("openai/gpt-5.2", "openai/gpt-5.2-20251211", False),
        ("mistral-large-latest", "mistral-large-2411", False),
        ("smol", "smol:latest", False),
        ("org/Smol", "org/Smol@main", False),
        ("gpt-4-0613", "gpt-4-0613", False),
        ("gpt-4-0613", "gpt-4-1106", True),
        ("gpt-4", "gpt-4o-mini", True),
    ],
)
def test_a_date_or_tag_is_the_same_model_and_another_name_is_not(asked, served, rerouted):
    assert is_rerouted(asked, served) is rerouted


def test_lm_evals_other_backends_get_no_null_seed_and_cannot_think_unseen():
    def adapt(*names, template=""):
        bases = tuple(type(name, (), {}) for name in names)
        lm = type("Backend", bases, {"tokenizer": SimpleNamespace(chat_template=template)})()
        return backends.adapt(lm, Decoding(temperature=0.7), 100, False, False, ExitStack())[1]

    assert adapt("TemplateAPI")["seed"] is None
    for name in ("AnthropicChat", "SGLANGGENERATEAPI"):
        assert "seed" not in adapt(name, "TemplateAPI")
    for name in ("SGLangLM", "TRTLLM"):
        assert adapt(name)["temperature"] == 0.7
        with pytest.raises(InputError, match="thinking on"):
            adapt(name, template="{% if enable_thinking %}")
