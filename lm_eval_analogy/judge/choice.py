"""Which judge the settings ask for."""

from typing import Any

from lm_eval_analogy.hosted.money import Purse
from lm_eval_analogy.judge.builtin.spec import read_spec
from lm_eval_analogy.judge.judge import Judge, Ledger
from lm_eval_analogy.judge.prompts import Prompts
from lm_eval_analogy.settings import TaskSettings
from lm_eval_analogy.storage.hashing import local_weights
from lm_eval_analogy.storage.store import Store
lazy from lm_eval_analogy.hosted.client import ChatClient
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


def make_judge(
    settings: TaskSettings, device: str | None, quiet: bool = False, purse: Purse | None = None
) -> Judge:
    """Probes a hosted judge, and checks a local one. Weights load at the first new question."""
    ledger = Ledger(quiet)
    if settings.judge_model:
        purse, store = purse or Purse(settings.max_cost), None if quiet else Store()
        client = ChatClient(settings.judge_endpoint, "judge", purse, store)
        return hosted_judge(client, settings, ledger)
    if settings.judge_pretrained:
        prompts, signature = Prompts(settings.judge_prompts), planned_signature(settings)
        oracle = LocalOracle(settings.judge_pretrained, device)
        return PromptedJudge(oracle, prompts, ledger, signature)
    return BuiltinJudge(device, ledger)


def hosted_judge(client: ChatClient, settings: TaskSettings, ledger: Ledger) -> PromptedJudge:
    prompts = Prompts(settings.judge_prompts)
    oracle = HostedOracle(client, prompts.pair("quality", *PROBE))
    return PromptedJudge(oracle, prompts, ledger, planned_signature(settings))
