"""`analogy-hf`: lm-eval's `hf` model, with generation on our decode loop."""

import copy
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from lm_eval.models.utils_hf import get_dtype

from lm_eval_analogy.caller import evaluating
from lm_eval_analogy.decoding.devices import choose_device
from lm_eval_analogy.decoding.engine import Engine
from lm_eval_analogy.decoding.held import hold
from lm_eval_analogy.decoding.int8 import exact_bits
from lm_eval_analogy.decoding.layer_loop import divergence
from lm_eval_analogy.decoding.loading import causal_class, default_dtype, hub_commit, kept_narrow
from lm_eval_analogy.decoding.templates import (
    end_tokens,
    hides_template,
    load_tokenizer,
    template_arguments,
)
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.harness.backends import loaded_origin
from lm_eval_analogy.harness.requests import OurModel
from lm_eval_analogy.hosted.keys import refuse_secrets
from lm_eval_analogy.models.local import LocalWriter
from lm_eval_analogy.recipe import Origin
from lm_eval_analogy.storage.hashing import stamp

_CHANGING_WEIGHTS = """
    autogptq delta device_map gguf_file gptqmodel load_in_4bit load_in_8bit peft
    quantization_config variant
""".split()  # noqa: SIM905
"""With these, the model's weights are not the plain checkpoint's as they lie."""
_LOCATING = ("revision", "subfolder", "cache_dir", "local_files_only")


def _batch_size(name: str, value: object) -> int | None:
    if value is None or str(value).startswith("auto"):
        return None
    if not str(value).isdecimal() or not int(str(value)):
        raise InputError(f"{name} must be a positive whole number or auto, and not {value}.")
    return int(str(value))


class AnalogyHF(OurModel, HFLM):
    """Takes `hf`'s arguments, and `resume`. A batch size of 1, lm-eval's default, means automatic."""

    writer: LocalWriter
    chat_template_args: dict[str, Any]
    _default_tokens = 256
    _narrow = False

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
        sizes = None if size == 1 else size, _batch_size("max_batch_size", max_batch_size)
        named = isinstance(pretrained, str)
        given = {"pretrained": pretrained} | kwargs
        self.arguments = {n: v for n, v in given.items() if isinstance(v, str | int | float | dict)}
        if (chosen := choose_device(device)) != (device or "cuda"):
            kwargs["parallelize"] = False
        kwargs.setdefault("dtype", default_dtype(on_cpu=chosen == "cpu"))
        int8 = kwargs["dtype"] == "int8"
        if int8 and not (named and chosen == "cpu" and exact_bits()):
            raise InputError(
                "dtype=int8 needs an x86 CPU and a model's name. On a GPU, give a checkpoint that "
                "bitsandbytes has quantised."
            )
        loading = kwargs | {"dtype": "float32"} if int8 else kwargs
        with evaluating(pretrained):
            try:
                HFLM.__init__(
                    self, pretrained=pretrained, device=chosen, batch_size=batch_size or 1,
                    max_batch_size=max_batch_size or 64, **loading,
                )  # fmt: skip
            except (OSError, TypeError, ValueError, AttributeError) as error:
                raise InputError(f"Cannot load the model. Check --model_args. {error}") from error
        if self._narrow or int8:
            hold(self.model, int8)
        engine = Engine(self.model, *sizes, max_length=self._max_length)
        self.chat_template_args = template_arguments(self.tokenizer, self.chat_template_args)
        if accelerator := getattr(self, "accelerator", None):
            # HFLM counts ranks only on several GPUs, and from 0 again on each machine.
            self._rank, self._world_size = accelerator.process_index, accelerator.num_processes
        self.writer = LocalWriter(
            engine,
            self.tokenizer,
            self.tok_encode,
            end_tokens(self.model, self.tokenizer, self.chat_template_args),
            self.think_end_token,
            resume,
            self._former_identity(kwargs) if named else None,
        )

    def _former_identity(self, kwargs: dict[str, Any]) -> list[Any]:
        name = self.config.name_or_path
        weights = [stamp(Path(str(path))) for path in (name, self.peft, self.delta) if path]
        shaping = {k: v for k, v in kwargs.items() if isinstance(v, str | int | float | dict)}
        template = template_arguments(None, kwargs.get("chat_template_args"))
        return [
            name,
            hub_commit(name, kwargs),
            weights,
            self.model.dtype,
            shaping | {"chat_template_args": template},
        ]

    def _create_model(self, pretrained: str, **options: Any) -> None:
        if self.backend == "causal":
            self.AUTO_MODEL_CLASS = causal_class(self.config)
        self._narrow = (
            self.device.type == "cpu"
            and get_dtype(options["dtype"]) == torch.float32
            and not any(options.get(name) for name in _CHANGING_WEIGHTS)
        )
        where = {name: options[name] for name in _LOCATING if name in options}
        with kept_narrow(pretrained, self.config, **where) if self._narrow else nullcontext():
            super()._create_model(pretrained, **options)

    def _create_tokenizer(self, pretrained: Any, tokenizer: Any, **options: Any) -> None:
        if tokenizer and not isinstance(tokenizer, str) and not hides_template(tokenizer):
            # lm-eval gives a tokenizer a padding token, and this one is the caller's.
            self.tokenizer = tokenizer if tokenizer.pad_token else copy.deepcopy(tokenizer)
            return
        super()._create_tokenizer(
            pretrained, getattr(tokenizer, "name_or_path", tokenizer), **options
        )
        if hides_template(self.tokenizer):
            where = {name: options[name] for name in ("revision", "subfolder") if options.get(name)}
            name = tokenizer or (pretrained if isinstance(pretrained, str) else self.model)
            self.tokenizer = load_tokenizer(getattr(name, "name_or_path", name), **where)

    def origin(self) -> Origin:
        return loaded_origin(self, Origin.of("analogy-hf", self.arguments))

    def generate_until(self, requests: list[Instance], disable_tqdm: bool = False) -> list[str]:
        with evaluating(self.model):
            return super().generate_until(requests, disable_tqdm)

    def _model_call(self, *args: Any, **kwargs: Any) -> Any:
        with evaluating(self.model):
            return super()._model_call(*args, **kwargs)

    def loop_divergence(self, texts: Sequence[str], depth: float) -> float:
        """The mean KL divergence of the looped model from the plain one, on these texts."""
        return divergence(self.model, [self.tok_encode(text) for text in texts], depth)
