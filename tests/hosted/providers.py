"""How each provider differs from the scripted server, going by its documentation or source.

Each function takes a request's body and gives what `ScriptedServer.reply` does.
"""

import json

from tests.scripted import default_reply, kind_of

THOUGHT = 200
"""The tokens that a model thinks for."""


def payload(body, text, model=None, ending="stop", usage=None, **message):
    choice = {"message": {"content": text, **message}, "finish_reason": ending}
    counts = {"prompt_tokens": 10, "completion_tokens": 7} | (usage or {})
    return {"model": model or body["model"], "choices": [choice], "usage": counts}


def thinking(body, limit, **more):
    if limit < THOUGHT:
        return payload(body, None, ending="length", reasoning_content="Hmm.", **more)
    return payload(body, default_reply(body), reasoning_content="Hmm.", **more)


def unknown_field(body, *known):
    usual = {"model", "messages", "temperature", "top_p", "stop", "response_format"}
    return next(iter(body.keys() - usual - set(known)), None)


def openai(body, can_stop_thinking=True):
    if "max_tokens" in body:
        return 400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    if name := unknown_field(body, "max_completion_tokens", "reasoning_effort", "seed"):
        return 400, f"Unknown parameter: '{name}'."
    if body.get("reasoning_effort") == "none":
        return default_reply(body) if can_stop_thinking else (400, "Unsupported value: 'none'.")
    if body.get("temperature", 1) != 1:
        return 400, "Unsupported value. Only the default (1) value is supported."
    if body["max_completion_tokens"] < THOUGHT:
        return (
            400,
            "Could not finish the message because max_tokens or model output limit was reached.",
        )
    usage = {"completion_tokens": THOUGHT, "completion_tokens_details": {"reasoning_tokens": 193}}
    return payload(body, default_reply(body), f"{body['model']}-2025-08-07", usage=usage)


def openai_always_thinking(body):
    return openai(body, can_stop_thinking=False)


def openrouter(body):
    assert body["provider"] == {"require_parameters": True}
    if "temperature" in body:
        return 404, "No endpoints found that can handle the requested parameters."
    if body.get("reasoning") == {"effort": "none"}:
        return payload(body, default_reply(body), usage={"cost": 0.01})
    return thinking(body, body["max_tokens"])


def openrouter_always_thinking(body):
    if "reasoning" in body:
        return 400, "Reasoning is mandatory for this endpoint and cannot be disabled."
    return thinking(body, body["max_tokens"])


def deepseek(body):
    if "response_format" in body:
        return 400, "This response_format type is unavailable now"
    if body.get("thinking") == {"type": "disabled"}:
        return default_reply(body)
    return thinking(body, body["max_tokens"])


def anthropic(body):
    if "temperature" in body and "top_p" in body:
        return 400, "`temperature` and `top_p` cannot both be specified for this model."
    return default_reply(body)


def gemini(body):
    """Every request goes to a newer model, whose thinking is counted in the total alone."""
    if name := unknown_field(body, "max_tokens", "reasoning_effort"):
        return 400, f'Invalid JSON payload received. Unknown name "{name}"'
    if body.get("reasoning_effort") == "none":
        return 400, "Thinking cannot be turned off for this model."
    if kind_of(body) == "clusters" and "response_format" in body:
        return 400, 'Unknown name "additionalProperties"'
    text = default_reply(body) if body["max_tokens"] > THOUGHT else None
    ending = "stop" if text else "length"
    return payload(body, text, "gemini-3.6-flash", ending, {"total_tokens": 17 + THOUGHT})


def vllm_mistral(body):
    if "chat_template_kwargs" in body:
        return 400, "chat_template is not supported for Mistral tokenizers."
    if body["max_tokens"] > 2000:
        return 400, "This model's maximum context length is 2048 tokens."
    return default_reply(body)


def template_switch(body):
    if body.get("chat_template_kwargs") == {"enable_thinking": False}:
        return default_reply(body)
    return thinking(body, body["max_tokens"])


def ollama(body):
    return default_reply(body) if body.get("reasoning_effort") == "none" else thinking(body, 0)


def transformers_serve(body):
    samples = json.loads(body.get("generation_config", "{}")).get("do_sample")
    return default_reply(body if samples else body | {"seed": 0})
