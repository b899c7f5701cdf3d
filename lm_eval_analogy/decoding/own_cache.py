"""Passes for a model that cannot be packed: one with a recurrent state, an encoder, or attention
of its own making."""

import inspect
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel

from lm_eval_analogy.decoding.cache import Path
from lm_eval_analogy.decoding.devices import input_device, upload
from lm_eval_analogy.decoding.passes import Branch, Passes
from lm_eval_analogy.decoding.sample import Sample, Tokens
from lm_eval_analogy.decoding.sizing import sizes_for

_CACHE_NAMES = ("cache", "cache_params")


def _decoder_start(model: PreTrainedModel) -> int:
    config = model.generation_config
    start = config.decoder_start_token_id
    return int(config.bos_token_id if start is None else start)


@torch.inference_mode()
def uncached(model: PreTrainedModel, context: Tokens, answer: Sequence[int]) -> torch.Tensor:
    """The logits after the context and after each token of the answer, the slow and obvious way."""
    inputs = {"input_ids": [*context, *answer]}
    if model.config.is_encoder_decoder:
        inputs = {"input_ids": [*context], "decoder_input_ids": [_decoder_start(model), *answer]}
    tensors = {name: upload(np.array([ids]), input_device(model)) for name, ids in inputs.items()}
    logits: torch.Tensor = model(**tensors, use_cache=False).logits[0, -1 - len(answer) :]
    return logits


class Uncached(Passes):
    """The last resort: every token of every row is computed again at each step."""

    overlap_rows, rewinds = sys.maxsize, True

    def __init__(self, model: PreTrainedModel) -> None:
        self._model, self.rows = model, sizes_for(model).padded_rows

    def open(self, live: Sequence[Branch], ended: Sequence[Branch], expected: float) -> bool:
        return True

    def place(self, samples: list[Sample], alone: bool) -> list[Path] | None:
        return [np.zeros(1, np.int32) for _ in samples[0].contexts]

    def prepare(self, batch: Sequence[Branch]) -> Callable[[], torch.Tensor]:
        rows = [
            (c, branch.samples[0].tokens) for branch in batch for c in branch.samples[0].contexts
        ]
        return lambda: torch.stack([uncached(self._model, *row)[-1] for row in rows])


class OwnCache(Passes):
    """Prompts start together, each prefilled once, and the next ones wait until all have ended. A
    row's place is its index in the model's cache, whose rows are copied as answers part.

    Unless `padded`, only texts of one length run together.
    """

    overlap_rows, rewinds = sys.maxsize, False

    def __init__(self, model: PreTrainedModel, padded: bool) -> None:
        self._model, self._padded = model, padded
        self._device, self._sizes = input_device(model), sizes_for(model)
        self.rows = self._sizes.padded_rows
        inner = getattr(model, "get_base_model", lambda: model)()
        self._takes = inspect.signature(inner.forward).parameters
        self._cache_name = next(filter(self._takes.__contains__, _CACHE_NAMES), "past_key_values")
        # A purely recurrent model wants a mask for its prompts alone.
        self._attends = hasattr(model.config.get_text_config(), "num_attention_heads")
        self._seq2seq = model.config.is_encoder_decoder

    def open(self, live: Sequence[Branch], ended: Sequence[Branch], expected: float) -> bool:
        if not live:
            self._cache: Any = None
            self._joined: list[Sample] = []
            self._joined_rows = self._longest = 0
        return not live

    def place(self, samples: list[Sample], alone: bool) -> list[Path] | None:
        first = samples[0]
        self._joined.append(first)
        self._joined_rows += len(samples) * len(first.contexts)
        self._longest = max(self._longest, max(map(len, first.contexts)) + first.stop.max_tokens)
        lengths = {len(c) + len(sample.tokens) for sample in self._joined for c in sample.contexts}
        if not alone and (
            self._joined_rows * self._longest > self._sizes.padded_tokens
            or (len(lengths) > 1 and not self._padded)
            or (self._seq2seq and len(first.tokens) != len(self._joined[0].tokens))
        ):
            return None
        return [np.zeros(1, np.int32) for _ in first.contexts]

    def prepare(self, batch: Sequence[Branch]) -> Callable[[], torch.Tensor]:
        places = [place for branch in batch for place in branch.places]
        order = np.concatenate(places).astype(np.int64)
        for index, place in enumerate(places):
            place[0] = index
        rows = [
            (c, branch.samples[0].tokens) for branch in batch for c in branch.samples[0].contexts
        ]
        if not self._padded and len({len(c) + len(answer) for c, answer in rows}) > 1:
            return Uncached(self._model).prepare(batch)  # one sample's contexts differ in length
        if self._cache is None:
            return partial(self._prefill, rows)
        return partial(self._decode, order, [answer[-1:] for _, answer in rows])

    def _prefill(self, rows: list[tuple[Tokens, list[int]]]) -> torch.Tensor:
        texts = [context if self._seq2seq else (*context, *answer) for context, answer in rows]
        lengths = np.array([len(text) for text in texts])[:, None]
        real = np.arange(lengths.max()) < lengths
        real = real if self._seq2seq else real[:, ::-1]
        ids = np.zeros(real.shape, np.int64)
        ids[real] = np.concatenate(texts)
        self._mask = upload(real.astype(np.int64), self._device)
        if not self._seq2seq:
            return self._call(ids)
        encoder = self._model.get_encoder()
        self._encoded = encoder(input_ids=upload(ids, self._device), attention_mask=self._mask)
        return self._call(np.array([[_decoder_start(self._model), *answer] for _, answer in rows]))

    def _decode(self, order: np.ndarray[Any, Any], latest: list[list[int]]) -> torch.Tensor:
        if not np.array_equal(order, np.arange(len(self._mask))):
            index = upload(order, self._device)
            self._cache.reorder_cache(index)
            self._mask = self._mask[index]
            if self._seq2seq:
                self._encoded.last_hidden_state = self._encoded.last_hidden_state[index]
        if not self._seq2seq:
            self._mask = torch.nn.functional.pad(self._mask, (0, 1), value=1)
        return self._call(np.array(latest))

    def _call(self, ids: np.ndarray[Any, Any]) -> torch.Tensor:
        tokens = upload(ids, self._device)
        inputs: dict[str, Any] = {self._cache_name: self._cache, "use_cache": True}
        if self._seq2seq:
            inputs |= {"decoder_input_ids": tokens, "encoder_outputs": self._encoded}
        else:
            positions = (self._mask.cumsum(1)[:, -ids.shape[1] :] - 1).clamp_(min=0)
            wanted = {"input_ids": tokens, "position_ids": positions, "logits_to_keep": 1}
            inputs |= {name: value for name, value in wanted.items() if name in self._takes}
        if self._padded and (self._attends or self._cache is None):
            inputs["attention_mask"] = self._mask
        output = self._model(**inputs)
        self._cache = output[self._cache_name]
        logits: torch.Tensor = output.logits[:, -1]
        return logits
