"""Faster float32 matrix products on x86 CPUs, through oneDNN's prepacked weights."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import nn

from lm_eval_analogy.decoding.devices import release_freed_memory
from lm_eval_analogy.decoding.held import SMALLEST_WEIGHT, Held

_TYPICAL_ROWS = 256


@contextmanager
def packed_linears(model: nn.Module) -> Iterator[None]:
    """Run the model's plain linear layers on packed weights, and put everything back afterwards.

    A packed weight replaces the original, so that the model takes no more memory. The model must
    therefore call its linear layers and never read their weights.
    """
    on_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    owners = Counter(id(weight) for _, weight in model.named_parameters(remove_duplicate=False))
    with ExitStack() as stack:
        if on_x86 and torch.backends.mkldnn.is_available():
            for module in model.modules():
                if (
                    type(module) is nn.Linear
                    and "forward" not in vars(module)  # accelerate's hooks live there
                    and not isinstance(module.weight, Held)
                    and module.weight.is_cpu
                    and module.weight.dtype == torch.float32
                    and module.weight.numel() >= SMALLEST_WEIGHT
                ):
                    _pack(module, stack, tied=owners[id(module.weight)] > 1)
        yield


def _pack(module: nn.Linear, stack: ExitStack, *, tied: bool) -> None:
    weight = module.weight
    packed = weight.detach()
    if not tied:  # the embedding needs a tied weight as it is, so oneDNN packs that on each call
        packed = torch.ops.mkldnn._reorder_linear_weight(packed, _TYPICAL_ROWS)

    def forward(x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = torch.ops.mkldnn._linear_pointwise(x, packed, module.bias, "none", [], "")
        return y

    def restore() -> None:
        if not weight.numel():
            weight.data = packed.to_dense()
            release_freed_memory()
        vars(module).pop("forward", None)

    stack.callback(restore)
    vars(module)["forward"] = forward
    if not tied:
        weight.data = weight.new_empty(0)
        release_freed_memory()
