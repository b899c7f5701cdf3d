"""The entry to the decode loop: prepares the model, orders the work and survives a full device."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import groupby

import torch
from transformers import PreTrainedModel

from lm_eval_analogy.decoding.devices import free_memory
from lm_eval_analogy.decoding.loop import Loop, Stop
from lm_eval_analogy.decoding.onednn import packed_linears
from lm_eval_analogy.decoding.runner import PACKED, attention_by
from lm_eval_analogy.decoding.sample import Sample
from lm_eval_analogy.decoding.steering import Steering
from lm_eval_analogy.decoding.support import check_supported, context_limit, is_tested
from lm_eval_analogy.errors import ContextError, InputError, RunError
from lm_eval_analogy.log import logger


def _length(sample: Sample) -> int:
    return max(map(len, sample.contexts))


def _kind(sample: Sample) -> tuple[int, int]:
    """Samples of one kind share a loop. A very long prompt would size every block of its loop."""
    return len(sample.contexts), max(_length(sample), 256).bit_length()


class Engine:
    """`batch_size` is the number of samples in flight. By default it is fitted to the memory."""

    def __init__(
        self,
        model: PreTrainedModel,
        batch_size: int | None = None,
        max_batch_size: int | None = None,
        max_length: int | None = None,
    ) -> None:
        check_supported(model)
        self.model = model
        self.max_length = min(filter(None, (max_length, context_limit(model))), default=None)
        self._batch_size, self._max_batch_size = batch_size, max_batch_size
        self._ready = False

    def fits(self, prompt_tokens: int, max_tokens: int) -> bool:
        return self.max_length is None or prompt_tokens + max_tokens <= self.max_length

    def check_fits(self, prompt_tokens: int, max_tokens: int) -> None:
        if not self.fits(prompt_tokens, max_tokens):
            raise ContextError(prompt_tokens, max_tokens, self.max_length)

    @contextmanager
    def ready(self) -> Iterator[None]:
        """Keep the model prepared over several calls of `decode`. Afterwards it is as it was."""
        with ExitStack() as stack:
            if not self._ready:
                stack.callback(setattr, self, "_ready", False)
                self._ready = True
                stack.enter_context(attention_by(self.model, PACKED))
                if is_tested(self.model):
                    stack.enter_context(packed_linears(self.model))
            yield

    def decode(
        self,
        samples: Sequence[Sample],
        steering: Steering,
        stop: Stop,
        on_finished: Callable[[list[Sample]], None] | None = None,
    ) -> None:
        """Complete the samples in place, and hand them to `on_finished` as they end."""
        for sample in samples:
            if not all(sample.contexts):
                raise InputError("A prompt is empty. Give the model at least one token.")
            self.check_fits(_length(sample), stop.max_tokens)
        ordered = sorted(samples, key=lambda s: (_kind(s), _length(s), s.contexts), reverse=True)
        with self.ready(), torch.inference_mode():
            for _, kind in groupby(ordered, _kind):
                self._decode(dict.fromkeys(kind), steering, stop, on_finished)

    def _decode(
        self,
        pending: dict[Sample, None],
        steering: Steering,
        stop: Stop,
        on_finished: Callable[[list[Sample]], None] | None,
    ) -> None:
        while pending:
            loop = Loop(
                self.model, list(pending), steering, stop, self._batch_size, self._max_batch_size
            )
            steps = loop.run()
            try:
                for finished in steps:
                    for sample in finished:
                        del pending[sample]
                    if on_finished:
                        on_finished(finished)
                return
            except RuntimeError as error:
                if not isinstance(error, torch.OutOfMemoryError) and "allocate" not in str(error):
                    raise
                if loop.size == 1:
                    raise RunError(
                        "The device is out of memory with one sample in flight. Lower "
                        "max_gen_toks, or spread the model with parallelize=True."
                    ) from error
            finally:
                steps.close()
            self._max_batch_size = loop.size // 2
            logger.warning("Out of memory: going on with %d samples at a time.", loop.size // 2)
            del loop, steps
            free_memory()
            for sample in pending:
                sample.restart()
