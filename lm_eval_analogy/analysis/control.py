"""The fragile region's control: what looping each depth does to text that is no analogy."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from lm_eval_analogy.storage.folders import write_whole

FILE_NAME = "loop_control.json"
_TEXTS = (  # model-written
    "The library opens at nine on weekdays and at ten on Saturdays. Books may be borrowed for three "
    "weeks, and a loan can be renewed twice unless another reader has reserved the title.",
    "Rain will reach the west coast during the morning and move slowly inland. The afternoon should "
    "be dry in the east, with a light wind and temperatures near twelve degrees.",
    "To replace the filter, switch the pump off and close both valves. Unscrew the lid, lift the old "
    "cartridge out, rinse the housing and press the new cartridge into place.",
    "The committee met on Tuesday and approved the budget for next year. Two members voted against "
    "it, because the plan delays the repair of the northern bridge until the autumn.",
)


def write_control(
    divergence: Callable[[Sequence[str], float], float],
    name: str,
    depths: Sequence[float],
    path: Path,
) -> None:
    values = {f"{depth:g}": divergence(_TEXTS, depth) for depth in depths}
    write_whole(path, json.dumps({"format": 1, "model": name, "kl": values}, indent=1) + "\n")


def read_controls(files: Sequence[Path]) -> pd.DataFrame:
    """Models x depths, in nats. A later file adds to an earlier one."""
    rows: dict[str, dict[float, float]] = {}
    for file in sorted(files, key=lambda file: file.stat().st_mtime):
        control = json.loads(file.read_bytes())
        rows.setdefault(control["model"], {}).update(
            {float(d): kl for d, kl in control["kl"].items()}
        )
    return pd.DataFrame.from_dict(rows, orient="index").sort_index(axis=1)
