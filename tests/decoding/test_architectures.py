"""Today's families against transformers' own `generate`. Needs torch and transformers alone."""

import pytest
import torch

from lm_eval_analogy.decoding.engine import Engine
from lm_eval_analogy.decoding.g2 import G2
from lm_eval_analogy.decoding.sample import Sample, Stop
from lm_eval_analogy.decoding.sampling import Sampler
from lm_eval_analogy.decoding.steering import Steering
from lm_eval_analogy.errors import InputError
from tests.decoding.test_loop import assert_matches_uncached, counted, looping, texts
from tests.tiny import DEVICES, FAMILIES, family_model, prompts, samples_for, tiny_model

PACKED = """
    GptOss Llama4Text Gemma4Text Mistral3 Gemma3Text Qwen2 GPTNeoX Olmo2 Mixtral DeepseekV3
""".split()  # noqa: SIM905
SHORT = Stop(10, frozenset(range(2, 8)))


def way_of(model):
    with Engine(model).ready() as way:
        return way


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", FAMILIES)
def test_greedy_text_is_that_of_generate(name, device):
    model, samples = family_model(name, device), samples_for(prompts((1, 9, 23)), 1, stop=Stop(14))
    assert way_of(model).kind == ("packed" if name in PACKED else "padded")
    Engine(model).decode(samples, Steering(Sampler(0)))
    for sample in samples:
        ids = torch.tensor(sample.contexts, device=device)
        expected = model.generate(ids, do_sample=False, max_new_tokens=14, eos_token_id=[-1])
        assert sample.tokens == expected[0, -14:].tolist()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", FAMILIES)
def test_sampled_rows_part_and_end_with_the_logits_of_an_uncached_pass(name, device):
    samples = samples_for(prompts((1, 9, 23)), k=3, stop=SHORT)
    assert_matches_uncached(family_model(name, device), samples, atol=2e-3, batch_size=7)


def test_with_its_own_cache_a_prompt_is_prefilled_once_and_the_batch_size_changes_nothing():
    model = family_model("Lfm2")
    passes = counted(model, samples_for(prompts((3, 9)), k=5, stop=Stop(3)))
    assert passes[0] == ((2, 13), 1)
    assert {shape[1] for shape, _ in passes[1:]} == {1}
    assert texts(model, batch_size=3) == texts(model)


def test_with_its_own_cache_g2_and_revisions_work_and_only_looping_is_refused():
    class Retracting(G2):
        def revise(self, sample):
            del sample.tokens[2 if (first := not sample.state) else len(sample.tokens) :]
            sample.state["revised"] = True
            return first

    def answers(model):
        samples = [Sample((p, (*p, 9), (*p, 8, 7)), n, stop=SHORT) for n, p in enumerate(prompts())]
        Engine(model).decode(samples, Steering(Sampler(), [Retracting(0.5)]))
        return [(sample.tokens, sample.spent) for sample in samples]

    model = family_model("Lfm2")
    expected = answers(model)
    with pytest.raises(InputError, match="no block of it can run twice"):
        texts(model, method=Steering(Sampler(), looping(2)))
    model.register_forward_hook(lambda module, args, output: type(output)(logits=output.logits))
    assert way_of(model).kind == "uncached"
    assert answers(model) == expected


def test_a_model_that_mixes_tokens_outside_attention_fails_the_trial_whatever_its_name():
    model = tiny_model("Llama")
    model.model.layers[0].mlp.register_forward_hook(lambda module, args, output: output.cumsum(1))
    assert way_of(model).kind == "uncached"
    assert_matches_uncached(model, samples_for(prompts((1, 9)), stop=SHORT))


def test_a_model_that_reads_its_weights_keeps_the_loop_and_loses_the_packed_products():
    model = tiny_model("Olmo2", hidden_size=256, intermediate_size=256, initializer_range=0.05)
    assert way_of(model).fast_products
    model.model.layers[0].mlp.register_forward_hook(lambda mlp, args, y: y @ mlp.up_proj.weight)
    assert way_of(model).kind == "packed"
    assert_matches_uncached(model, samples_for(prompts((1, 9)), stop=SHORT))
