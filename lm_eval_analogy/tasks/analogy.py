"""The analogy tasks: K analogies for each source sentence."""

import json
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from lm_eval.utils import apply_template

from lm_eval_analogy.adapters.embedder import load_embedder
from lm_eval_analogy.adapters.folders import write_whole
from lm_eval_analogy.errors import InputError, RunError
from lm_eval_analogy.exchange import Backend
from lm_eval_analogy.filters.lists import ListFilter
from lm_eval_analogy.judge.judge import Judge
from lm_eval_analogy.log import logger
from lm_eval_analogy.settings import Decoding
from lm_eval_analogy.tasks.base import BaseTask
from lm_eval_analogy.tasks.data import load_sources, source_id
from lm_eval_analogy.tasks.scoring import Item, score_analogies
from lm_eval_analogy.tasks.user_files import generations_record, read_sentences

_RUN_FIELDS = (
    "dataset",
    "decoding",
    "chat_template",
    "max_gen_toks",
    "model_defaults",
    "system_instruction",
)


def run_of(metadata: dict[str, Any]) -> dict[str, Any]:
    """The part of a task's recorded metadata that says how its replies were made."""
    names = (*_RUN_FIELDS, "prompt", "model_label", "method_label")
    return {name: metadata[name] for name in names if name in metadata}


class AnalogyTask(BaseTask):
    """Beside lm-eval's keys, its YAML may have `domain_to_text`. Then `doc_to_text` asks for a list
    of domains, and this template for an analogy in one of them."""

    def __init__(self, config: dict[str, Any]) -> None:
        config = dict(config)
        self._domain_to_text: str | None = config.pop("domain_to_text", None)
        self._saved: Path | None = None
        super().__init__(config)

    def _sizes(self, config: dict[str, Any]) -> tuple[int, int]:
        self._listed = issubclass(config["filter_list"][0]["filter"][0]["function"], ListFilter)
        k = self.settings.k if "k" in self.settings.model_fields_set else config["repeats"]
        return k, 1 if self._listed else k

    def _sources(self) -> list[str]:
        settings = self.settings
        if self.config.dataset_name != "custom":
            return load_sources(self.config.dataset_name)
        if settings.data_file is None:
            # Nothing is lost by an example here: running the task is refused in `_prepare`.
            return load_sources("starter")
        return read_sentences(Path(settings.data_file).expanduser(), settings.data_column)

    def _docs(self) -> list[dict[str, str]]:
        return [{"id": source_id(source), "source": source} for source in self._sources()]

    def _follow_up(self, doc: dict[str, Any]) -> Callable[[str], str] | None:
        template = self._domain_to_text
        if template is None:
            return None
        return lambda domain: str(
            apply_template(template, {**doc, "domain": " ".join(domain.split())})
        )

    def _siblings(self) -> list["AnalogyTask"]:
        """The analogy tasks of this evaluation, this one included."""
        return [task for task in self.evaluation.tasks if isinstance(task, AnalogyTask)] or [self]

    def _judge(self) -> Judge | None:
        wanted = self.settings.has_judge and not self.predict_only and not self.evaluation.rank
        return self.evaluation.judge(self.settings) if wanted else None

    def _prepare(self, decoding: Decoding) -> dict[str, Any]:
        evaluation, settings = self.evaluation, self.settings
        if evaluation.lm is not None:
            self._refuse_impossible(decoding)
        if not decoding.temperature and self.config.repeats > 1 and not decoding.g2_theta:
            logger.warning(
                "%s: greedy decoding gives one text K = %d times, so diversity is 0. Sample with "
                "a temperature above 0.", self.task_name, self.k,
            )  # fmt: skip
        judge = self._judge()
        if not self.predict_only and not evaluation.rank:
            load_embedder(settings.embedding_model, evaluation.device)
            if judge is None and self is self._siblings()[0]:
                logger.info(
                    "No judge, so no quality, domains or clusters. To add one: --metadata "
                    "judge_model=NAME,judge_base_url=URL",
                )
        signature = judge.signature if judge else {"judge": None, "judge_prompts": None}
        return {"embedding_model": settings.embedding_model, **signature}

    def _refuse_impossible(self, decoding: Decoding) -> None:
        tasks, data_file = self.evaluation.tasks, self.settings.data_file
        if self.config.dataset_name == "custom" and data_file is None:
            raise InputError(f"{self.task_name} needs your sentences: --metadata data_file=PATH")
        if data_file and not any(task.config.dataset_name == "custom" for task in tasks):
            raise InputError(
                "data_file is read by the analogy_custom_* tasks alone. Run one of those."
            )
        if self._domain_to_text and not isinstance(self.evaluation.lm, Backend):
            raise InputError(
                f"{self.task_name} asks in two stages, which a stock backend cannot. Use --model "
                "analogy-hf or analogy-api."
            )
        if self._listed:
            decoding.refuse(
                ["g2_theta"], "A listed task", "It has one reply, so no earlier ones to guide it."
            )

    def _save(self, items: Sequence[Item]) -> None:
        evaluation = self.evaluation
        run = {"model_label": evaluation.model_name} | run_of(self.config.metadata | self._record)
        records = (
            generations_record(
                i.doc["source"], i.replies, i.cleaned, [vars(r) for r in i.replies], run
            )
            for i in items
        )
        self._saved = (
            evaluation.folder() / f"generations_{self.task_name}_{evaluation.started}.jsonl"
        )
        write_whole(self._saved, "".join(json.dumps(r, ensure_ascii=False) + "\n" for r in records))
        logger.info("Saved the raw replies to %s", self._saved)
        sampled = self._record["decoding"].get("temperature") and self.config.repeats > 1
        if (
            sampled
            and len(items) > 1
            and all(len(set(i.replies)) == 1 and i.replies[0] for i in items)
        ):
            logger.warning(
                "%s: each source got one text K times. Does the backend sample?", self.task_name
            )

    def _score(self, items: Sequence[Item]) -> dict[str, float]:
        embed = load_embedder(self.settings.embedding_model, self.evaluation.device)
        try:
            return score_analogies(items, embed, self._judge())
        except (RunError, InputError) as error:
            raise RunError(
                f"The judge failed: {error}\nThe generations, and the verdicts so far, are saved. "
                "To finish the job:\n" + "\n".join(self._score_commands())
            ) from None

    def _score_commands(self) -> list[str]:
        settings = self.settings.model_dump(
            exclude_defaults=True, exclude={"k", "data_file", "data_column"}
        )
        tracker = self.evaluation.tracker
        output = (
            ["--output_path", str(tracker.output_path)] if tracker and tracker.output_path else []
        )
        return [
            shlex.join(
                [
                    "lm-eval-analogy",
                    "score",
                    str(task._saved),
                    "--metadata",
                    json.dumps(settings),
                    *output,
                ]
            )
            for task in self._siblings()
        ]
