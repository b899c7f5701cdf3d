"""Making our two models known to lm-eval, without importing them."""

import lm_eval.models  # noqa: F401  (lm-eval adds its own models only to an empty registry)
from lm_eval.api.registry import model_registry

for _name, _target in (("analogy-hf", "hf:AnalogyHF"), ("analogy-api", "api:AnalogyAPI")):
    if _name not in model_registry:
        model_registry.register(_name, target=f"lm_eval_analogy.harness.{_target}")
