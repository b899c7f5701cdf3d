"""Hidden states from the tree of prefixes, and the 8-bit products, against the plain way."""

import pytest
import torch

from lm_eval_analogy.decoding.int8 import Int8Linear, exact_bits
from lm_eval_analogy.decoding.reading import Reader
from tests.tiny import DEVICES, prompts, tiny_model


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("room", [1, 30, 1000])
@torch.inference_mode()
def test_states_are_those_of_each_text_alone(room, device):
    model, opening = tiny_model("Llama", device), (1, 9, 8, 7)
    trees = [(stem, prompts((2, 11, 5), shared=())) for stem in prompts((3, 17), shared=())]
    passes = Reader(model, opening, [1, 2]).read(trees, room)
    texts = [(stem, leaf) for stem, leaves in trees for leaf in leaves]
    for (stem, leaf), found in zip(texts, [pair for part in passes for pair in part], strict=True):
        ids = torch.tensor([[*opening, *stem, *leaf]], device=device)
        states = torch.cat(model(ids, output_hidden_states=True).hidden_states[1:3]).cpu()
        torch.testing.assert_close(
            torch.cat(found, 1), states[:, len(opening) :], atol=1e-4, rtol=0
        )


@pytest.mark.skipif(not exact_bits(), reason="needs an x86 processor")
def test_8_bit_products_are_close_and_do_not_depend_on_the_batch():
    torch.manual_seed(0)
    weight, x = torch.randn(64, 256), torch.randn(40, 256)
    x[:, 3] *= 100  # as a few channels of a language model are
    layer = Int8Linear(weight, exact_bits())
    assert (layer(x) - x @ weight.T).norm() < 0.02 * (x @ weight.T).norm()
    torch.testing.assert_close(layer(x[:3]), layer(x)[:3], atol=0.1, rtol=0)


@pytest.mark.skipif(not exact_bits(), reason="needs an x86 processor")
@torch.inference_mode()
def test_8_bit_states_are_the_same_to_the_bit_in_any_batch():
    model = tiny_model("Llama", hidden_size=256, intermediate_size=256)
    for name, module in list(model.model.named_modules()):
        if isinstance(module, torch.nn.Linear):
            model.model.set_submodule(name, Int8Linear(module.weight, exact_bits()))
    trees = [(stem, prompts((5, 40, 13, 7), shared=())) for stem in prompts((6, 21), shared=())]
    reader = Reader(model, prompts((100,))[0], [3])
    alone, *batched = (
        torch.cat([states for part in reader.read(trees, room) for _, states in part], 1)
        for room in (1, 60, 1000)
    )
    assert all(torch.equal(states, alone) for states in batched)
