"""Short passes as CUDA graphs. Their padding is checked without a GPU too."""

from functools import partial

import pytest
import torch

from lm_eval_analogy.decoding import graphs, packed, trial
from lm_eval_analogy.decoding.attention import Step
from lm_eval_analogy.decoding.runner import forward
from tests.decoding.test_architectures import way_of
from tests.decoding.test_loop import assert_matches_uncached, texts
from tests.tiny import ARCHITECTURES, needs_gpu, prompts, samples_for, tiny_model


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_padded_passes_have_few_shapes_and_the_logits_of_an_uncached_pass(name, monkeypatch):
    shapes = set()

    class Eager:
        def __init__(self, model, cache):
            self.model, self.cache = model, cache

        def prepare(self, ids, paths, counts, rows):
            if not (tiles := graphs.padded(ids, paths, counts, self.cache.take(1))):
                return None
            shapes.add((tiles.tokens.shape, tiles.queries.shape, tiles.keys.shape))
            step = Step(self.cache, tiles, self.model.device, 1 << 20)
            return partial(forward, self.model, step, rows)

    monkeypatch.setattr(packed, "Graphs", Eager)
    monkeypatch.setattr(trial, "_ways", lambda model, fast: [trial.Way("packed", fast, True)])
    assert_matches_uncached(tiny_model(name), samples_for(prompts()))
    assert 1 <= len(shapes) <= 2


@pytest.fixture
def replays(monkeypatch):
    seen, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: seen.append(replay(graph)))
    return seen


@needs_gpu
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_short_steps_are_replayed_with_the_logits_of_an_uncached_pass(name, replays):
    assert_matches_uncached(tiny_model(name, "cuda"), samples_for(prompts()))
    assert len(replays) > 25


@needs_gpu
def test_graphs_follow_a_cache_that_grows(replays):
    contexts = prompts(range(100, 400, 2))
    assert_matches_uncached(tiny_model("Llama", "cuda"), samples_for(contexts, 2), batch_size=200)
    assert replays


@needs_gpu
def test_a_model_with_a_hook_is_never_replayed(replays):
    model = tiny_model("Llama", "cuda")
    expected = texts(model)
    replays.clear()
    model.model.norm.register_forward_hook(lambda *args: None)
    assert texts(model) == expected
    assert not replays


@needs_gpu
def test_a_model_that_waits_for_the_device_runs_without_graphs():
    class Waiting(torch.nn.SiLU):
        def forward(self, x):
            return super().forward(x) if x.isfinite().all() else x

    model = tiny_model("Llama", "cuda")
    assert way_of(model).graphs
    model.model.layers[1].mlp.act_fn = Waiting()
    assert (way_of(model).kind, way_of(model).graphs) == ("packed", False)
    assert_matches_uncached(model, samples_for(prompts()))
