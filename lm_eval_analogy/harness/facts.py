"""What lm-eval says about the machine, found once and with nothing printed."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from shutil import which
from typing import Any
from unittest.mock import patch

from lm_eval import evaluator
from lm_eval.loggers.utils import add_env_info


@cache
def _environment() -> dict[str, Any]:
    """It runs pip, which takes seconds."""
    facts: dict[str, Any] = {}
    add_env_info(facts)
    return facts


def _commit() -> str | None:
    if not which("git"):
        return None
    described = subprocess.run(["git", "describe", "--always"], capture_output=True, text=True)
    return described.stdout.strip() or None


@contextmanager
def quick_facts() -> Iterator[None]:
    def add(results: dict[str, Any]) -> None:
        results.update(_environment())

    with patch.multiple(evaluator, add_env_info=add, get_git_commit_hash=_commit):
        yield
