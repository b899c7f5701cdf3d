"""The named methods: a prompt and its decoding settings."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import yaml

from lm_eval_analogy import TASKS_DIR
from lm_eval_analogy.settings import STEERING, TRUNCATION, Decoding, Location, Settings, Text

_PAPER_PROMPTS = ("base", "logic", "diverse")
_RECALL = {"memorization", "memorization_control"}
_NO_PROMPTS = {"analogy", "group", *_RECALL}
_FOUND = {path.name[1:].removesuffix("_yaml") for path in TASKS_DIR.glob("_*_yaml")} - _NO_PROMPTS
PROMPTS = tuple(dict.fromkeys([*_PAPER_PROMPTS, *sorted(_FOUND)]))
TEMPERATURE = 0.7


@cache
def usual_decoding(prompt: str) -> dict[str, Any]:
    """The settings of a task with this prompt, if nobody asks for others."""
    path = TASKS_DIR / f"_{prompt}_yaml"
    config = yaml.safe_load(path.read_bytes()) if prompt in _FOUND else {}
    usual = {"temperature": 0.0 if prompt in _RECALL else TEMPERATURE}
    return usual | dict(config.get("generation_kwargs", {}))


class Preset(Settings):
    name: Text
    prompt: Location = "base"
    """One of ours, a Jinja file or a task's YAML file."""
    gen_kwargs: dict[str, Any] = {}  # noqa: RUF012

    def decoding(self) -> Decoding:
        return Decoding.parse(
            usual_decoding(self.prompt) | self.gen_kwargs,
            f"the preset {self.name}",
        )


_HOT = {"top_k": 20, "top_p": 0.9, "min_p": 0.1, "top_n_sigma": 1.0}
PRESETS = {
    preset.name: preset
    for preset in (
        *(Preset(name=prompt, prompt=prompt) for prompt in PROMPTS),
        *(Preset(name=rule, gen_kwargs={"temperature": 1.5, rule: v}) for rule, v in _HOT.items()),
        Preset(name="g2", gen_kwargs={"g2_theta": 0.3}),
        Preset(name="entropy_gate", gen_kwargs={"entropy_gate": 0.9}),
    )
}


def loop_preset(depth: float) -> Preset:
    return Preset(name=f"loop_{depth:g}", gen_kwargs={"loop_depth": depth})


def _effect(decoding: Decoding) -> dict[str, Any]:
    effect = decoding.given(("temperature", *TRUNCATION, *STEERING))
    return effect | ({"until": decoding.until} if decoding.until else {})


def method_name(prompt: str, recorded: Mapping[str, Any]) -> str:
    """The preset that a run's recorded settings amount to, or else those settings."""
    decoding = Decoding.parse(recorded, "the results")
    effect = _effect(decoding)
    if penalty := usual_decoding(prompt).get("source_penalty"):
        effect.setdefault("source_penalty", penalty)  # which a hosted model goes without
    looped = [loop_preset(decoding.loop_depth)] if decoding.loop_depth else []
    for preset in (*PRESETS.values(), *looped, Preset(name=prompt, prompt=prompt)):
        if preset.prompt == prompt and _effect(preset.decoding()) == effect:
            return preset.name
    return " ".join([prompt, *(f"{name}={value}" for name, value in _effect(decoding).items())])
