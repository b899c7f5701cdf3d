"""Linear layers with 8-bit weights and activations, on x86 CPUs.

A few channels of a language model's activations are far larger than the rest, and would leave the
others no precision. So weights and activations are first turned by the same Hadamard rotation,
which spreads them out and leaves the product as it was. Each token has a scale of its own, and the
sums are integers, so a token's result does not depend on its batch.
"""

import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache

import torch
from torch import nn

Product = Callable[[torch.Tensor], torch.Tensor]
_BLOCK = 128
_TYPICAL_ROWS = 256
BAND = 128
"""A weight is worked on in bands of this many rows, whose float32 copies stay in the cache."""


@cache
def _hadamard(size: int) -> torch.Tensor:
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), matrix)
    return matrix.div(size**0.5)


def _rotated(rows: torch.Tensor) -> torch.Tensor:
    size = math.gcd(rows.shape[-1], _BLOCK)
    return (rows.reshape(-1, size) @ _hadamard(size)).view(rows.shape)


class Int8Linear(nn.Module):
    """Has no bias. `bits` is the activations'."""

    def __init__(self, weight: torch.Tensor, bits: int, few_rows: bool = False) -> None:
        super().__init__()
        self._zero = 1 << (bits - 1)
        kernel = _fbgemm if few_rows and bits < 8 and has_fbgemm() else _onednn
        self._multiply = kernel(*_quantised(weight), self._zero)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = _rotated(x)
        step = _peaks(x) / (self._zero - 1)
        return self._multiply(x.div_(step)).mul_(step)


def _quantised(weight: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The rotated weight's 8-bit codes, and a scale for each row."""
    codes, scales = torch.empty(weight.shape, dtype=torch.int8), []
    for rows, coded in zip(weight.detach().split(BAND), codes.split(BAND), strict=True):
        turned = _rotated(rows.float())
        scales.append(_peaks(turned) / 127)
        coded.copy_(turned.div_(scales[-1]).round_())
    return codes, torch.cat(scales)[:, 0]


def _onednn(codes: torch.Tensor, scales: torch.Tensor, zero: int) -> Product:
    sums = torch.cat([rows.float().sum(1) for rows in codes.split(BAND)])
    shift = -zero * sums * scales  # given the zero, it would sum the codes at each call
    offsets = torch.zeros(len(codes), dtype=torch.long)
    packed = torch.ops.onednn.qlinear_prepack(codes, [_TYPICAL_ROWS, codes.shape[1]])
    return lambda x: torch.ops.onednn.qlinear_pointwise(
        x.add_(zero + 0.5).to(torch.uint8), 1.0, 0, packed, scales, offsets, shift,
        1.0, 0, torch.float32, "none", [], "",
    )  # fmt: skip


def _fbgemm(codes: torch.Tensor, scales: torch.Tensor, zero: int) -> Product:
    """The same sums. Without VNNI, up to three times as fast on few rows, but slower to pack."""
    offsets = torch.zeros(len(codes), dtype=torch.long)
    weight = torch._make_per_channel_quantized_tensor(codes, scales.double(), offsets, 0)
    packed = torch.ops.quantized.linear_prepack(weight, None)
    multiply = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32.default
    return lambda x: multiply(x, 1.0, zero, packed)


@cache
def has_fbgemm() -> bool:
    """torch warns, once, that its quantised tensors will go."""
    with warnings.catch_warnings(action="ignore"), suppress(AttributeError, RuntimeError):
        _fbgemm(*_quantised(torch.ones(8, 8)), 64)(torch.ones(1, 8))
        return True
    return False


def _peaks(rows: torch.Tensor) -> torch.Tensor:
    return torch.maximum(rows.amax(-1, keepdim=True), -rows.amin(-1, keepdim=True)).clamp_(1e-12)


@cache
def exact_bits() -> int | None:
    """The widest activations that this processor multiplies exactly, found by trial.

    Without VNNI, pairs of 8-bit products overflow 16 bits, and 7-bit ones do not.
    """
    if not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        return None
    extreme = _rotated(torch.ones(64, 2 * _BLOCK))  # every code is the largest
    for bits in (8, 7):
        try:
            if torch.allclose(Int8Linear(extreme, bits)(extreme), extreme @ extreme.T, rtol=1e-3):
                return bits
        except (AttributeError, RuntimeError):  # a torch without these operators
            return None
    return None
