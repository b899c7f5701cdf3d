"""The decode loop against uncached forward passes. Needs torch, transformers and pytest alone."""

import random
from dataclasses import dataclass

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from lm_eval_analogy.decoding import loop
from lm_eval_analogy.decoding.decoder import Decoder
from lm_eval_analogy.decoding.engine import Engine
from lm_eval_analogy.decoding.loop import Stop
from lm_eval_analogy.decoding.runner import UnsupportedModelError
from lm_eval_analogy.decoding.sampling import Sampler
from lm_eval_analogy.decoding.steering import Steering
from lm_eval_analogy.decoding.support import Recorder
from lm_eval_analogy.errors import InputError, RunError
from tests.tiny import ARCHITECTURES, DEVICES, prompts, samples_for, tiny_model, uncached

STOP = Stop(36, frozenset({2, 3, 4}))


def looping(block):
    decoder = Decoder()
    decoder.loop_block = block
    return [decoder] if block else []


def assert_matches_uncached(
    model, samples, stop=STOP, temperature=0.5, atol=2e-4, reference=None, **options
):
    recorder = Recorder(Sampler(temperature), looping(options.pop("loop_block", None)))
    Engine(model, **options).decode(samples, recorder, stop)
    for sample in samples:
        (prompt,) = sample.contexts
        expected = uncached(reference or model, [*prompt, *sample.tokens])[len(prompt) - 1 :]
        actual = torch.stack(recorder.logits[sample])
        assert len(actual) == sample.spent == len(sample.tokens) + (not sample.truncated)
        torch.testing.assert_close(actual, expected[: len(actual)], atol=atol, rtol=0)


def texts(model, seed=0, method=None, **options):
    samples = samples_for(prompts(), k=5, seed=seed)
    Engine(model, **options).decode(samples, method or Steering(Sampler(0.7)), STOP)
    return [sample.tokens for sample in samples]


@pytest.fixture
def passes(monkeypatch):
    """The number of tokens in each forward pass, and whether it was a prefill."""
    seen, forward = [], loop.forward

    def counting(model, tokens, step, keep=0):
        seen.append((len(tokens), bool(keep)))
        return forward(model, tokens, step, keep)

    monkeypatch.setattr(loop, "forward", counting)
    return seen


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("batch_size", [None, 4])
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_logits_equal_an_uncached_pass(name, batch_size, device):
    assert_matches_uncached(tiny_model(name, device), samples_for(prompts()), batch_size=batch_size)


@pytest.mark.parametrize("device", DEVICES)
def test_logits_equal_an_uncached_pass_on_smollm2(device):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).to(device)
    tokenizer = AutoTokenizer.from_pretrained(name)
    contexts = [
        tuple(tokenizer.encode(f"Write an analogy for this sentence: {text}\nAnswer:"))
        for text in ("Time flies.", "The farmer left the field fallow for a year and gained by it.")
    ]
    weights = {name: weight.clone() for name, weight in model.state_dict().items()}
    assert_matches_uncached(model, samples_for(contexts), Stop(18), 0.7, atol=1e-3)
    assert all(torch.equal(weight, weights[name]) for name, weight in model.state_dict().items())


@pytest.mark.parametrize("seed", range(12))
def test_random_workloads_equal_an_uncached_pass(seed):
    rng = random.Random(seed)
    lengths = [rng.choice([0, 1, 2, 15, 16, 17, 33, 300]) for _ in range(rng.randint(1, 8))]
    contexts = prompts(lengths, shared=(1,) * rng.choice([1, 2, 17]))
    contexts += [contexts[0][: rng.randint(1, len(contexts[0]))], (9,)][: rng.randint(0, 2)]
    assert_matches_uncached(
        tiny_model(rng.choice(ARCHITECTURES)),
        samples_for(contexts, k=rng.choice([1, 2, 7])),
        Stop(rng.choice([1, 16, 17, 35]), frozenset(range(2, 8))),
        temperature=rng.choice([0, 0.2, 1.0]),
        batch_size=rng.choice([None, 1, 3, 9]),
    )


@pytest.mark.parametrize("device", DEVICES)
def test_half_precision_stays_close(device):
    model = tiny_model("Llama", device, initializer_range=0.05).to(torch.bfloat16)
    assert_matches_uncached(model, samples_for(prompts()), atol=0.05)


@pytest.mark.parametrize("device", DEVICES)
def test_a_seed_gives_the_same_samples_at_any_batch_size(device):
    model = tiny_model("Llama", device)
    expected = texts(model)
    assert len({tuple(tokens) for tokens in expected}) > 20
    for size in (1, 2, 7):
        assert texts(model, batch_size=size) == expected
    assert sum(a != b for a, b in zip(texts(model, seed=1), expected, strict=True)) > 20


@pytest.mark.parametrize("batch_size", [None, 2])
def test_each_prompt_and_their_common_start_are_computed_once(passes, batch_size):
    contexts = prompts((3, 9, 23), shared=(1, 5, 6, 7))
    Engine(tiny_model("Llama"), batch_size).decode(
        samples_for(contexts, 5), Steering(Sampler()), STOP
    )
    assert sum(count for count, prefill in passes if prefill) == 4 + 2 + 8 + 22


def test_finished_and_identical_rows_cost_nothing(passes):
    samples = samples_for(prompts(), k=6)
    Engine(tiny_model("Llama")).decode(samples, Steering(Sampler(0.3)), STOP)
    distinct = {(s.contexts, tuple(s.tokens[:n])) for s in samples for n in range(s.spent)}
    assert sum(count for count, prefill in passes if not prefill) == len(distinct)
    assert len(distinct) < sum(sample.spent for sample in samples)


def test_max_batch_size_caps_the_rows(passes):
    texts(tiny_model("Llama"), max_batch_size=3)
    assert max(count for count, prefill in passes if not prefill) == 3


def test_running_out_of_memory_shrinks_the_batch_and_keeps_the_samples():
    model = tiny_model("Llama")
    expected, failures = texts(model), []

    def limited(module, args):
        if args[0].shape[1] > 6:
            failures.append(args[0].shape[1])
            raise torch.OutOfMemoryError("out of memory")

    with model.lm_head.register_forward_pre_hook(limited):
        assert texts(model) == expected
    assert len(failures) >= 2


def test_running_out_of_memory_with_one_row_is_an_error():
    def full(module, args):
        raise torch.OutOfMemoryError("out of memory")

    model = tiny_model("Llama")
    with (
        model.lm_head.register_forward_pre_hook(full),
        pytest.raises(RunError, match="out of memory"),
    ):
        texts(model)


@pytest.mark.parametrize("interrupt", [False, True])
def test_the_model_is_left_as_it_was(interrupt):
    @dataclass
    class Interrupted(Steering):
        def choose(self, logits, groups):
            if interrupt and groups[0][0].spent == 3:
                raise KeyboardInterrupt
            return super().choose(logits, groups)

    def state(model):
        return (
            [(sorted(vars(m)), m.training, len(m._forward_hooks)) for m in model.modules()],
            [(p.requires_grad, p.is_inference()) for p in model.parameters()],
            model.config._attn_implementation,
            uncached(model, prompts()[2]).tolist(),
        )

    model = tiny_model(
        "Llama", hidden_size=256, intermediate_size=512, initializer_range=0.05
    ).train()
    before = state(model)
    try:
        texts(model, method=Interrupted(Sampler(), looping(2)))
    except KeyboardInterrupt:
        assert interrupt
    assert state(model) == before


def test_a_model_spread_over_devices_gives_the_same_samples(tmp_path):
    accelerate = pytest.importorskip("accelerate")
    model = tiny_model("Llama")
    method = Steering(Sampler(0.7), looping(2))
    expected = texts(model, method=method)
    first, second = (0, 1) if torch.cuda.device_count() > 1 else ("cpu", "disk")
    places = {"model.embed_tokens": first, "model.rotary_emb": first, "model.layers.0": first}
    places |= dict.fromkeys(["model.layers.1", "model.layers.2", "model.norm", "lm_head"], second)
    spread = accelerate.dispatch_model(model, places, offload_dir=tmp_path)
    assert texts(spread, method=method) == expected


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("Qwen2", {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1}),
        ("GPTNeoX", {}),
        ("Olmo2", {}),
        ("Gemma3Text", {"head_dim": 8, "sliding_window": 5}),
        ("Mixtral", {"num_local_experts": 3}),
    ],
)
def test_other_attention_architectures_are_right_too(name, overrides):
    assert_matches_uncached(tiny_model(name, **overrides), samples_for(prompts(), k=2), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("Bloom", {}),
        ("Mamba", {}),
        ("Lfm2", {"layer_types": ["conv", "full_attention", "conv"]}),
        ("GptOss", {"head_dim": 8, "num_local_experts": 4}),
    ],
)
def test_an_architecture_that_the_loop_cannot_run_is_refused(name, overrides):
    with pytest.raises(UnsupportedModelError, match="--model hf"):
        Engine(tiny_model(name, **overrides))


def test_a_model_that_mixes_tokens_outside_attention_fails_the_trial():
    model = tiny_model("Olmo2")
    model.model.layers[0].mlp.register_forward_hook(lambda module, args, output: output.cumsum(1))
    with pytest.raises(UnsupportedModelError, match="differed"):
        Engine(model)


def test_a_prompt_past_the_context_is_refused_before_any_work(passes):
    with pytest.raises(InputError, match="context of 64"):
        texts(tiny_model("Llama", max_position_embeddings=64))
    assert not passes


def test_longrope_is_refused_past_the_length_where_its_frequencies_switch():
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
    model = tiny_model("Phi3", rope_parameters=rope, original_max_position_embeddings=64)
    assert_matches_uncached(model, samples_for(prompts((3, 20))))
    with pytest.raises(InputError, match="context of 64"):
        texts(model)
