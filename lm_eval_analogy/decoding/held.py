"""Weights that are held in 16 or 8 bits on a CPU, and that a model sees as float32.

A linear layer's product and an embedding's lookup use the narrow form. Whatever else a model does
with such a weight, it does with a float32 copy, so every architecture gets the right numbers.
"""

import ctypes
import mmap
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Self

import torch
from torch import nn
from torch.nn.functional import embedding, linear
from torch.utils._pytree import tree_map_only
from tqdm import tqdm

from lm_eval_analogy.decoding.devices import release_freed_memory
from lm_eval_analogy.decoding.int8 import BAND, Int8Linear, Product, exact_bits, has_fbgemm

SMALLEST_WEIGHT = 1 << 16
"""Below this many elements, calling a fast product costs more than it saves."""
_PIECE = 1 << 25  # elements; packing to 16 bits takes a float32 copy of one
_PACKERS = 4
_MADV_PAGEOUT = 21


class Held(torch.Tensor):
    source: torch.Tensor
    int8: bool
    _products: list[Product] | None

    def __new__(cls, source: torch.Tensor, int8: bool) -> Self:
        held: Self = cls._make_wrapper_subclass(cls, source.shape, dtype=torch.float32)
        held.source, held.int8, held._products = source, int8, None
        vars(held)["_is_param"] = True
        return held

    def __init__(self, source: torch.Tensor, int8: bool) -> None:
        pass

    def products(self) -> list[Product]:
        """One for each piece of the weight's rows."""
        if self._products is None:
            pieces = self.source.chunk(-(-self.source.numel() // _PIECE))
            self._products = [_product(piece, self.int8) for piece in pieces]
        return self._products

    def drop(self) -> None:
        self.source, self._products = torch.empty(0), None

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in (linear, embedding) and len(args) > 1 and isinstance(weight := args[1], Held):
            if func is embedding:
                return embedding(args[0], weight.source, *args[2:], **kwargs).float()
            if not (torch.is_grad_enabled() and args[0].requires_grad):
                parts = [product(args[0]) for product in weight.products()]
                output = torch.cat(parts, -1) if len(parts) > 1 else parts[0]
                bias = args[2] if len(args) > 2 else kwargs.get("bias")
                return output if bias is None else output + bias
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **kwargs)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        if func is torch.ops.aten.detach.default:
            return Held(args[0].source, args[0].int8)
        if func._schema.is_mutable and isinstance(args[0], Held):
            raise TypeError("To change a model's weights, load it yourself and pass it in.")
        args, kwargs = tree_map_only(Held, lambda held: held.source.float(), (args, kwargs or {}))
        return func(*args, **kwargs)


def _product(source: torch.Tensor, int8: bool) -> Product:
    """The fast one if it passes a trial. torch may lack it, and float16 a weight's range."""

    def plain(x: torch.Tensor) -> torch.Tensor:
        return linear(x, source.float())

    probe = torch.randn(1, source.shape[1], generator=torch.Generator().manual_seed(0))
    right = torch.cat([linear(probe, rows.float()) for rows in source.split(BAND)], 1)
    for make, tolerance in [(_eight_bits, 0.1)] * int8 + [(_sixteen_bits, 2e-5)]:
        with suppress(AttributeError, RuntimeError):
            fast = make(source)
            if (fast(probe) - right).norm() <= tolerance * right.norm():
                _page_out(source)
                return fast
    return plain


def _eight_bits(weight: torch.Tensor) -> Product:
    return Int8Linear(weight, exact_bits() or 7, few_rows=True).forward


def _sixteen_bits(weight: torch.Tensor) -> Product:
    packed = torch.ops.quantized.linear_prepack_fp16(weight.float(), None)
    multiply = torch.ops.quantized.linear_dynamic_fp16.default
    return lambda x: multiply(x, packed)


def _page_out(source: torch.Tensor) -> None:
    """A checkpoint's mapped pages leave the memory, and come back if they are read again."""
    if sys.platform == "linux":
        start = source.data_ptr() // mmap.PAGESIZE * mmap.PAGESIZE
        size = source.data_ptr() + source.nbytes - start
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), _MADV_PAGEOUT)


def can_hold(module: nn.Module, name: str, weight: torch.Tensor) -> bool:
    fitting = name == "weight" and weight.numel() >= SMALLEST_WEIGHT
    return fitting and isinstance(module, nn.Linear | nn.Embedding)


def hold(model: Any, int8: bool) -> None:
    """Replace the weights that were loaded in 16 bits, and for `int8` the other large ones too."""
    if int8:
        has_fbgemm()  # here, because it may not run in several threads
    held: dict[int, Held] = {}
    for module in model.modules():
        for name, weight in module.named_parameters(recurse=False):
            if weight.itemsize == 2 or (int8 and can_hold(module, name, weight)):
                module._parameters[name] = held.setdefault(id(weight), Held(weight.detach(), int8))
    # The others, such as those that read images, are packed if they are ever used.
    used = [*model.get_decoder().modules(), model.get_output_embeddings()]
    layers = (module.weight for module in used if isinstance(module, nn.Linear))
    weights = {id(weight): weight for weight in layers if isinstance(weight, Held)}.values()
    with ThreadPoolExecutor(min(_PACKERS, torch.get_num_threads())) as pool:
        packing = pool.map(Held.products, sorted(weights, key=torch.numel, reverse=True))
        for _ in tqdm(packing, "Packing weights", len(weights), leave=False, delay=2):
            release_freed_memory()


def is_rounded(model: nn.Module) -> bool:
    """Whether its arithmetic may be coarser than float32's, as it is on many accelerators."""
    return any(
        weight.int8 if isinstance(weight, Held) else weight.itemsize < 4 or weight.is_cuda
        for weight in model.parameters()
    )
