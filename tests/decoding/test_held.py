"""Weights in 16 and 8 bits against the same model in float32."""

import pytest
import torch
from transformers import AutoConfig

from lm_eval_analogy.decoding import held
from lm_eval_analogy.decoding.engine import Engine
from lm_eval_analogy.decoding.held import Held, hold
from lm_eval_analogy.decoding.int8 import exact_bits
from lm_eval_analogy.decoding.loading import causal_class, kept_narrow
from lm_eval_analogy.decoding.sample import Stop
from tests.decoding.test_loop import assert_matches_uncached
from tests.tiny import FAMILIES, family_model, prompts, samples_for, tiny_model, uncached

WIDE = {"hidden_size": 192, "intermediate_size": 384, "initializer_range": 0.05}
on_x86 = pytest.mark.skipif(not exact_bits(), reason="needs an x86 processor")


def loaded(folder, int8=False):
    """The model as we load it, and as transformers loads it in float32."""
    config = AutoConfig.from_pretrained(folder)
    with kept_narrow(str(folder), config):
        ours = causal_class(config).from_pretrained(folder, dtype=torch.float32)
    hold(ours, int8)
    return ours, causal_class(config).from_pretrained(folder, dtype=torch.float32)


def narrow(model):
    return {weight.source.dtype for weight in model.parameters() if isinstance(weight, Held)}


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "T5"])
def test_a_16_bit_checkpoint_gives_the_logits_of_float32(name, tmp_path, monkeypatch):
    monkeypatch.setattr(held, "SMALLEST_WEIGHT", 1)
    family_model(name).to(torch.bfloat16).save_pretrained(tmp_path)
    ours, plain = loaded(tmp_path)
    assert (narrow(ours), ours.dtype) == ({torch.bfloat16}, torch.float32)
    samples = samples_for(prompts((2, 9)), k=2, stop=Stop(4))
    assert_matches_uncached(ours, samples, reference=plain, atol=1e-3)


@pytest.mark.parametrize("scale", [1e-7, 1, 1e7])
def test_weights_outside_the_range_of_float16_keep_their_values(scale, monkeypatch):
    monkeypatch.setattr(held, "_PIECE", 1000)
    weight, x, bias = (
        (torch.randn(70, 64) * scale).bfloat16(),
        torch.randn(3, 5, 64),
        torch.ones(70),
    )
    torch.testing.assert_close(
        torch.nn.functional.linear(x, Held(weight, int8=False), bias * scale) / scale,
        x @ weight.float().T / scale + bias,
        atol=1e-4,
        rtol=0,
    )


def test_a_float32_checkpoint_is_not_narrowed_whatever_its_config_says(tmp_path):
    model = tiny_model("Llama", **WIDE)
    model.save_pretrained(tmp_path)
    model.config.dtype = torch.bfloat16
    model.config.save_pretrained(tmp_path)
    ours, _ = loaded(tmp_path)
    assert not narrow(ours)
    assert torch.equal(
        ours.model.layers[0].mlp.up_proj.weight, model.model.layers[0].mlp.up_proj.weight
    )


def test_a_change_to_a_held_weight_is_an_error_and_never_lost():
    weight = Held(torch.ones(4, 4, dtype=torch.float16), int8=False)
    for alias in (weight, weight.data, weight.detach()):
        with pytest.raises(TypeError, match="load it yourself"):
            alias.add_(1)


@on_x86
def test_8_bits_stay_close_and_keep_the_packed_loop(tmp_path):
    tiny_model("Llama", **WIDE).to(torch.float16).save_pretrained(tmp_path)
    ours, plain = loaded(tmp_path, int8=True)
    found, right = (uncached(model, prompts()[3]) for model in (ours, plain))
    assert 1e-3 < (found - right).norm() / right.norm() < 0.08
    with Engine(ours).ready() as way:
        assert way.kind == "packed"
