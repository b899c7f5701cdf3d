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
    from lm_eval_analogy.api import load_results, run, score

__all__ = ["TASKS_DIR", "InputError", "RunError", "load_results", "run", "score"]

TASKS_DIR = Path(__file__).parent / "tasks"
"""The folder to give lm-eval as `include_path`."""


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module("lm_eval_analogy.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _register_models() -> None:
    import lm_eval.models  # noqa: F401  (lm-eval adds its own models only to an empty registry)
    from lm_eval.api.registry import model_registry

    for name, target in (("analogy-hf", "hf:AnalogyHF"), ("analogy-api", "api:AnalogyAPI")):
        if name not in model_registry:
            model_registry.register(name, target=f"lm_eval_analogy.models.{target}")


if find_spec("lm_eval"):  # the decode loop is also used where lm-eval is not installed
    _register_models()
