"""`--dry_run`: what some runs would ask for, and cost. It loads no model and sends nothing."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lm_eval_analogy.harness.api import AnalogyAPI
from lm_eval_analogy.harness.evaluation import Evaluation
from lm_eval_analogy.hosted.money import Tally, in_dollars
from lm_eval_analogy.hosted.rehearsal import Forecast, MadeUp, Rehearsal
from lm_eval_analogy.judge.choice import hosted_judge
from lm_eval_analogy.judge.hosted import HostedOracle
from lm_eval_analogy.judge.judge import Ledger
from lm_eval_analogy.judge.prompted import PromptedJudge
from lm_eval_analogy.pipeline.cleaning import clean
from lm_eval_analogy.pipeline.preparing import planned_scoring
from lm_eval_analogy.pipeline.run import Run
from lm_eval_analogy.storage.hashing import digest


class Forecaster:
    """Adds evaluations up. Each model and judge is probed once, as in a sweep."""

    def __init__(self) -> None:
        self._forecast = Forecast()
        self._models: dict[str, AnalogyAPI] = {}
        self._judge: tuple[Rehearsal, PromptedJudge] | None = None
        self._other_analogies = self._judged_here = 0

    def add(self, evaluation: Evaluation, model_args: Mapping[str, Any], scope: str) -> None:
        hosted = evaluation.model.backend == "analogy-api"
        if hosted:
            if (key := digest(model_args)) not in self._models:
                self._models[key] = AnalogyAPI(forecast=self._forecast, **model_args)
            evaluation.rehearse(self._models[key], scope)
        for run in evaluation.runs:
            run.scoring = planned_scoring(run)
            self._other_analogies += 0 if hosted else run.k * len(run.items)
            if run.judged_here:
                self._judged_here += run.k * len(run.items)
            elif run.judged:
                self._add_judging(run)

    def _add_judging(self, run: Run) -> None:
        """The questions on stored replies are looked up. The others are taken to be new."""
        if not self._judge:
            client = Rehearsal(run.settings.judge_endpoint, "judge", self._forecast)
            self._judge = client, hosted_judge(client, run.settings, Ledger())
        client, judge = self._judge
        known, unknown = [], []
        for item in run.items:
            if item.replies and not any(isinstance(reply, MadeUp) for reply in item.replies):
                known.append(item)
            else:
                unknown.append(item.source)
        if known:
            clean(replace(run, items=known))
            judge.verdicts([item.source for item in known], [item.analogies for item in known])
        if unknown:
            usual = "a" * (sum(map(len, unknown)) // len(unknown))
            assert isinstance(judge.oracle, HostedOracle)
            for messages, limit, times in judge.usual_questions(usual, run.k):
                client.count(judge.oracle.question(messages, limit, None), times * len(unknown))

    def __str__(self) -> str:
        forecast, lines = self._forecast, []
        if self._other_analogies:
            lines.append(f"Local models: at most {self._other_analogies:,} answers.")
        if self._judged_here:
            lines.append(f"Local judge: at most {self._judged_here:,} analogies.")
        for role, name in (("model", "Hosted models"), ("judge", "Hosted judge")):
            if (likely := forecast.likely[role]).requests:
                lines.append(
                    f"{name}: {likely.requests:,} requests, with about {likely.prompt_tokens:,} tokens "
                    f"read and {likely.completion_tokens:,} written. "
                    + _cost(likely, forecast.ceiling[role])
                )
        likely, most = (sum(t.values(), Tally()) for t in (forecast.likely, forecast.ceiling))
        if likely.requests:
            lines.append(f"In all: {_cost(likely, most)}")
        if forecast.unpriced:
            lines.append(
                f"No price is known for {', '.join(sorted(forecast.unpriced))}. Give it in dollars "
                "for a million tokens, as price=READ/WRITTEN or judge_price=READ/WRITTEN."
            )
        if forecast.unmeasured:
            lines.append(
                f"The lengths are guesses for {', '.join(sorted(forecast.unmeasured))}. A run with "
                "--limit 2 measures them, and how much a model thinks."
            )
        return "\n".join(lines)


def _cost(likely: Tally, ceiling: Tally) -> str:
    if likely.dollars is None:
        return "The cost is not known."
    return f"Likely {in_dollars(likely.dollars)}, at most {in_dollars(ceiling.dollars)}."
