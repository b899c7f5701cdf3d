"""lm-eval's own flags and tables, for our command line."""

import argparse
import logging
from collections.abc import Mapping
from typing import Any

from lm_eval._cli.ls import List
from lm_eval._cli.run import Run
from lm_eval._cli.utils import MergeDictAction
from lm_eval.utils import make_table, setup_logging

lazy from lm_eval_analogy.harness.catalogue import task_manager


class Pairs(MergeDictAction):
    """Reads `key=value` pairs or JSON, as lm-eval does."""

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        # It would log the values of a setting that is given twice, before we could look for keys.
        log = logging.getLogger(MergeDictAction.__module__)
        before, log.disabled = log.disabled, True
        try:
            super().__call__(*args, **kwargs)
        finally:
            log.disabled = before


def add_commands(commands: Any, program: str) -> dict[str, argparse.ArgumentParser]:
    """lm-eval's `run` and `ls`, with their flags."""
    Run.create(commands)
    List.create(commands)
    for parser in commands.choices.values():
        parser.usage = parser.usage and parser.usage.replace("lm-eval", program)
        parser.epilog = None
        for action in parser._actions:
            if type(action) is MergeDictAction:
                action.__class__ = Pairs
    return dict(commands.choices)


def start_logging() -> None:
    setup_logging()


def tables(results: Mapping[str, Any]) -> str:
    return "\n".join(make_table(results, part) for part in ("results", "groups") if part in results)


def task_list(what: str | None, include_path: str | None) -> str:
    kinds = {
        f"list_{kind}": what in (None, "tasks", kind) for kind in ("groups", "subtasks", "tags")
    }
    return str(task_manager({}, include_path, stock_tasks=bool(what)).list_all_tasks(**kinds))
