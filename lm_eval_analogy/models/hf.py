"""`analogy-hf`: lm-eval's `hf` model, with generation on our decode loop."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from lm_eval.models.huggingface import HFLM
from lm_eval.models.utils import postprocess_generated_text

from lm_eval_analogy.storage.folders import stamp
from lm_eval_analogy.hosted.keys import refuse_secrets
from lm_eval_analogy.decoding.engine import Engine, free_memory
from lm_eval_analogy.decoding.g2 import G2, MAX_LISTED
from lm_eval_analogy.decoding.gate import EntropyGate
from lm_eval_analogy.decoding.layer_loop import block_at, blocks, divergence
from lm_eval_analogy.decoding.loop import Stop
from lm_eval_analogy.decoding.method import Method
from lm_eval_analogy.decoding.randomness import sample_key
from lm_eval_analogy.decoding.sample import Sample
from lm_eval_analogy.decoding.sampling import Sampler
from lm_eval_analogy.decoding.text import (
    decode_text,
    default_dtype,
    end_tokens,
    words_of,
)
from lm_eval_analogy.decoding.words import Words
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.records import Reply
from lm_eval_analogy.models.base import SamplingModel
from lm_eval_analogy.models.draws import Deliver, Draw, Job
from lm_eval_analogy.models.guides import answer_in_rounds, guide_prompts
from lm_eval_analogy.models.processors import import_processor, processor_maker, with_model_defaults
from lm_eval_analogy.settings import TRUNCATION, Decoding
from lm_eval_analogy.filters.reasoning import TEMPLATE_DEFAULTS


def _batch_size(name: str, value: object) -> int | None:
    if value is None or str(value).startswith("auto"):
        return None
    if not str(value).isdecimal() or not int(str(value)):
        raise InputError(f"{name} must be a positive whole number or auto, and not {value}.")
    return int(str(value))


class AnalogyHF(SamplingModel, HFLM):
    """Takes `hf`'s arguments, and `resume`. A batch size of 1, lm-eval's default, means automatic."""

    _default_tokens = 256

    def __init__(
        self,
        pretrained: Any = None,
        *,
        resume: bool = False,
        device: str | None = "cuda",
        batch_size: int | str | None = 1,
        max_batch_size: int | None = None,
        **kwargs: Any,
    ) -> None:
        refuse_secrets(kwargs)
        if pretrained is None:
            raise InputError("Name the model: --model_args pretrained=NAME_OR_FOLDER.")
        if kwargs.get("mixed_precision_dtype") or kwargs.get("tp_plan"):
            raise InputError(
                "analogy-hf cannot honour mixed_precision_dtype or tp_plan. Use dtype and "
                "parallelize=True, or --model hf."
            )
        size = _batch_size("batch_size", batch_size)
        self._sizes = (None if size == 1 else size, _batch_size("max_batch_size", max_batch_size))
        device = device or "cuda"
        if device.startswith("cuda") and not torch.cuda.is_available():
            device, kwargs["parallelize"] = "cpu", False
        kwargs.setdefault("dtype", default_dtype(on_cpu=device == "cpu"))
        kwargs["chat_template_args"] = TEMPLATE_DEFAULTS | (kwargs.get("chat_template_args") or {})
        self._load = partial(
            HFLM.__init__, pretrained=pretrained, device=device, batch_size=batch_size or 1,
            max_batch_size=max_batch_size or 64, **kwargs,
        )  # fmt: skip
        self._engine: Engine | None = None
        self._home: torch.device | None = None
        self._loaded()

        name = self.config.name_or_path
        weights = [stamp(Path(str(path))) for path in (name, self.peft, self.delta) if path]
        shaping = {k: v for k, v in kwargs.items() if isinstance(v, str | int | float | dict)}
        revision = getattr(self.config, "_commit_hash", None)
        self._use_store(resume, [name, revision, weights, self.model.dtype, shaping])

    def _loaded(self) -> Engine:
        """The decoder, over weights that are loaded again if they made way for a judge."""
        if self._engine is None:
            if self._home is not None:
                self._model.to(self._home)
            else:
                self._load_weights()
            self._engine = Engine(self.model, *self._sizes, max_length=self._max_length)
        return self._engine

    def _load_weights(self) -> None:
        try:
            self._load(self)
        except (OSError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"Cannot load the model. Check --model_args. {error}") from error
        if accelerator := getattr(self, "accelerator", None):
            # HFLM counts ranks only on several GPUs, and from 0 again on each machine.
            self._rank, self._world_size = accelerator.process_index, accelerator.num_processes

    def unload(self) -> None:
        if self._engine is None:
            return
        self._engine = None
        if isinstance(self.pretrained, str):
            for tensor in (*self._model.parameters(), *self._model.buffers()):
                tensor.data = tensor.new_zeros(()).expand(tensor.shape)  # lm-eval still counts them
        else:  # the caller's model is not ours to drop
            self._home = self._model.device
            self._model.to("cpu")
        free_memory()

    def restore(self) -> None:
        if self._home is not None:
            self._loaded()

    def loop_divergence(self, texts: Sequence[str], depth: float) -> float:
        """The mean KL divergence of the looped model from the plain one, on these texts."""
        return divergence(self._loaded().model, [self.tok_encode(text) for text in texts], depth)

    def _model_call(self, *args: Any, **kwargs: Any) -> Any:
        self._loaded()
        return super()._model_call(*args, **kwargs)

    def prepare(
        self, decoding: Decoding, tokens: int, model_defaults: bool
    ) -> tuple[Decoding, bool]:
        if model_defaults:
            decoding = with_model_defaults(decoding, self.model.generation_config)
        if decoding.logits_processor:
            import_processor(decoding.logits_processor)
        if decoding.given(["loop_depth", "entropy_gate"]):
            blocks(self.model)
        return decoding.with_limit(tokens), model_defaults

    def _session(self) -> ExitStack:
        self._prepared = ExitStack()
        return self._prepared

    def _answer_families(self, families: list[list[Draw]], job: Job) -> list[list[Reply]]:
        if job.decoding.g2_theta is None:
            return super()._answer_families(families, job)
        # The guides are longest in the last round, so see now that they will fit.
        room = (MAX_LISTED + 1) * (job.decoding.max_gen_toks or 0)
        for family in families:
            if len(family) > 1 and family[0].brief and self._engine:
                guide = guide_prompts(family[0].brief, [""] * MAX_LISTED)[0]
                self._engine.check_fits(len(self.tok_encode(guide)), room)
        return answer_in_rounds(families, partial(self._answer, job=job))

    @cached_property
    def _words(self) -> Words:
        return words_of(self.tokenizer)

    def _method(self, job: Job) -> Method:
        decoding = job.decoding
        sampler = Sampler(decoding.temperature, **decoding.given(TRUNCATION))
        penalty = self.model.generation_config.repetition_penalty if job.model_defaults else None
        processors = processor_maker(decoding.logits_processor, penalty)
        if decoding.entropy_gate is not None:
            last = len(blocks(self.model))
            return EntropyGate(
                sampler, processors, last, quantile=decoding.entropy_gate, words=self._words
            )
        block = (
            block_at(decoding.loop_depth, len(blocks(self.model))) if decoding.loop_depth else None
        )
        if decoding.g2_theta is not None:
            return G2(sampler, processors, block, theta=decoding.g2_theta)
        return Method(sampler, processors, block)

    def _sample(self, draws: Sequence[Draw], job: Job, deliver: Deliver) -> None:
        decoder, method, until = self._loaded(), self._method(job), job.decoding.until
        self._prepared.enter_context(decoder.ready())
        texts = {text for draw in draws for text in (draw.prompt, *draw.guides)}
        tokens = {text: tuple(self.tok_encode(text)) for text in texts}
        samples = {
            Sample(
                tuple(tokens[text] for text in (draw.prompt, *draw.guides)),
                sample_key(job.seed, draw.prompt, draw.index),
                draw.brief.source if draw.brief else "",
            ): draw
            for draw in draws
        }

        def matches(answer: Sequence[int]) -> bool:
            text = decode_text(self.tokenizer, answer)
            return any(stop and stop in text for stop in until)

        assert job.decoding.max_gen_toks
        ends = end_tokens(self.model, self.tokenizer)
        decoder.decode(
            list(samples),
            method,
            Stop(job.decoding.max_gen_toks, ends, matches if until else None),
            lambda done: deliver({samples[s]: self._reply(s, method, until) for s in done}),
        )

    def _reply(self, sample: Sample, method: Method, until: Sequence[str]) -> Reply:
        tokens, think_end = sample.tokens, self.think_end_token
        if think_end in tokens:
            tokens = tokens[len(tokens) - tokens[::-1].index(think_end) :]
        text = postprocess_generated_text(
            decode_text(self.tokenizer, tokens),
            list(until),
            think_end if isinstance(think_end, str) else None,
        )
        steering: dict[str, Any] | None = None
        if isinstance(method, EntropyGate):
            position = sample.gate_position
            steering = {"gate_position": position}
            if position is not None:
                steering["gate_word"] = self._words.domain_word(
                    sample.draft, position, sample.source
                )
                steering["draft"] = decode_text(self.tokenizer, sample.draft)
        elif method.loop_block:
            steering = {"loop_block": method.loop_block}
        return Reply.of(text, tokens=sample.spent, truncated=sample.truncated, steering=steering)
