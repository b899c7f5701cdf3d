"""What the YAMLs import. It is the only Python file that a copy inside lm-eval needs."""

from importlib.util import find_spec

if find_spec("lm_eval_analogy") is None:
    raise ModuleNotFoundError(
        "The analogy tasks need the lm_eval_analogy package: pip install 'lm_eval[analogy]'"
    )

from lm_eval_analogy.harness.task import AnalogyTask, MemorizationTask

__all__ = ["AnalogyTask", "MemorizationTask"]
