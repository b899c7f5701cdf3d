"""What a step asks of a device, counted on the CPU with a GPU's sizes."""

from collections import Counter
from dataclasses import replace

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from lm_eval_analogy.decoding import sizing
from lm_eval_analogy.decoding.engine import Engine
from lm_eval_analogy.decoding.g2 import G2
from lm_eval_analogy.decoding.packed import Packed
from lm_eval_analogy.decoding.sample import Sample, Stop
from lm_eval_analogy.decoding.sampling import Sampler
from lm_eval_analogy.decoding.steering import Steering
from tests.decoding.test_loop import looping
from tests.tiny import prompts, samples_for, tiny_model

STEPS = 6
WAITING = {"_local_scalar_dense", "item", "is_nonzero", "nonzero", "masked_select", "equal"}


class Operations(TorchDispatchMode):
    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name = func.overloadpacket.__name__
        indices = args[1] if name in ("index", "index_put_") else ()
        masked = any(index is not None and index.dtype == torch.bool for index in indices)
        self.counts["waits"] += name in WAITING or masked
        self.counts["operations"] += not func.is_view
        return func(*args, **(kwargs or {}))


class Downloads(TorchFunctionMode):
    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.counts["waits"] += func in (torch.Tensor.tolist, torch.Tensor.cpu)
        return func(*args, **(kwargs or {}))


def each_step(model, steering, k=3, contexts=1):
    samples = [
        Sample(tuple((*s.contexts[0], *[9] * n) for n in range(contexts)), s.key, stop=Stop(STEPS))
        for s in samples_for(prompts(), k)
    ]
    counts, engine = Counter(), Engine(model)
    with engine.ready(), Operations(counts), Downloads(counts):
        engine.decode(samples, steering)
    return {name: count / STEPS for name, count in counts.items()}


@pytest.fixture(autouse=True)
def _gpu_sizes(monkeypatch):
    monkeypatch.setattr(sizing, "CPU", sizing.GPU)


@pytest.mark.parametrize(
    ("steering", "contexts"),
    [
        (Steering(Sampler(0.7)), 1),
        (Steering(Sampler(0)), 1),
        (Steering(Sampler(0.7, top_k=5, min_p=0.1), repetition_penalty=1.3), 1),
        (Steering(Sampler(0.7), looping(2)), 1),
        (Steering(Sampler(0.7), [G2(0.3)]), 3),
    ],
)
def test_a_step_waits_for_the_device_once(steering, contexts):
    assert each_step(tiny_model("Llama"), steering, contexts=contexts)["waits"] == 1


def test_operations_do_not_grow_with_the_rows_and_are_few_for_each_layer():
    steering = Steering(Sampler(0.7), repetition_penalty=1.3)
    few, many, deeper = (
        each_step(tiny_model("Llama", num_hidden_layers=layers), steering, k)["operations"]
        for layers, k in ((3, 2), (3, 100), (4, 100))
    )
    assert many <= few + 5
    assert deeper - many <= 50


def test_the_host_prepares_one_batch_before_it_waits_for_the_other(monkeypatch):
    monkeypatch.setattr(sizing, "CPU", replace(sizing.GPU, overlap_rows=2))
    model, events, prepare = tiny_model("Llama"), [], Packed.prepare

    class Watched(Steering):
        def choose(self, logits, groups):
            events.append("wait")
            return super().choose(logits, groups)

    engine = Engine(model)
    with engine.ready(), model.register_forward_pre_hook(lambda *args: events.append("run")):
        monkeypatch.setattr(Packed, "prepare", lambda *a: events.append("prepare") or prepare(*a))
        engine.decode(samples_for(prompts(), k=1, stop=Stop(STEPS)), Watched(Sampler()))
    assert events == ["prepare", *["run", "prepare", "wait"] * (2 * STEPS - 1), "run", "wait"]
