"""The decode loop against uncached forward passes. Needs torch, transformers and pytest alone."""

import random
from dataclasses import dataclass, field, replace

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, RepetitionPenaltyLogitsProcessor

from lm_eval_analogy.decoding import engine, own_cache, packed, sizing
from lm_eval_analogy.decoding.decoder import Decoder
from lm_eval_analogy.decoding.engine import Engine
from lm_eval_analogy.decoding.runner import PACKED
from lm_eval_analogy.decoding.sample import Sample, Stop
from lm_eval_analogy.decoding.sampling import Sampler
from lm_eval_analogy.decoding.steering import Steering
from lm_eval_analogy.errors import InputError, RunError
from tests.tiny import ARCHITECTURES, DEVICES, prompts, samples_for, tiny_model, uncached


@dataclass
class Recorder(Steering):
    """Keeps the logits behind each token."""

    logits: dict = field(default_factory=dict)

    def choose(self, logits, groups):
        for row, group in zip(logits, groups, strict=True):
            for sample in group:
                self.logits.setdefault(sample, []).append(row.float().clone())
        return super().choose(logits, groups)


def looping(block):
    decoder = Decoder()
    decoder.loop_block = block
    return [decoder] if block else []


def assert_matches_uncached(model, samples, temperature=0.5, atol=2e-4, reference=None, **options):
    recorder = Recorder(Sampler(temperature), looping(options.pop("loop_block", None)))
    Engine(model, **options).decode(samples, recorder)
    for sample in samples:
        (prompt,) = sample.contexts
        expected = own_cache.uncached(reference or model, prompt, sample.tokens).float()
        actual = torch.stack(recorder.logits[sample])
        assert len(actual) == sample.spent == len(sample.tokens) + (not sample.truncated)
        torch.testing.assert_close(actual, expected[: len(actual)], atol=atol, rtol=0)


def texts(model, seed=0, method=None, **options):
    samples = samples_for(prompts(), k=5, seed=seed)
    Engine(model, **options).decode(samples, method or Steering(Sampler(0.7)))
    return [sample.tokens for sample in samples]


def counted(model, samples, steering=None, on_finished=None, **options):
    """The input's shape and the logits' rows of each pass. A pass that only prefills counts as one row."""
    seen, runner = [], Engine(model, **options)

    def count(module, args, kwargs):
        seen.append(
            (tuple(kwargs["input_ids"].shape), torch.as_tensor(kwargs["logits_to_keep"]).numel())
        )

    with runner.ready(), model.register_forward_pre_hook(count, with_kwargs=True):
        runner.decode(samples, steering or Steering(Sampler()), on_finished)
    return seen


def prefilled(passes):
    return sum(tokens - rows for (_, tokens), rows in passes)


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
    assert_matches_uncached(model, samples_for(contexts, stop=Stop(18)), 0.7, atol=1e-3)
    assert all(torch.equal(weight, weights[name]) for name, weight in model.state_dict().items())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("seed", range(24))
def test_random_workloads_equal_an_uncached_pass(seed, device, monkeypatch):
    rng = random.Random(seed)
    sizes = replace(
        sizing.GPU,
        pass_tokens=rng.choice([7, 64, 8000]),
        fetch_cost=rng.choice([0, 6, 400]),
        fetch_bytes=rng.choice([1, 1 << 14, 1 << 28]),
        overlap_rows=rng.choice([1, 3, 1000]),
    )
    monkeypatch.setattr(sizing, "CPU", sizes)
    monkeypatch.setattr(sizing, "GPU", sizes)
    monkeypatch.setattr(engine, "fitting_tokens", lambda *args: rng.choice([150, 500, 10_000]))
    lengths = [rng.choice([0, 1, 2, 15, 16, 17, 33, 300]) for _ in range(rng.randint(1, 8))]
    contexts = prompts(lengths, shared=(1,) * rng.choice([1, 2, 17]))
    stop = Stop(rng.choice([1, 16, 17, 35]), frozenset(range(2, 8)))
    contexts += [contexts[0][: rng.randint(1, len(contexts[0]))], (9,)][: rng.randint(0, 2)]
    assert_matches_uncached(
        tiny_model(rng.choice(ARCHITECTURES), device),
        samples_for(contexts, rng.choice([1, 2, 7]), stop=stop),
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
def test_every_common_start_is_computed_once(batch_size):
    stems = prompts((3, 9, 23))
    contexts = [(*stem, *end) for stem in stems for end in prompts((2, 5, 6), shared=(8, 9))]
    passes = counted(tiny_model("Llama"), samples_for(contexts, 5), batch_size=batch_size)
    assert prefilled(passes) == len({c[:n] for c in contexts for n in range(1, len(c))})


def test_finished_and_identical_rows_cost_nothing():
    samples = samples_for(prompts(), k=6)
    passes = counted(tiny_model("Llama"), samples, Steering(Sampler(0.3)))
    distinct = {(s.contexts, tuple(s.tokens[:n])) for s in samples for n in range(s.spent)}
    assert sum(rows for _, rows in passes) == len(distinct)
    assert len(distinct) < sum(sample.spent for sample in samples)


def test_max_batch_size_caps_the_rows():
    passes = counted(tiny_model("Llama"), samples_for(prompts(), k=5), max_batch_size=3)
    assert max(rows for _, rows in passes) == 3


def test_a_further_sample_starts_at_once_and_reuses_its_forerunners_prompt():
    quick, slow = (
        Sample((prompt,), 0, stop=Stop(n))
        for prompt, n in zip(prompts((9, 4)), (2, 9), strict=True)
    )
    further = Sample(((*quick.contexts[0], 8, 9),), 0, stop=Stop(7))
    passes = counted(
        tiny_model("Llama"), [quick, slow], on_finished=lambda done: [further] * (quick in done)
    )
    assert [rows for _, rows in passes] == [2] * 9
    assert prefilled(passes[1:]) == 2


@pytest.mark.parametrize("capacity", [1, 100, 250])
def test_a_full_cache_changes_no_sample_and_is_not_overrun(monkeypatch, capacity):
    model, used, prepare = tiny_model("Llama"), [], packed.Packed.prepare
    expected = texts(model)

    def watched(self, batch):
        work = prepare(self, batch)
        used.append(self.cache.used if len(batch) > 1 and self._capacity == capacity else 0)
        return work

    monkeypatch.setattr(engine, "fitting_tokens", lambda *args: capacity)
    monkeypatch.setattr(packed.Packed, "prepare", watched)
    assert texts(model) == expected
    assert 0.8 * (capacity - 1) <= max(used) <= capacity


def test_a_repetition_penalty_on_the_batch_equals_one_on_each_sample():
    model = tiny_model("Llama")
    each = texts(
        model, method=Steering(Sampler(), (), lambda: RepetitionPenaltyLogitsProcessor(3.0))
    )
    assert texts(model, method=Steering(Sampler(), repetition_penalty=3)) == each
    assert texts(model, method=Steering(Sampler())) != each


def in_loop(model):
    return model.config._attn_implementation == PACKED


def test_running_out_of_memory_shrinks_the_batch_and_keeps_the_samples():
    model = tiny_model("Llama")
    expected, failures = texts(model), []

    def limited(module, args):
        if args[0].shape[1] > 6 and in_loop(model):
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


def test_a_prompt_past_the_context_is_refused_before_any_work():
    model = tiny_model("Llama", max_position_embeddings=64)
    model.register_forward_pre_hook(lambda *args: pytest.fail("the model ran"))
    with pytest.raises(InputError, match="context of 64"):
        texts(model)


def test_longrope_is_refused_past_the_length_where_its_frequencies_switch():
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
    model = tiny_model("Phi3", rope_parameters=rope, original_max_position_embeddings=64)
    assert_matches_uncached(model, samples_for(prompts((3, 20))))
    with pytest.raises(InputError, match="context of 64"):
        texts(model)
