"""Whether the decode loop reproduces a model, and up to what length."""

from dataclasses import dataclass, field

import torch
from transformers import PreTrainedModel

from lm_eval_analogy.decoding.decoder import Groups
from lm_eval_analogy.decoding.loop import Loop, Stop
from lm_eval_analogy.decoding.runner import (
    PACKED,
    UnsupportedModelError,
    attention_by,
    input_device,
)
from lm_eval_analogy.decoding.sample import Sample
from lm_eval_analogy.decoding.sampling import Sampler
from lm_eval_analogy.decoding.steering import Steering

_TESTED = ("gemma2", "gpt2", "llama", "mistral", "phi3", "qwen3")


def is_tested(model: PreTrainedModel) -> bool:
    """Whether the test suite covers this very modelling code."""
    return type(model).__module__ in {f"transformers.models.{n}.modeling_{n}" for n in _TESTED}


def context_limit(model: PreTrainedModel) -> int | None:
    """The longest sequence that the loop can run, if the model states one."""
    config = model.config.get_text_config()
    rope = getattr(config, "rope_parameters", None) or {}
    limits = [getattr(config, "max_position_embeddings", None)]
    if rope.get("rope_type") == "longrope":
        # Past this length the model changes its frequencies for every row of a batch at once.
        limits.append(rope["original_max_position_embeddings"])
    return min(filter(None, limits), default=None)


@dataclass
class Recorder(Steering):
    """Plain sampling that keeps the logits behind each token."""

    logits: dict[Sample, list[torch.Tensor]] = field(default_factory=dict)

    def choose(self, logits: torch.Tensor, groups: Groups) -> list[int]:
        for row, group in zip(logits, groups, strict=True):
            for sample in group:
                self.logits.setdefault(sample, []).append(row.float().clone())
        return super().choose(logits, groups)


def check_supported(model: PreTrainedModel) -> None:
    """Refuse a model unless a short run of the loop gives the logits of an uncached pass."""
    if is_tested(model):
        return
    config = model.config.get_text_config()
    if model.config.is_encoder_decoder:
        raise UnsupportedModelError("it has an encoder")
    kinds = set(getattr(config, "layer_types", None) or ())
    if others := kinds - {"full_attention", "sliding_attention"}:
        raise UnsupportedModelError(f"it has layers of type {', '.join(sorted(others))}")
    if getattr(model, "_is_stateful", False):
        raise UnsupportedModelError("it keeps a recurrent state")
    if not getattr(model, "_supports_attention_backend", False):
        raise UnsupportedModelError("it does not use transformers' attention interface")

    opening = (model.generation_config.bos_token_id or 0, 11, 12)
    prompts = [(*opening, *range(start, stop)) for start, stop in ((13, 20), (20, 23))]
    samples = [Sample((prompt,), key) for key, prompt in enumerate(prompts)]
    recorder = Recorder(Sampler())
    try:
        with attention_by(model, PACKED):
            list(Loop(model, samples, recorder, Stop(3), size=len(samples)).run())
    except (TypeError, AttributeError, IndexError, RuntimeError) as error:
        raise UnsupportedModelError(f"a trial run failed ({error})") from error
    tolerance = 1e-3 if model.dtype == torch.float32 else 0.15
    for sample in samples:
        ids = torch.tensor([[*sample.contexts[0], *sample.tokens[:-1]]], device=input_device(model))
        with attention_by(model, "eager"), torch.inference_mode():
            expected = model(input_ids=ids, use_cache=False).logits[0, -3:].float()
        error_size = (torch.stack(recorder.logits[sample]) - expected).square().mean().sqrt()
        if not error_size <= tolerance * expected.std():
            raise UnsupportedModelError("a trial run differed from an uncached forward pass")
