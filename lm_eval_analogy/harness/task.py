"""What all our tasks share: checks before generation, and scoring across sources and ranks."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from copy import deepcopy
from difflib import get_close_matches
from functools import partial
from statistics import fmean
from typing import Any

import datasets
from lm_eval.api.task import ConfigurableTask
from lm_eval.utils import apply_template, simple_parse_args_string

from lm_eval_analogy.encoders.embedder import load_embedder
from lm_eval_analogy.hosted.keys import refuse_secrets
from lm_eval_analogy.storage.store import digest
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.records import Brief, Reply, Request
from lm_eval_analogy.log import logger
from lm_eval_analogy.metrics import aggregation
from lm_eval_analogy.metrics.catalogue import METRICS
from lm_eval_analogy.settings import ANSWER_TOKENS, Decoding, TaskSettings, suggestion
from lm_eval_analogy.tasks import backends
from lm_eval_analogy.tasks.evaluation import Evaluation
from lm_eval_analogy.tasks.scoring import Item, note_backend_details

_REMEDIES = {
    "replies": "are not empty. A reasoning model needs a larger max_gen_toks or thinking off, "
    "a chat model needs its chat template, and a list or a plan needs a model that gives K items",
    "verdicts": "are usable. Try the judge with `lm-eval-analogy check-judge`, and choose another",
}


class BaseTask(ConfigurableTask):
    """lm-eval aggregates what `process_results` returns for one source. We score all sources at
    once when the filters run, on rank 0, and `process_results` looks its source up."""

    def __init__(self, config: dict[str, Any]) -> None:
        config = {key: value for key, value in config.items() if key != "class"}
        metadata = config["metadata"]
        given = {
            name: value for name, value in metadata.items() if name in TaskSettings.model_fields
        }
        refuse_secrets({n: v for n, v in metadata.items() if n.startswith("judge")})
        self.settings = TaskSettings.parse(given, "--metadata")
        self.k, config["repeats"] = self._sizes(config)
        config["filter_list"] = deepcopy(config["filter_list"])
        config["filter_list"][0]["filter"][0]["k"] = self.k
        super().__init__(config=config | {"metric_list": []})
        self.evaluation = Evaluation()
        self._sent: dict[str, Any] | None = None
        self._brief: Callable[..., Brief] | None = None
        self._record: dict[str, Any] = {}
        self._items: dict[str, Item] = {}
        self._withheld: set[str] = set()

    @abstractmethod
    def _sizes(self, config: dict[str, Any]) -> tuple[int, int]:
        """The number of answers for each source, and the number of replies that hold them."""

    @abstractmethod
    def _docs(self) -> list[dict[str, str]]: ...

    @abstractmethod
    def _score(self, items: Sequence[Item]) -> dict[str, float]:
        """Fill the items in. Returns the usable share of each kind of verdict."""

    def _prepare(self, decoding: Decoding) -> dict[str, Any]:
        """Refuse what this task cannot do. Returns its part of the signature."""
        return {}

    def _save(self, items: Sequence[Item]) -> None:
        """Keep the raw replies before anything can go wrong with scoring."""

    def _follow_up(self, doc: dict[str, Any]) -> Callable[[str], str] | None:
        return None

    @property
    def predict_only(self) -> bool:
        return "bypass" in self._metric_fn_list

    def download(self, *_: Any, **__: Any) -> None:
        self.dataset = {"test": datasets.Dataset.from_list(self._docs())}

    def doc_to_text(self, doc: dict[str, Any], doc_to_text: Any = None) -> str:
        template = doc_to_text or self.config.doc_to_text
        return doc.get("message") or str(apply_template(template, {**doc, "k": self.k}))

    def build_all_requests(self, **options: Any) -> None:
        """`--gen_kwargs` has been applied by now, so this is where everything is checked."""
        self.evaluation = evaluation = Evaluation.current()
        lm, settings = evaluation.lm, self.settings
        self._refuse_misspelt_settings()
        folder = evaluation.folder()
        asked = Decoding.parse(self.config.generation_kwargs, "--gen_kwargs")
        tokens = ANSWER_TOKENS * self.k // self.config.repeats
        decoding, self._sent, model_defaults = backends.adapt(
            lm, asked, tokens, settings.model_defaults
        )
        signature = self._prepare(decoding)

        if options.get("apply_chat_template") and backends.lacks_chat_template(lm):
            logger.info("The model has no chat template, so it gets the prompts as plain text.")
            options |= {"apply_chat_template": False, "chat_template": None}
        names = (
            "system_instruction",
            "apply_chat_template",
            "fewshot_as_multiturn",
            "chat_template",
        )
        framing = {name: options[name] for name in names if name in options}
        self._brief = partial(
            Brief,
            wrap=lambda text: self.fewshot_context({"message": text}, num_fewshot=0, **framing),
            embed=lambda texts: load_embedder(settings.embedding_model, evaluation.device)(texts),
            folder=str(folder),
            model_defaults=settings.model_defaults,
        )
        with backends.thinking_off(lm):
            # A cached request would carry the sampling settings of the run that cached it.
            super().build_all_requests(**options | {"cache_requests": False})
        backends.check_context(lm, (r.args[0] for r in self.instances), decoding.max_gen_toks or 0)

        used = self.doc_iterator(limit=options.get("limit"), samples=options.get("samples"))
        sources = digest([doc["id"] for _, doc in used])[:16]
        self._record = {
            "signature": {"version": self.VERSION, "sources": sources, "k": self.k, **signature},
            "dataset": self.config.dataset_name,
            "decoding": asked.model_dump(
                mode="json", exclude_defaults=True, exclude={"max_gen_toks"}
            ),
            "chat_template": bool(options.get("apply_chat_template")),
            "max_gen_toks": decoding.max_gen_toks,
            "model_defaults": model_defaults,
            "system_instruction": options.get("system_instruction"),
        }

    def _refuse_misspelt_settings(self) -> None:
        """The metadata also holds the model's arguments and other tasks' settings, so only a name
        that is close to one of ours counts as a mistake."""
        args = self.evaluation.model_args
        foreign = simple_parse_args_string(args) if isinstance(args, str) else args or {}
        known = TaskSettings.model_fields
        for name in self.config.metadata.keys() - known.keys() - foreign.keys():
            if name.startswith("judge") or get_close_matches(name.lower(), known, cutoff=0.85):
                raise InputError(
                    f"In --metadata: {name} is not a setting. {suggestion(name, known)}"
                )

    def construct_requests(self, doc: dict[str, Any], ctx: Any, **kwargs: Any) -> Request:
        brief = self._brief and self._brief(
            source=doc["source"], text=self.doc_to_text(doc), follow_up=self._follow_up(doc)
        )
        arguments = (ctx, deepcopy(self._sent or self.config.generation_kwargs))
        metadata = kwargs.get("metadata", (None, None, None))
        return Request("generate_until", doc, arguments, 0, metadata, brief=brief)

    def apply_filters(self) -> None:
        """The first of our tasks to get here finishes them all, so that every task's replies are
        saved before the first judge question."""
        evaluation = self.evaluation
        if evaluation.finished:
            return
        tasks = [task for task in evaluation.tasks if isinstance(task, BaseTask)] or [self]
        gathered = [task._gather() for task in tasks]
        try:
            if not evaluation.rank:
                for task, items in zip(tasks, gathered, strict=True):
                    task._save(items)
                for task, items in zip(tasks, gathered, strict=True):
                    task._finish(items)
        finally:
            evaluation.close()
        for task, items in zip(tasks, gathered, strict=True):
            task._items = evaluation.share({item.doc["id"]: item for item in items})
        evaluation.finished = evaluation.lm is not None

    def _gather(self) -> list[Item]:
        for request in self.instances:  # a rank's last source gets extra replies as padding
            request.resps = [Reply.of(reply) for reply in request.resps[: self.config.repeats]]
        super().apply_filters()
        own = [Item(r.doc, r.resps, r.filtered_resps["clean"]) for r in self.instances]
        items = (item for part in self.evaluation.gather(own) for item in part)
        return sorted(items, key=lambda item: item.doc["id"])

    def _finish(self, items: Sequence[Item]) -> None:
        note_backend_details(items)
        if self.predict_only:
            return
        shares = self._score(items)
        shares["replies"] = fmean(bool(text) for item in items for text in item.cleaned)
        self._withheld, reasons = set(), []
        for kind, share in shares.items():
            if share < 0.5:
                names = [name for name in items[0].metrics if kind in METRICS[name].rests_on]
                self._withheld.update(names)
                what = "replies" if kind == "replies" else f"verdicts on {kind}"
                remedy = _REMEDIES[what.split()[0]]
                reasons.append(
                    f"{', '.join(names)} withheld: only {share:.0%} of the {what} {remedy}."
                )
                logger.warning("%s: %s", self.task_name, reasons[-1])
        if reasons:
            self._record["withheld"] = reasons

    def process_results(self, doc: dict[str, Any], results: Any) -> dict[str, float | None]:
        item = self._items[doc["id"]]
        doc["analysis"] = item.analysis  # lm-eval logs this very dict, and keeps it JSON
        if self.predict_only:
            return {"bypass": None}
        # lm-eval gives a custom aggregation no standard error, so each has a key of its own.
        return {
            key: value
            for name, value in item.metrics.items()
            for figure in METRICS[name].figures(name)
            for key in (figure, f"{figure}_stderr")
        }

    def aggregation(self) -> dict[str, Any]:
        if self.predict_only:
            return dict(super().aggregation())
        functions: dict[str, Any] = {}
        for name, metric in METRICS.items():
            for figure, statistic in metric.figures(name).items():
                for key, how in (
                    (figure, aggregation.figure),
                    (f"{figure}_stderr", aggregation.stderr),
                ):
                    functions[key] = (
                        _withheld if name in self._withheld else partial(how, statistic)
                    )
        return functions

    def higher_is_better(self) -> dict[str, bool]:
        names = next(iter(self._items.values())).metrics if self._items else ()
        return {name: METRICS[name].higher_is_better for name in names}

    def dump_config(self) -> dict[str, Any]:
        config: dict[str, Any] = super().dump_config()
        config["metadata"] |= self._record
        config["generation_kwargs"] = self._sent or config["generation_kwargs"]
        return config


def _withheld(values: Any) -> float:
    return math.nan
