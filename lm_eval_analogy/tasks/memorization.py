"""The memorisation tasks: can the model finish an AnaloBench sentence from its first words?"""

from collections.abc import Sequence
from typing import Any

from lm_eval_analogy.metrics.memorization import recall, split_sentence
from lm_eval_analogy.settings import STEERING, Decoding
from lm_eval_analogy.tasks.base import BaseTask
from lm_eval_analogy.tasks.data import load_sources, source_id
from lm_eval_analogy.tasks.scoring import Item


class MemorizationTask(BaseTask):
    """`dataset_kwargs` holds the prefix `ratio`."""

    def _sizes(self, config: dict[str, Any]) -> tuple[int, int]:
        return 1, 1

    def _docs(self) -> list[dict[str, str]]:
        options, docs = self.config.dataset_kwargs, []
        for source in load_sources(self.config.dataset_name):
            prefix, rest = split_sentence(source, options["ratio"])
            docs.append({"id": source_id(source), "source": source, "prefix": prefix, "rest": rest})
        return docs

    def _prepare(self, decoding: Decoding) -> dict[str, Any]:
        decoding.refuse(STEERING, "A memorisation task", "Run it apart from the steered tasks.")
        return {}

    def dump_config(self) -> dict[str, Any]:
        config = super().dump_config()
        config["metadata"]["ratio"] = self.config.dataset_kwargs["ratio"]
        return config

    def _score(self, items: Sequence[Item]) -> dict[str, float]:
        for item in items:
            item.metrics |= recall(item.cleaned[0], item.doc["prefix"], item.doc["rest"])
            item.metrics["valid_rate"] = float(bool(item.cleaned[0]))
        return {}
