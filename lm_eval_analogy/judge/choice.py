"""Which judge the settings ask for."""

from typing import Any

from lm_eval_analogy.judge.builtin.spec import read_spec
from lm_eval_analogy.judge.judge import Judge, Ledger
from lm_eval_analogy.judge.prompts import Prompts
from lm_eval_analogy.settings import TaskSettings
from lm_eval_analogy.storage.hashing import local_weights
lazy from lm_eval_analogy.judge.builtin.judge import BuiltinJudge
lazy from lm_eval_analogy.judge.hosted import HostedOracle
lazy from lm_eval_analogy.judge.local import LocalOracle
lazy from lm_eval_analogy.judge.prompted import PROBE, PromptedJudge


def wants_judge(settings: TaskSettings, language: str) -> bool:
    return bool(settings.named_judge) or (settings.judge == "builtin" and language == "en")


def planned_signature(settings: TaskSettings) -> dict[str, Any]:
    """The judge's part of the signature, as far as it is known with nothing loaded or asked."""
    if not settings.named_judge:
        return read_spec().signature
    return {
        "judge": settings.named_judge,
        "judge_prompts": Prompts(settings.judge_prompts).fingerprint,
        "judge_weights": local_weights(settings.judge_pretrained),
    }


def make_judge(settings: TaskSettings, device: str | None, quiet: bool = False) -> Judge:
    """Probes a hosted judge, and checks a local one. Weights load at the first new question."""
    ledger = Ledger(quiet)
    if not settings.named_judge:
        return BuiltinJudge(device, ledger)

    prompts, signature = Prompts(settings.judge_prompts), planned_signature(settings)
    if settings.judge_pretrained:
        return PromptedJudge(
            LocalOracle(settings.judge_pretrained, device), prompts, ledger, signature
        )

    oracle = HostedOracle(settings, prompts.pair("quality", *PROBE), quiet)
    return PromptedJudge(oracle, prompts, ledger, signature)
