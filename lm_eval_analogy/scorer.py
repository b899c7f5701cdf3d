"""Scoring inside a training loop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from lm_eval_analogy.caller import random_state_kept
from lm_eval_analogy.data.generations import sets_of
from lm_eval_analogy.encoders.language import language_of
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.pipeline.flow import score
from lm_eval_analogy.pipeline.preparing import prepare
from lm_eval_analogy.pipeline.rescoring import TASK, scoring_settings
from lm_eval_analogy.pipeline.run import Run
from lm_eval_analogy.pipeline.tools import Tools
from lm_eval_analogy.recipe import Origin, Sampling
from lm_eval_analogy.records import Item, Verdicts


@dataclass(frozen=True)
class SetScores:
    """One source's samples. Each list has an entry for each sample, in the order given."""

    source: str
    analogies: list[str]
    """As they were extracted. A refusal is empty."""
    figures: dict[str, float | None]
    contributions: dict[str, list[float]]
    """What each sample adds to a figure. They sum to it."""
    verdicts: Verdicts | None


class Scorer:
    """Make it once, and call it with sources and a list of samples for each.

    It prints nothing and writes no file. `settings` are those of `--metadata`.
    """

    def __init__(self, *, device: str | None = None, **settings: Any) -> None:
        self._settings = scoring_settings(settings, "the settings")
        if "k" in settings:
            raise InputError("A scorer takes no k: each set is as large as its list.")
        self._tools = Tools(device, quiet=True)
        self._prepared: dict[bool, Run] = {}

    def __call__(
        self, sources: Sequence[str], generations: Sequence[Sequence[str | None]]
    ) -> list[SetScores]:
        items = [Item({"id": "", "source": s}, texts) for s, texts in sets_of(sources, generations)]
        if not all(item.replies for item in items):
            raise InputError("Each source needs at least one sample.")
        run = replace(self._run_for(items), items=items)
        score(run, self._tools)
        return [SetScores(i.source, i.analogies, i.metrics, i.parts, i.verdicts) for i in items]

    def _run_for(self, items: list[Item]) -> Run:
        """English sources and others have different defaults."""
        english = language_of([item.source for item in items]) == "en"
        if english not in self._prepared:
            k = max(len(item.replies) for item in items)
            run = Run(TASK, "scored", items, k, self._settings, Origin(name=""), Sampling())
            with random_state_kept():
                prepare(run, self._tools)
            self._prepared[english] = run
        return self._prepared[english]
