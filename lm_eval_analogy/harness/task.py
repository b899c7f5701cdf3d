"""Our lm-eval tasks. They turn a run into requests and hand the replies to their context."""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

import datasets
from lm_eval.api.task import ConfigurableTask

from lm_eval_analogy.data.datasets import CUSTOM, load_sources, source_id
from lm_eval_analogy.data.sentences import read_sentences
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.filters.reasoning import opened_by
from lm_eval_analogy.harness import backends
from lm_eval_analogy.harness.context import Context
from lm_eval_analogy.harness.requests import OurModel, Request
from lm_eval_analogy.harness.stock import StockContext
from lm_eval_analogy.harness.task_config import read_config, render
from lm_eval_analogy.log import logger
from lm_eval_analogy.metrics.memorization import split_sentence
from lm_eval_analogy.models.draws import Brief, Job
from lm_eval_analogy.models.local import make_decoders
from lm_eval_analogy.pipeline.recording import FILTER, directions_of, metadata_of
from lm_eval_analogy.pipeline.run import Form, Run
from lm_eval_analogy.presets import usual_decoding
from lm_eval_analogy.recipe import Origin, Sampling, plugin_hashes
from lm_eval_analogy.records import Item, Reply
from lm_eval_analogy.settings import ANSWER_TOKENS, STEERING, Decoding, limited

_FRAMING = ("system_instruction", "apply_chat_template", "fewshot_as_multiturn", "chat_template")


class AnalogyTask(ConfigurableTask):
    """K analogies for each source. Beside lm-eval's keys, its YAML may have `listed`,
    `domain_to_text` and `domains`."""

    form: Form = "single"

    def __init__(self, config: dict[str, Any]) -> None:
        self.spec = spec = read_config(config, analogies=self.form != "recall")
        self.settings = spec.settings
        if spec.listed:
            self.form = "listed"
        self.k = (
            spec.settings.k if "k" in spec.settings.model_fields_set else spec.config["repeats"]
        )
        if self.form == "recall":
            self.k = 1
        super().__init__(config=spec.config | {"repeats": 1 if spec.listed else self.k})
        self.context: Context | None = None

    def _docs(self) -> list[dict[str, str]]:
        dataset, file = self.config.dataset_name, self.settings.data_file
        if dataset == CUSTOM and file:
            sources = read_sentences(Path(file), self.settings.data_column)
        else:  # `plan` refuses a custom task with no file, but lm-eval's tests may look at it
            sources = load_sources("starter" if dataset == CUSTOM else dataset)
        return [{"id": source_id(source), "source": source} for source in sources]

    def download(self, *_: Any, **__: Any) -> None:
        self.docs = self._docs()
        self.dataset = {"test": datasets.Dataset.from_list(self.docs)}

    def doc_to_text(self, doc: dict[str, Any], doc_to_text: Any = None) -> str:
        template = doc_to_text or self.config.doc_to_text
        return doc.get("message") or render(template, {**doc, "k": self.k})

    def plan(
        self,
        model: Origin,
        asked: Sampling,
        gen_kwargs: Mapping[str, Any],
        limit: float | None,
        samples: Sequence[int] | None = None,
    ) -> Run:
        """The run that this task stands for, as far as it is known with no model loaded."""
        if self.config.dataset_name == CUSTOM and not self.settings.data_file:
            raise InputError(f"{self.task_name} needs your sentences: --metadata data_file=PATH")
        self._asked = Decoding.parse(
            {**self.config.generation_kwargs, **gen_kwargs}, "--gen_kwargs"
        )
        self._refuse(self._asked)
        self._unasked = {
            name
            for name in ("temperature", "source_penalty")
            if name not in gen_kwargs
            and getattr(self._asked, name) == usual_decoding(self.spec.prompt).get(name)
        }
        count = len(self.docs)
        if samples and not set(samples) <= set(range(count)):
            raise InputError(f"--samples for {self.task_name} must lie from 0 to {count - 1}.")
        numbers = sorted(set(samples)) if samples else range(count)[: limited(count, limit)]
        known = {
            "prompt": self.spec.prompt,
            "prompt_text": self.spec.prompt_text,
            "decoding": self._asked.model_dump(
                mode="json", exclude_defaults=True, exclude={"max_gen_toks"}
            ),
            "plugins": plugin_hashes(self._asked),
            "max_gen_toks": self._asked.max_gen_toks,
            "model_defaults": self.settings.model_defaults,
        }
        return Run(
            self.task_name,
            self.config.dataset_name,
            [Item(dict(self.docs[n]), number=n) for n in numbers],
            self.k,
            self.settings,
            model,
            asked.model_copy(update=known),
            self.form,
            available=count,
        )

    def _refuse(self, decoding: Decoding) -> None:
        in_turns = [type(d).__name__ for d in make_decoders(decoding) if d.in_turns]
        if self.form == "listed" and in_turns:
            raise InputError(
                f"A listed task cannot honour {in_turns[0]}. It has one reply, so no earlier ones."
            )
        if not decoding.temperature and self.config.repeats > 1 and not in_turns:
            logger.warning(
                "%s: greedy decoding gives one text K = %d times, so diversity is 0. Sample with "
                "a temperature above 0.", self.task_name, self.k,
            )  # fmt: skip

    def build_all_requests(self, **options: Any) -> None:
        if self.context is None or isinstance(self.context, StockContext):
            self.context = StockContext.of(self, options)
        if self.context is None:  # lm-eval's tests build a task with no model
            return super().build_all_requests(**options)  # type: ignore[no-any-return]
        lm, run = self.context.lm, self.context.runs[self.task_name]
        if self.spec.domain_to_text and not isinstance(lm, OurModel):
            raise InputError(
                f"{self.task_name} asks in two stages, which a stock backend cannot. Use --model "
                "analogy-hf or analogy-api."
            )
        if options.get("apply_chat_template") and not backends.has_chat_template(lm):
            logger.info("The model has no chat template, so it gets the prompts as plain text.")
            options |= {"apply_chat_template": False, "chat_template": None}
        self._framing = {name: options[name] for name in _FRAMING if name in options}
        with backends.thinking_off(lm):
            self._settle(run, self.context)
            # A cached request would carry the sampling settings of the run that cached it.
            super().build_all_requests(**options | {"cache_requests": False})
        return None

    def rehearse(self, context: Context, options: Mapping[str, Any]) -> None:
        """Put the model's replies into the run, with none of lm-eval's evaluator."""
        self.context, run = context, context.runs[self.task_name]
        self._framing = {name: options[name] for name in _FRAMING if name in options}
        self._settle(run, context)
        times, requests = self.config.repeats, []
        for item in run.items:
            metadata = self.task_name, item.number, times
            requests += [self.construct_requests(item.doc, item.prompt, metadata=metadata)] * times
        replies = context.lm.generate_until(requests, disable_tqdm=True)
        for item, of_item in zip(run.items, batched(replies, times, strict=True), strict=True):
            item.replies = list(of_item)

    def _prompt(self, doc: dict[str, Any], message: str | None = None, **framing: Any) -> Any:
        return self.fewshot_context(
            {**doc, "message": message},
            num_fewshot=0,
            gen_prefix=self.doc_to_prefix(doc),
            **self._framing | framing,
        )

    def _settle(self, run: Run, context: Context) -> None:
        """Fit the run to the loaded model, and record what will really apply."""
        lm, first = context.lm, run.items[0]
        for item in run.items:
            item.prompt = self._prompt(item.doc)
        prompts = [item.prompt for item in run.items]
        tokens = ANSWER_TOKENS * self.k // self.config.repeats
        if not self._asked.max_gen_toks:
            tokens = backends.default_limit(lm, prompts, tokens)
        # What the task alone asked for gives way to what the model can do.
        dropped = set() if backends.is_local(lm) else self._unasked & {"source_penalty"}
        wanted, insist = (
            self._asked.model_copy(update=dict.fromkeys(dropped)),
            "temperature" not in self._unasked,
        )
        found, run.request = backends.adapt(
            lm, wanted, tokens, self.settings.model_defaults, insist, context.undo
        )
        decoding, asked = found.decoding, run.sampling.decoding.items()
        dropped |= {"temperature"} if found.own_temperature else set()
        backends.check_prompts(lm, prompts, decoding.max_gen_toks or 0)
        instruction = self._framing.get("system_instruction")
        if instruction and first.prompt == self._prompt(first.doc, system_instruction=None):
            logger.warning("The chat template drops the system instruction, so none is recorded.")
            instruction = None
        applied = {
            "max_gen_toks": decoding.max_gen_toks,
            "model_defaults": found.model_defaults,
            "own_temperature": found.own_temperature,
            "thinks": found.thinks,
            "decoding": {name: value for name, value in asked if name not in dropped},
            "chat_template": bool(self._framing.get("apply_chat_template")),
            "system_instruction": instruction,
        }
        run.model, run.sampling = context.origin, run.sampling.model_copy(update=applied)
        assert run.sampling.seed is not None
        self._job = Job(
            run.model, decoding, run.sampling.seed, self.settings.model_defaults, context.scope
        )

    def _follow_up(self, doc: dict[str, Any]) -> Callable[[str, str], str] | None:
        if not (template := self.spec.domain_to_text):
            return None
        known = {**doc, "k": self.k}
        return lambda name, plan: render(
            template, known | {"domain": " ".join(name.split()), "plan": plan}
        )

    def _domains(self, doc: dict[str, Any]) -> list[str]:
        """Each source starts at a place of its own in the list."""
        names, start = self.spec.domains, int(doc["id"], 16)
        return [names[(start + n) % len(names)] for n in range(self.k if names else 0)]

    def construct_requests(self, doc: dict[str, Any], ctx: Any, **kwargs: Any) -> Request:
        metadata = kwargs.get("metadata", (None, None, None))
        request = Request("generate_until", doc, (ctx, self.config.generation_kwargs), 0, metadata)
        if (context := self.context) is None:
            return request
        run = context.runs[self.task_name]
        brief = Brief(
            doc["source"],
            self.doc_to_text(doc),
            partial(self._prompt, doc),
            partial(context.embed, run),
            self.k,
            self.form == "listed",
            self._follow_up(doc),
            self._domains(doc),
        )
        request.arguments, request.job, request.brief = (
            (ctx, deepcopy(run.request)),
            self._job,
            brief,
        )
        return request

    def replies(self) -> dict[str, list[Reply]]:
        """This rank's, by source id. Its last source may have got extra ones as padding."""
        assert self.context
        stock = not isinstance(self.context.lm, OurModel)
        for request in self.instances:
            prompt = request.args[0]
            # So that the reply alone shows that it starts inside a reasoning block.
            opener = opened_by(prompt) if stock and isinstance(prompt, str) else ""
            request.resps = [
                Reply.of(opener + (text or "") if opener else text)
                for text in request.resps[: self.config.repeats]
            ]
        return {request.doc["id"]: request.resps for request in self.instances}

    def apply_filters(self) -> None:
        assert self.context
        self._items = {item.doc["id"]: item for item in self.context.after_generation(self)}
        for request in self.instances:
            item = self._items.get(request.doc["id"])
            request.filtered_resps[FILTER] = item.analogies if item else []

    def process_results(self, doc: dict[str, Any], results: Any) -> dict[str, float | None]:
        item = self._items.get(doc["id"])
        if item is None:  # our own command scores once lm-eval is done
            return {}
        doc["analysis"] = item.analysis  # lm-eval logs this very dict, and keeps it JSON
        return {"bypass": None} if self.predict_only else item.metrics

    @property
    def predict_only(self) -> bool:
        return "bypass" in self._metric_fn_list

    def aggregation(self) -> dict[str, Any]:
        """lm-eval's figures are placeholders. `dump_config` has the context put ours in their place."""
        names = self.higher_is_better()
        return dict.fromkeys(names, lambda values: math.nan) | dict(super().aggregation())

    def higher_is_better(self) -> dict[str, bool]:
        return directions_of(self.context.runs[self.task_name]) if self.context else {}

    def dump_config(self) -> dict[str, Any]:
        config: dict[str, Any] = super().dump_config()
        if self.spec.domain_to_text:
            config |= {"domain_to_text": self.spec.domain_to_text, "domains": self.spec.domains}
        if self.context:
            run = self.context.runs[self.task_name]
            config["metadata"] |= metadata_of(run)
            config["generation_kwargs"] = run.request
            self.context.publish(run)
        return config


class MemorizationTask(AnalogyTask):
    """Can the model finish a sentence from its first words? `dataset_kwargs` holds their `ratio`."""

    form: Form = "recall"

    def _docs(self) -> list[dict[str, str]]:
        ratio = self.config.dataset_kwargs["ratio"]
        return [
            doc | dict(zip(("prefix", "rest"), split_sentence(doc["source"], ratio), strict=True))
            for doc in super()._docs()
        ]

    def _refuse(self, decoding: Decoding) -> None:
        decoding.refuse(STEERING, "A memorisation task", "Run it apart from the steered tasks.")

    def plan(self, *args: Any, **kwargs: Any) -> Run:
        run = super().plan(*args, **kwargs)
        run.facts["ratio"] = self.config.dataset_kwargs["ratio"]
        return run
