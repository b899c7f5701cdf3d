"""Reading a task's YAML, which may be a user's own: its defaults, its prompt and its metrics."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from lm_eval.tasks._yaml_loader import load_yaml
from lm_eval.utils import env

from lm_eval_analogy import TASKS_DIR
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.hosted.keys import refuse_secrets
from lm_eval_analogy.metrics.catalogue import METRICS
from lm_eval_analogy.presets import PROMPTS, TEMPERATURE
from lm_eval_analogy.settings import TASK_VERSION, TaskSettings, suggestion
from lm_eval_analogy.storage.hashing import digest

_DEFAULTS: dict[str, Any] = {
    "output_type": "generate_until",
    "test_split": "test",
    "num_fewshot": 0,
    "doc_to_target": "",
    "dataset_name": "starter",
    "repeats": 10,
}
_GENERATION = {"do_sample": True, "temperature": TEMPERATURE, "until": []}
_OWN_DATA = "For your own sentences, use dataset_name: custom and the setting data_file."
_REFUSED = {
    "filter_list": "Replies are cleaned by the task. For a reply that lists all K, say listed: true.",
    "process_results": "Name a function of a source and its analogies in metric_list.",
    "num_fewshot": "The tasks are zero-shot. Write examples into doc_to_text.",
    "doc_to_choice": "The tasks are generative.",
    **dict.fromkeys(("dataset_path", "custom_dataset", "process_docs"), _OWN_DATA),
}
_WORDING = ("doc_to_text", "domain_to_text", "domains", "description", "gen_prefix", "listed")


@dataclass(frozen=True)
class TaskSpec:
    config: dict[str, Any]
    """What lm-eval gets."""
    settings: TaskSettings
    prompt: str
    prompt_text: str
    """A hash of all the wording."""
    listed: bool
    domain_to_text: str | None
    """With it, `doc_to_text` asks for a list of domains, and this for an analogy in one of them."""
    domains: Sequence[str]
    """With these the list is fixed, and the reply to `doc_to_text` is that template's `plan`."""


def read_config(given: Mapping[str, Any], analogies: bool) -> TaskSpec:
    config = _DEFAULTS | {key: value for key, value in given.items() if key != "class"}
    task, metadata = config["task"], dict(config.get("metadata") or {})
    for key, remedy in _REFUSED.items():
        if config.get(key):
            raise InputError(f"The task {task} cannot take {key}. {remedy}")
    refuse_secrets({name: v for name, v in metadata.items() if name.startswith("judge")})
    values = {name: v for name, v in metadata.items() if name in TaskSettings.model_fields}
    settings = TaskSettings.parse(values, "--metadata")
    if own := _own_metrics(task, config.get("metric_list") or ()):
        settings = TaskSettings.parse(values | {"metrics": [*own, *settings.metrics]}, task)

    name = metadata.get("prompt") or task
    if settings.prompt_file and analogies:
        path = Path(settings.prompt_file)
        config["doc_to_text"] = _read_prompt(path)
        name = path.name if path.stem in PROMPTS else path.stem
    elif (ours := _built_in_wording(name)) and ours != _wording(config):
        name = task  # it includes one of ours and says something else
    _check_templates(config, analogies, settings.prompt_file or f"the task {task}")
    wording = _wording(config)
    listed, domain_to_text = bool(config.pop("listed", None)), config.pop("domain_to_text", None)
    domains = config.pop("domains", None) or []
    named = isinstance(domains, list) and all(isinstance(name, str) for name in domains)
    if domains and not (named and domain_to_text):
        raise InputError(
            f"In the task {task}, domains must be a list of names, with domain_to_text."
        )
    config |= {
        "generation_kwargs": _GENERATION | (config.get("generation_kwargs") or {}),
        "metric_list": [],
        "metadata": metadata | {"version": TASK_VERSION, "prompt": name},
    }
    return TaskSpec(config, settings, name, wording, listed, domain_to_text, domains)


def _wording(config: Mapping[str, Any]) -> str:
    texts = {key: config[key] for key in _WORDING if config.get(key)}
    return digest({k: inspect.getsource(v) if callable(v) else v for k, v in texts.items()})[:16]


@cache
def _built_in_wording(prompt: str) -> str | None:
    path = TASKS_DIR / f"_{prompt}_yaml"
    known = prompt in PROMPTS or prompt in ("memorization", "memorization_control")
    return _wording(load_yaml(path, resolve_func=False)) if known else None


def _read_prompt(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig").rstrip()
    except OSError as error:
        raise InputError(f"Cannot read prompt_file={path}: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"prompt_file={path} is not UTF-8. Save it as UTF-8.") from None


def render(template: Any, variables: Mapping[str, Any]) -> str:
    return str(template(variables) if callable(template) else _compiled(template).render(variables))


_compiled = cache(env.from_string)


def _check_templates(config: Mapping[str, Any], analogies: bool, where: str) -> None:
    if not config.get("doc_to_text"):
        raise InputError(f"{where} has no prompt. It needs one that holds {{{{ source }}}}.")
    needs = {"doc_to_text": "source", "domain_to_text": "domain"} if analogies else {}
    for key, needed in needs.items():
        if not config.get(key):
            continue
        known = {"id": "", "source": "", "k": 2} | ({"plan": ""} if needed == "domain" else {})
        try:
            texts = {render(config[key], known | {needed: text}) for text in ("One.", "Two.")}
        except jinja2.TemplateError as error:
            raise InputError(f"Cannot use {key} of {where}: {error}.") from None
        if len(texts) == 1:
            raise InputError(f"{key} of {where} never shows the {needed}. Add {{{{ {needed} }}}}.")


def _own_metrics(task: str, entries: Any) -> list[Any]:
    """Ours are always reported, so naming one changes nothing."""
    own = []
    for entry in entries:
        metric = entry.get("metric") if isinstance(entry, dict) else entry
        if isinstance(entry, dict) and entry.get("aggregation", "mean") != "mean":
            raise InputError(f"In the metric_list of {task}: the aggregation must be mean.")
        if callable(metric) or "." in str(metric):
            own.append(metric)
        elif metric not in METRICS:
            raise InputError(
                f"The metric_list of {task} cannot hold {metric}. {suggestion(str(metric), METRICS)} "
                "A metric of your own is named MODULE.FUNCTION."
            )
    return own
