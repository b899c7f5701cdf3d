"""The entry to the decode loop: prepares the model, checks the work and survives a full device."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext

import torch
from transformers import PreTrainedModel

from lm_eval_analogy.decoding.devices import free_memory
from lm_eval_analogy.decoding.layer_loop import looped
from lm_eval_analogy.decoding.loop import Loop, OnFinished
from lm_eval_analogy.decoding.onednn import packed_linears
from lm_eval_analogy.decoding.runner import attention_by
from lm_eval_analogy.decoding.sample import Sample
from lm_eval_analogy.decoding.sizing import fitting_tokens
from lm_eval_analogy.decoding.steering import Steering
from lm_eval_analogy.decoding.trial import Way, find_way
from lm_eval_analogy.errors import ContextError, InputError, RunError
from lm_eval_analogy.log import logger

_FULL = (
    "The device is out of memory with one sample in flight. Lower max_gen_toks, or spread the "
    "model with parallelize=True."
)


def context_limit(model: PreTrainedModel) -> int | None:
    """The longest sequence that the loop can run, if the model states one."""
    config = model.config.get_text_config()
    rope = getattr(config, "rope_parameters", None) or {}
    limits = [getattr(config, "max_position_embeddings", None)]
    if rope.get("rope_type") == "longrope":
        # Past this length the model changes its frequencies for every row of a batch at once.
        limits.append(rope["original_max_position_embeddings"])
    if getattr(config, "attn_temperature_tuning", False):
        # From here on Llama-4 scales a query by its place in the pass, and not by its position.
        limits.append(config.floor_scale - 1)
    return min((limit for limit in limits if limit and limit > 0), default=None)


def _tried(model: PreTrainedModel, products: ExitStack) -> Way:
    try:
        return find_way(model, products)
    except torch.OutOfMemoryError as error:
        raise RunError(_FULL) from error


class Engine:
    """`batch_size` is the number of samples in flight. By default it is fitted to the memory."""

    def __init__(
        self,
        model: PreTrainedModel,
        batch_size: int | None = None,
        max_batch_size: int | None = None,
        max_length: int | None = None,
    ) -> None:
        self.model = model
        self.max_length = min(filter(None, (max_length, context_limit(model))), default=None)
        self._batch_size, self._max_batch_size = batch_size, max_batch_size
        self._way: Way | None = None
        self._ready = False

    def fits(self, prompt_tokens: int, max_tokens: int) -> bool:
        return self.max_length is None or prompt_tokens + max_tokens <= self.max_length

    def check_fits(self, prompt_tokens: int, max_tokens: int) -> None:
        if not self.fits(prompt_tokens, max_tokens):
            raise ContextError(prompt_tokens, max_tokens, self.max_length)

    def check_steering(self, steering: Steering) -> None:
        if not steering.looping.loop_block:
            return
        with nullcontext(self._way) if self._way else self.ready() as way:
            if way.kind != "packed":
                raise InputError(
                    "This model keeps a cache of its own, so no block of it can run twice. "
                    "Drop loop_depth, entropy_gate or the decoder that loops."
                )

    @contextmanager
    def ready(self) -> Iterator[Way]:
        """Keep the model prepared over several calls of `decode`. Afterwards it is as it was."""
        with ExitStack() as stack:
            if not self._ready:
                stack.callback(setattr, self, "_ready", False)
                self._ready = True
                if self._way is None:
                    self._way = _tried(self.model, stack.enter_context(ExitStack()))
                elif self._way.fast_products:
                    stack.enter_context(packed_linears(self.model))
                stack.enter_context(attention_by(self.model, self._way.attention()))
            assert self._way
            yield self._way

    def decode(
        self, samples: Sequence[Sample], steering: Steering, on_finished: OnFinished | None = None
    ) -> None:
        """Complete the samples in place, and hand them to `on_finished` as they end."""
        pending = dict.fromkeys(self._checked(samples))

        def finished(done: list[Sample]) -> Sequence[Sample]:
            for sample in done:
                del pending[sample]
            further = self._checked((on_finished and on_finished(done)) or ())
            pending.update(dict.fromkeys(further))
            return further

        while pending:
            with self.ready() as way, torch.inference_mode():
                self.check_steering(steering)
                in_flight = self._attempt(way, list(pending), steering, finished)
            if pending:
                self._max_batch_size = in_flight // 2
                logger.warning("Out of memory: going on with %d samples at a time.", in_flight // 2)
                free_memory()
                for sample in pending:
                    sample.restart()

    def _checked(self, samples: Sequence[Sample]) -> Sequence[Sample]:
        for sample in samples:
            if not all(sample.contexts):
                raise InputError("A prompt is empty. Give the model at least one token.")
            self.check_fits(max(map(len, sample.contexts)), sample.stop.max_tokens)
        return samples

    def _attempt(
        self, way: Way, samples: list[Sample], steering: Steering, finished: OnFinished
    ) -> int:
        """Run until all is done or the memory runs out. Returns the most samples in flight."""
        longest = max(sum(len(c) + s.stop.max_tokens for c in s.contexts) for s in samples)
        passes = way.passes(self.model, fitting_tokens(self.model, way.token_bytes, longest))
        loop = Loop(passes, steering, finished, self._batch_size, self._max_batch_size)
        try:
            with looped(self.model, steering.looping.loop_block) as selection:
                loop.run(samples, selection)
        except RuntimeError as error:
            if not isinstance(error, torch.OutOfMemoryError) and "allocate" not in str(error):
                raise
            if loop.most_in_flight == 1:
                raise RunError(_FULL) from error
        return loop.most_in_flight
