"""How diverse, and how good, are a language model's analogies?

Importing the package registers `analogy-hf` and `analogy-api` with lm-eval. It loads no model and
does not import torch.
"""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lm_eval_analogy.errors import InputError, RunError

if TYPE_CHECKING:
    from lm_eval_analogy.analysis.study import Study
    from lm_eval_analogy.api import load_results, run, score
    from lm_eval_analogy.decoding.decoder import Decoder, Turn
    from lm_eval_analogy.harness.hf import AnalogyHF
    from lm_eval_analogy.harness.task import AnalogyTask
    from lm_eval_analogy.scorer import Scorer, SetScores

__all__ = [
    "TASKS_DIR",
    "AnalogyHF",
    "AnalogyTask",
    "Decoder",
    "InputError",
    "RunError",
    "Scorer",
    "SetScores",
    "Study",
    "Turn",
    "load_results",
    "run",
    "score",
]
_HOMES = {
    "analysis.study": ("Study",),
    "api": ("load_results", "run", "score"),
    "decoding.decoder": ("Decoder", "Turn"),
    "harness.hf": ("AnalogyHF",),
    "harness.task": ("AnalogyTask",),
    "scorer": ("Scorer", "SetScores"),
}

TASKS_DIR = Path(__file__).parent / "tasks"
"""The folder to give lm-eval as `include_path`."""


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if find_spec("lm_eval"):  # scoring and the decode loop work without it
    import_module(f"{__name__}.harness.registration")
