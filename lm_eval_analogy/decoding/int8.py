"""Linear layers with 8-bit weights and activations, on x86 CPUs.

A few channels of a language model's activations are far larger than the rest, and would leave the
others no precision. So weights and activations are first turned by the same Hadamard rotation,
which spreads them out and leaves the product as it was. Each token has a scale of its own, and the
sums are integers, so a token's result does not depend on its batch.
"""

import math
from functools import cache

import torch
from torch import nn

_BLOCK = 128
_TYPICAL_ROWS = 256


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

    def __init__(self, weight: torch.Tensor, bits: int) -> None:
        super().__init__()
        weight = _rotated(weight.float())
        self._zero = 1 << (bits - 1)
        self._scales = _peaks(weight)[:, 0] / 127
        self._offsets = torch.zeros(len(weight), dtype=torch.long)
        codes = weight.div_(self._scales[:, None]).round_()
        # Given a zero point, oneDNN would sum the weights again at each call.
        self._shift = -self._zero * codes.sum(1) * self._scales
        self._packed = torch.ops.onednn.qlinear_prepack(
            codes.to(torch.int8), [_TYPICAL_ROWS, weight.shape[1]]
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = _rotated(x)
        step = _peaks(x) / (self._zero - 1)
        codes = x.div_(step).add_(self._zero + 0.5).to(torch.uint8)
        y: torch.Tensor = torch.ops.onednn.qlinear_pointwise(
            codes, 1.0, 0, self._packed, self._scales, self._offsets, self._shift,
            1.0, 0, torch.float32, "none", [], "",
        )  # fmt: skip
        return y.mul_(step)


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
