"""A short trial that finds the fastest way to run a model that gives its own logits."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Literal

import torch
from transformers import PreTrainedModel

from lm_eval_analogy.decoding.decoder import Groups
from lm_eval_analogy.decoding.held import is_rounded
from lm_eval_analogy.decoding.layer_loop import Selection
from lm_eval_analogy.decoding.loop import Loop
from lm_eval_analogy.decoding.onednn import packed_linears
from lm_eval_analogy.decoding.own_cache import OwnCache, Uncached, uncached
from lm_eval_analogy.decoding.packed import Packed
from lm_eval_analogy.decoding.passes import Passes
from lm_eval_analogy.decoding.runner import PACKED, attention_by
from lm_eval_analogy.decoding.sample import Sample, Stop, Tokens
from lm_eval_analogy.decoding.sampling import Sampler
from lm_eval_analogy.decoding.steering import Steering
from lm_eval_analogy.log import logger

Kind = Literal["packed", "padded", "unpadded", "uncached"]
_Text = tuple[Tokens, Tokens]
"""A prompt and an answer."""
_EXACT, _ROUNDED = 1e-3, 0.05
_ATTENTION = {"full_attention", "sliding_attention", "chunked_attention"}


@dataclass
class Way:
    kind: Kind
    fast_products: bool
    graphs: bool = False
    token_bytes: Counter[torch.device] = field(default_factory=Counter)
    """What a token takes in the packed cache."""

    def passes(self, model: PreTrainedModel, capacity: int) -> Passes:
        if self.kind == "packed":
            return Packed(model, capacity, self.graphs)
        return (
            Uncached(model) if self.kind == "uncached" else OwnCache(model, self.kind == "padded")
        )

    def attention(self) -> str | None:
        return PACKED if self.kind == "packed" else None


@dataclass
class _Dictation(Steering):
    """Gives each sample a fixed answer, and keeps the logits on the way."""

    answers: dict[Sample, Tokens] = field(default_factory=dict)
    logits: dict[Sample, list[torch.Tensor]] = field(default_factory=dict)

    def choose(self, logits: torch.Tensor, groups: Groups) -> list[int]:
        for row, group in zip(logits, groups, strict=True):
            for sample in group:
                self.logits.setdefault(sample, []).append(row.float().clone())
        return [(*self.answers[s], 0)[s.spent] for group in groups for s in group]


def _ways(model: PreTrainedModel, fast: bool) -> Iterator[Way]:
    """The fastest first. In 16 bits a trial is too coarse to show a slight leak between rows, so a
    model that says that it mixes tokens outside attention is never packed."""
    layers = set(getattr(model.config.get_text_config(), "layer_types", None) or ())
    convolves = any(isinstance(m, torch.nn.Conv1d) for m in model.get_decoder().modules())
    mixes = model.config.is_encoder_decoder or convolves or layers - _ATTENTION
    if model._supports_attention_backend and not mixes:
        if model.device.type == "cuda":
            yield Way("packed", fast, graphs=True)
        yield Way("packed", fast)
    yield Way("padded", fast)
    yield Way("unpadded", fast)


def find_way(model: PreTrainedModel, products: ExitStack) -> Way:
    """If the way uses the fast products, they stay on until `products` is closed."""
    opening = (model.generation_config.bos_token_id or 0, 11, 12)
    long, short = (*opening, *range(13, 21)), (*opening, 21, 22)
    # A common start, prompts of two lengths, answers that part, and one that ends early.
    texts: list[_Text] = [(short, (23,)), (short, (24, 25)), (long, (26, 27))]
    expected, tolerance = _uncached(model, texts), _EXACT
    if is_rounded(model):
        # Layer by layer, rounding turns any slight difference into one of about this size.
        with model.get_input_embeddings().register_forward_hook(_nudge):
            tolerance = _ROUNDED + 3 * _error(_uncached(model, texts), expected)
    for fast in (True, False):
        if fast:
            products.enter_context(packed_linears(model))
        for way in _ways(model, fast):
            try:
                if (error := _error(_looped(model, way, texts), expected)) <= tolerance:
                    return way
                logger.debug("The trial of %s is off by %.2g.", way, error)
            except torch.OutOfMemoryError:
                raise
            except Exception as failure:  # the model's code is foreign, and may raise anything
                logger.debug("The trial of %s failed: %r", way, failure)
        products.close()
    logger.warning("This model's cache fails our trial, so it runs without one, which is slow.")
    return Way("uncached", fast_products=False)


def _nudge(module: torch.nn.Module, args: object, output: torch.Tensor) -> torch.Tensor:
    nudged = output.clone()
    nudged[..., ::2] *= 1 + torch.finfo(torch.bfloat16).eps
    return nudged


def _error(logits: torch.Tensor, right: torch.Tensor) -> float:
    """In standard deviations of the logits. An overflow is the sampler's to report."""
    finite = right.isfinite()
    spread = right[finite].std() + torch.finfo(right.dtype).tiny
    return float((logits - right)[finite].square().mean().sqrt() / spread) if finite.any() else 0.0


def _uncached(model: PreTrainedModel, texts: list[_Text]) -> torch.Tensor:
    with attention_by(model, "eager" if model._supports_attention_backend else None):
        return torch.cat([uncached(model, *text).float() for text in texts])


@torch.inference_mode()
def _looped(model: PreTrainedModel, way: Way, texts: list[_Text]) -> torch.Tensor:
    answers = {Sample((prompt,), 0, stop=Stop(len(answer) + 1)): answer for prompt, answer in texts}
    dictation, passes = _Dictation(Sampler(), answers=answers), way.passes(model, 256)
    with attention_by(model, way.attention()):
        Loop(passes, dictation, lambda done: None, len(answers)).run(answers, Selection())
    if isinstance(passes, Packed):
        way.token_bytes = passes.cache.token_bytes()
    return torch.stack([row for sample in answers for row in dictation.logits[sample]])
