"""Reading verdicts. One without a single plain meaning is unscored: never clamped or defaulted."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import json_repair

from lm_eval_analogy.filters.reasoning import after_thinking

SCHEMAS: dict[str, dict[str, Any]] = {
    "quality": {
        "type": "object",
        "properties": {"score": {"type": "integer", "enum": [1, 2, 3, 4, 5]}},
        "required": ["score"],
        "additionalProperties": False,
    },
    "domains": {
        "type": "object",
        "properties": {"source_domain": {"type": "string"}, "target_domain": {"type": "string"}},
        "required": ["source_domain", "target_domain"],
        "additionalProperties": False,
    },
    "clusters": {
        "type": "object",
        "additionalProperties": {"type": "array", "items": {"type": "integer"}},
    },
}
"""For servers that can be held to a form."""

_LONGEST = 20_000
_SCALE = re.compile(r"\(?\b1(?: \(\w+\))? ?(?:to|-|–) ?5\b(?: \(\w+\))?\)?|\(out of 5\)|5-point")
_NUMBER = (
    r"(?P<n>-?\d++(?:[.,]\d++)?+)(?P<range> ?(?:-|–|to|or|and|,) ?\d+(?! ?[a-z]))?+"
    r"(?: ?(?:/|out of) ?(?P<top>\d++))?+"
)
_LABEL = r"(?:score|rating|answer|verdict|grade|quality)"
_STATED = [
    re.compile(pattern, re.IGNORECASE | re.MULTILINE)
    for pattern in (
        rf"\A[\[(\"']*{_NUMBER}(?=[.,:;!)\]\"']| *(?:$|[-–—(]|because|since|as |stars?\b)| (?-i:[A-Z]))",
        rf"{_LABEL}[\"']? *[:=>]\s*[\[\"']*{_NUMBER}",
        rf"^[\[(]*{_NUMBER}[\])]*\.? *$",
        rf"\[\[{_NUMBER}\]\]",
    )
]
_IN_PROSE = re.compile(
    rf"(?:\b(?:{_LABEL}s?(?: is| of| would be)?|(?:rated?|give|score)(?: (?:it|this|that|the))?"
    rf"(?: analogy| candidate| one)?(?: as| at)?|deserves|gets|earns)(?: an?)? |(?=\d+ ?(?:/|out of)))"
    rf"{_NUMBER}(?! ?(?:reasons|points? of|objects))",
    re.IGNORECASE,
)
_DENIED = re.compile(r"(?i)(?:\bnot|n['’]t|\bnever|\bthan|\bif|\bcannot)\b[^.,;\n]*$")
_NUMBERED_POINTS = re.compile(r"\A1[.)] +\S.*^2[.)] ", re.DOTALL | re.MULTILINE)
_JSON_PART = re.compile(r'"(?:[^"\\]|\\.)*+"|[{}]', re.DOTALL)


def _plain(reply: str | None) -> str:
    return re.sub(r"```\w*\n|```(?:json)?|[*`#]", "", after_thinking(reply)[:_LONGEST]).strip()


def _meanings(matches: Iterable[re.Match[str]]) -> set[int | None]:
    return {
        int(m["n"][0])
        if re.fullmatch(r"[1-5](?:\.0+)?", m["n"]) and not m["range"] and m["top"] in (None, "5")
        else None
        for m in matches
    }


def parse_score(reply: str | None) -> int | None:
    """A score that leads, is labelled or has a line to itself. Failing that, one that a sentence
    gives. A reason may stand before or after it."""
    text = _SCALE.sub("", _plain(reply)).strip()
    listed = _NUMBERED_POINTS.match(text) or (
        getattr(reply, "truncated", None) and text[:3] == "1. "
    )
    found = _meanings(m for form in _STATED[bool(listed) :] for m in form.finditer(text))
    found = found or _meanings(
        m for m in _IN_PROSE.finditer(text) if not _DENIED.search(text[: m.start()][-80:])
    )
    return found.pop() if len(found) == 1 else None


def _json_object(reply: str | None) -> dict[str, Any] | None:
    """The one complete object in the reply, whatever its quotes, commas and surroundings."""
    text, objects, depth, start = after_thinking(reply)[:_LONGEST], [], 0, 0
    for part in _JSON_PART.finditer(text, max(0, text.find("{"))):
        if part[0] == "{":
            start, depth = start if depth else part.start(), depth + 1
        elif part[0] == "}" and depth:
            depth -= 1
            if not depth:
                objects.append(text[start : part.end()])
    try:
        values = [_loads(found) for found in objects]
    except ValueError, RecursionError:
        return None
    whole = [value for value in values if isinstance(value, dict) and value]
    return whole[0] if whole and all(value == whole[0] for value in whole) else None


def _loads(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return json_repair.loads(text)


def parse_domains(reply: str | None) -> tuple[str, str] | None:
    """The source and the target domain, in lower case."""
    lines = re.findall(
        r"(?im)^\W*((?:source|target)[ _]domain) *: *([^\n\"{}]+?)\.?$", _plain(reply)
    )
    given = list((_json_object(reply) or {}).items()) or lines
    labels: dict[str, set[str]] = {"source": set(), "target": set()}
    for name, label in given:
        side = re.sub(r"[\W_]|domain", "", name.lower())
        if side in labels and isinstance(label, str) and label.strip():
            labels[side].add(" ".join(label.lower().split()).encode(errors="replace").decode())
    source, target = labels.values()
    return (source.pop(), target.pop()) if len(source) == len(target) == 1 else None


def parse_clusters(reply: str | None, count: int) -> list[list[int]] | str:
    """A partition of `range(count)`, from sentence numbers that start at 1. Or else the fault."""
    value = _json_object(reply) or {}
    if len(value) == 1 and isinstance(inner := next(iter(value.values())), dict):
        value = inner  # as in {"categories": {...}}
    members = [[group] if type(group) is int else group for group in value.values()]
    if not members or not all(isinstance(group, list) for group in members):
        return "it is not a JSON object whose values are arrays of sentence numbers"
    groups = [[str(number) for number in group] for group in members if group]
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
