"""Reading verdicts strictly. What cannot be read is unscored: never clamped, never defaulted."""

import json
import re
from collections import Counter
from typing import Any

from lm_eval_analogy.filters.reasoning import after_thinking

_FENCE = re.compile(r"```(?:\w*\n|json)?(.*?)```", re.DOTALL)
_SCORE = re.compile(
    r"(?:(?:score|rating|answer)\s*[:=]\s*)?([1-5])(?:\s*(?:/|out of)\s*5)?\.?", re.I
)


def parse_score(reply: str | None) -> int | None:
    text = after_thinking(reply)
    if fence := _FENCE.fullmatch(text):
        text = fence[1]
    match = _SCORE.fullmatch(text.replace("*", "").strip())
    return int(match[1]) if match else None


def _json_object(reply: str | None) -> dict[str, Any] | None:
    """The object that is the whole reply, or that stands in its only code fence."""
    text = after_thinking(reply)
    fences = _FENCE.findall(text)
    try:
        value = json.loads(fences[0] if len(fences) == 1 else text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def parse_domains(reply: str | None) -> tuple[str, str] | None:
    """The source and the target domain, in lower case."""
    value = _json_object(reply) or {}
    source, target = (
        " ".join(label.lower().split()).encode(errors="replace").decode()
        if isinstance(label, str)
        else ""
        for label in (value.get("source_domain"), value.get("target_domain"))
    )
    return (source, target) if source and target else None


def parse_clusters(reply: str | None, count: int) -> list[list[int]] | str:
    """A partition of `range(count)`, from sentence numbers that start at 1. Or else the fault."""
    value = _json_object(reply)
    if not value or not all(isinstance(group, list) for group in value.values()):
        return "it is not a JSON object whose values are arrays of sentence numbers"
    groups = [[str(number) for number in group] for group in value.values() if group]
    seen = Counter(number for group in groups for number in group)
    wanted = [str(number) for number in range(1, count + 1)]
    faults = {
        "it leaves out": [number for number in wanted if number not in seen],
        "it repeats": [number for number in wanted if seen[number] > 1],
        "it invents": [ascii(number)[1:-1] for number in sorted(seen.keys() - set(wanted))],
    }
    if any(faults.values()):
        return "; ".join(f"{fault} {', '.join(found)}" for fault, found in faults.items() if found)
    return sorted(sorted(int(number) - 1 for number in group) for group in groups)
