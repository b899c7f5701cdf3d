import numpy as np
import pytest
import torch

from lm_eval_analogy.decoding.randomness import derive, sample_key, uniforms
from lm_eval_analogy.decoding.sampling import Sampler, entropy
from lm_eval_analogy.errors import RunError
from tests.tiny import DEVICES

RULES = [
    {},
    {"top_k": 1},
    {"top_k": 3},
    {"top_k": 20},
    {"top_k": 5000},
    {"top_p": 0.9},
    {"top_p": 0.05},
    {"min_p": 0.1},
    {"min_p": 1.0},
    {"top_n_sigma": 1.0},
    {"top_n_sigma": 2.5, "top_k": 40, "top_p": 0.8, "min_p": 0.05},
    {"top_p": 0.5, "min_p": 0.02},
]


def by_definition(logits, temperature, top_k=0, top_p=1.0, min_p=0.0, top_n_sigma=0.0):
    """The distribution, by sorting, one rule after the other."""
    z = logits.double().clone()
    if top_n_sigma:
        z[z < z.max() - top_n_sigma * z[z.isfinite()].std()] = -torch.inf
    z /= temperature
    if top_k:
        z[z.argsort(descending=True)[top_k:]] = -torch.inf
    if top_p < 1:
        p, order = z.softmax(0).sort(descending=True)
        z[order[p.cumsum(0) - p >= top_p]] = -torch.inf
    p = z.softmax(0)
    z[p < min_p * p.max()] = -torch.inf
    return z.softmax(0)


def draws(sampler, logits, count):
    keys = derive(np.arange(count, dtype=np.uint64), 0)
    return torch.tensor(sampler.draw(logits[None], np.zeros(count, dtype=np.int64), keys))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("banned", [False, True])
@pytest.mark.parametrize("rules", RULES, ids=str)
def test_draws_follow_the_definition(rules, banned, device):
    logits = 3 * torch.randn(700, generator=torch.Generator().manual_seed(0))
    if banned:
        logits[::7] = -torch.inf
    expected = by_definition(logits, 1.5, **rules) * 20_000
    tokens = draws(Sampler(1.5, **rules), logits.to(device), 20_000)
    counts = torch.bincount(tokens, minlength=len(logits))

    assert not counts[expected == 0].any()
    assert counts[expected > 15].all()
    common = expected >= 10
    observed = torch.cat([counts[common], counts[~common].sum()[None]])
    wanted = torch.cat([expected[common], expected[~common].sum()[None].clamp(min=1e-9)])
    chi_square = ((observed - wanted) ** 2 / wanted).sum()
    p_value = torch.special.gammaincc(common.sum() / 2, chi_square / 2)
    assert p_value > 1e-3


@pytest.mark.parametrize("rules", RULES[1:], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_each_rule_keeps_exactly_its_set(rules, seed):
    logits = torch.rand(300, generator=torch.Generator().manual_seed(seed)) * 3
    kept = by_definition(logits, 1.5, **rules).nonzero().flatten()
    assert draws(Sampler(1.5, **rules), logits, 20_000).unique().tolist() == kept.tolist()


@pytest.mark.parametrize("rules", RULES, ids=str)
def test_a_draw_does_not_depend_on_the_other_rows(rules):
    logits = 3 * torch.randn(50, 49152, generator=torch.Generator().manual_seed(0))
    rows = np.repeat(np.arange(50), 2)
    keys, sampler = derive(np.arange(100, dtype=np.uint64), 5), Sampler(1.5, **rules)
    alone = [sampler.draw(logits[[r]], rows[:1], keys[[i]])[0] for i, r in enumerate(rows)]
    assert sampler.draw(logits, rows, keys) == alone


def test_temperature_zero_is_greedy():
    assert draws(Sampler(0), torch.tensor([0.0, 2.0, 1.9]), 50).unique().tolist() == [1]


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_logits_that_overflowed_are_an_error(value):
    with pytest.raises(RunError, match="bfloat16"):
        draws(Sampler(), torch.tensor([0.0, value]), 1)


def test_entropy_survives_float16_and_banned_tokens():
    logits = torch.tensor([[0, 0, -60, -torch.inf]], dtype=torch.float16)
    assert entropy(logits).item() == pytest.approx(np.log(2))


def test_random_numbers_are_splitmix64_and_uniform():
    assert derive(np.zeros(1, dtype=np.uint64), 0)[0] == 0xE220A8397B1DCDAF
    keys = np.array([sample_key(1, "a", i) for i in range(5000)], dtype=np.uint64)
    first, second = uniforms(derive(keys, 0)), uniforms(derive(keys, 1))
    assert np.abs(np.sort(first) - np.linspace(0, 1, 5000)).max() < 0.03
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.05
