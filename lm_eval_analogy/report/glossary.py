"""The explanations on the page, read from the manual's glossary."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

_TEXT = (Path(__file__).parents[1] / "glossary.md").read_text(encoding="utf-8").replace("`", "")


@cache
def meanings() -> dict[str, str]:
    return dict(re.findall(r"^\| (?!term )(\w+) \| (.*) \|$", _TEXT, re.MULTILINE))


def task() -> str:
    return " ".join(_TEXT.partition("## The task")[2].partition("##")[0].split())


def meaning(term: object) -> str:
    return meanings().get(re.sub(r"^loop_[\d.]+$", "loop", str(term)), "")


def explained(terms: Iterable[object]) -> dict[str, str]:
    """Those of the terms that the glossary has."""
    names = (re.sub(r"^loop_[\d.]+$", "loop", str(term)) for term in terms)
    return {name: meaning(name) for name in names if meaning(name)}
