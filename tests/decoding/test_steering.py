"""G2, the entropy gate and the layer loop against one-row references written from the definitions."""

from dataclasses import dataclass, field

import numpy as np
import pytest
import torch

from lm_eval_analogy.decoding.engine import Engine
from lm_eval_analogy.decoding.g2 import G2, pick_guides
from lm_eval_analogy.decoding.gate import EntropyGate
from lm_eval_analogy.decoding.layer_loop import block_at, divergence
from lm_eval_analogy.decoding.randomness import derive
from lm_eval_analogy.decoding.sample import Sample, Stop
from lm_eval_analogy.decoding.sampling import Sampler
from lm_eval_analogy.decoding.source_penalty import SourcePenalty
from lm_eval_analogy.decoding.steering import Steering
from lm_eval_analogy.decoding.words import Words
from tests.decoding.test_loop import assert_matches_uncached, texts
from tests.tiny import (
    ARCHITECTURES,
    DEVICES,
    VOCABULARY,
    prompts,
    samples_for,
    tiny_model,
    uncached,
    with_block_twice,
)

STOP = Stop(20, frozenset({2, 3}))
SAMPLER = Sampler(0.7, top_p=0.95)


def _piece(token):
    letters = chr(97 + token % 26) + chr(97 + token // 26)
    return [f" q{letters}", letters, f" z{letters}", " the", f" {token}"][token % 5]


PIECES = [_piece(token) for token in range(VOCABULARY)]
WORDS = Words(lambda tokens: "".join(PIECES[token] for token in tokens), PIECES)


@dataclass
class Spy(Steering):
    """Keeps the logits that each draw is finally made from."""

    seen: dict = field(default_factory=dict, kw_only=True)

    def _draw(self, sampler, logits, groups):
        for row, group in zip(logits, groups, strict=True):
            for sample in group:
                self.seen.setdefault(sample, []).append(row.clone())
        return super()._draw(sampler, logits, groups)


def gate(quantile):
    decoder = EntropyGate(quantile)
    decoder.loop_block, decoder.words = 3, WORDS
    return [decoder]


def nats(logits):
    return torch.distributions.Categorical(logits=logits.double()).entropy().item()


def continue_slowly(sample, tokens, seen, logits_after, sampler=SAMPLER, steps=None):
    """Draw until the answer ends. Returns whether it did."""
    for _ in range(steps or STOP.max_tokens - len(tokens)):
        seen.append(logits_after(tokens))
        key = derive(np.array([sample.key], dtype=np.uint64), len(seen) - 1)
        (token,) = sampler.draw(seen[-1][None], np.array([0]), key)
        if token in STOP.end_tokens:
            return True
        tokens.append(token)
    return len(tokens) == STOP.max_tokens


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("block", [1, 2, 3])
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_the_layer_loop_equals_a_model_with_that_block_twice(name, block, device):
    model = tiny_model(name, device)
    twin = with_block_twice(model, block)
    assert (uncached(twin, prompts()[1]) - uncached(model, prompts()[1])).abs().max() > 0.05
    assert_matches_uncached(
        model, samples_for(prompts(), k=2, stop=STOP), reference=twin, loop_block=block
    )


@pytest.mark.parametrize(
    ("depth", "layers", "block"),
    [
        (0.1, 30, 3),
        (0.1 * 3, 10, 3),
        (0.7, 10, 7),
        (0.28, 25, 7),
        (0.1, 32, 4),
        (1.0, 42, 42),
        (1e-12, 8, 1),
    ],
)
def test_the_looped_block_ignores_float_rounding(depth, layers, block):
    assert block_at(depth, layers) == block


def test_the_control_is_the_mean_divergence_from_the_plain_model():
    model, text = tiny_model("Llama"), prompts()[3]
    plain, looped = (
        torch.distributions.Categorical(logits=uncached(m, text))
        for m in (model, with_block_twice(model, 2))
    )
    expected = torch.distributions.kl_divergence(plain, looped).mean().item()
    assert divergence(model, [text], 0.5) == pytest.approx(expected, rel=1e-4)


def guided_samples():
    return [
        Sample(
            (p, (*p[:-1], *range(20, 45), 50, 9), (*p[:-1], *range(20, 45), 51, 52, 9)),
            key,
            stop=STOP,
        )
        for key, p in enumerate(prompts() * 2)
    ]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_g2_equals_its_definition(name, device):
    model, samples = tiny_model(name, device), guided_samples()
    # A sharper model, so that the entropy falls on both sides of the threshold.
    model.register_forward_hook(lambda module, args, output: output.logits.mul_(12) is None or None)
    method, guided = Spy(SAMPLER, [G2(theta=0.3)]), set()
    Engine(model, batch_size=4).decode(samples, method)
    for sample in samples:

        def logits_after(tokens, sample=sample):
            plain, differ, copy = (uncached(model, [*c, *tokens])[-1] for c in sample.contexts)
            guided.add(nats(plain) >= 0.1)
            return plain + 0.3 * (differ - copy) if nats(plain) >= 0.1 else plain

        tokens, seen = [], []
        continue_slowly(sample, tokens, seen, logits_after)
        assert sample.tokens == tokens
        torch.testing.assert_close(
            torch.stack(method.seen[sample]), torch.stack(seen), atol=2e-3, rtol=0
        )
    assert guided == {True, False}


def test_g2_at_theta_zero_is_plain_sampling():
    model, guided = tiny_model("Llama"), guided_samples()
    plain = [Sample(sample.contexts[:1], sample.key, stop=STOP) for sample in guided]
    Engine(model).decode(guided, Steering(SAMPLER, [G2(theta=0)]))
    Engine(model).decode(plain, Steering(SAMPLER))
    assert [s.tokens for s in guided] == [s.tokens for s in plain]


def test_guides_are_the_first_answer_and_then_the_least_similar():
    vectors = [np.array([np.cos(a), np.sin(a)], dtype=np.float32) for a in (0, 0.1, 1.5, 3.0, 2.9)]
    assert pick_guides(vectors) == [0, 3, 2]
    assert pick_guides(vectors[:1] * 4) == [0, 1, 2]
    assert pick_guides(vectors[:1]) == [0]


def gate_slowly(model, sample, quantile):
    (prompt,), tokens, seen = sample.contexts, [], []

    def plain(tokens):
        return uncached(model, [*prompt, *tokens])[-1]

    def begins_word(token, position):
        return PIECES[token].strip().isalpha() and (PIECES[token][0] == " " or position == 0)

    continue_slowly(sample, tokens, seen, plain)
    entropies = [nats(logits) for logits in seen[: len(tokens)]]
    for i, token in enumerate(tokens):
        word = "".join(PIECES[t] for t in tokens[i:]).split()[0]
        is_domain = (
            begins_word(token, i) and word.isalpha() and word not in ["the", *sample.source.split()]
        )
        if is_domain and entropies[i] > np.quantile(entropies, quantile):
            allowed = torch.tensor(
                [begins_word(t, i) for t in range(VOCABULARY)], device=model.device
            )
            looped = uncached(with_block_twice(model, 3), [*prompt, *tokens[:i]])[-1]
            tokens, narrowed = tokens[:i], looped.masked_fill(~allowed, -torch.inf)
            if not continue_slowly(
                sample, tokens, seen, lambda _, z=narrowed: z, Sampler(0.7, top_k=20), 1
            ):
                continue_slowly(sample, tokens, seen, plain)
            return tokens, seen, i
    return tokens, seen, None


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_the_gate_equals_its_definition(name, device):
    model, samples = tiny_model(name, device), samples_for(prompts(), k=4, stop=STOP)
    for sample in samples:
        sample.source = "".join(PIECES[:30:5])
    method = Spy(SAMPLER, gate(0.9))
    Engine(model, batch_size=7).decode(samples, method)
    for sample in samples:
        tokens, seen, position = gate_slowly(model, sample, 0.9)
        assert (sample.tokens, sample.state.get("gate_position"), sample.spent) == (
            tokens,
            position,
            len(seen),
        )
        torch.testing.assert_close(
            torch.stack(method.seen[sample]), torch.stack(seen), atol=2e-4, rtol=0
        )
    assert {sample.state.get("gate_position") is None for sample in samples} == {True, False}


def test_a_gate_that_never_fires_is_plain_sampling():
    model = tiny_model("Llama")
    never = Steering(Sampler(0.7), gate(1.0))
    assert texts(model, method=never) == texts(model)


def test_domain_words():
    pieces = [
        "Sail",
        "ors",
        " don",
        "'t",
        " trust",
        " the",
        ' "',
        "calm",
        " Sea",
        " 7",
        " well",
        "-fed",
    ]
    words = Words(lambda tokens: "".join(pieces[token] for token in tokens), pieces)
    found = [
        words.domain_word(range(len(pieces)), i, "The sea is wide.") for i in range(len(pieces))
    ]
    assert {i: word for i, word in enumerate(found) if word} == {
        0: "Sailors",
        4: "trust",
        7: "calm",
    }


def test_the_source_penalty_lowers_just_the_tokens_that_begin_content_words():
    pieces = [" the", " cook", "Cook", " Cook", " so", "up", " s", " ship"]

    class Tokenizer:
        def encode(self, text, add_special_tokens):
            return sorted(
                (i for i, p in enumerate(pieces) if text.startswith(p)),
                key=lambda i: -len(pieces[i]),
            )

        def decode(self, tokens, **options):
            return pieces[tokens[0]]

    decoder = SourcePenalty(5)
    decoder.start(None, Tokenizer())
    groups = [
        [Sample(((1,),), 0, source, stop=Stop(1))]
        for source in ("The Cook's soup.", "The sail.", "")
    ]
    lowered = decoder.steer(torch.zeros(3, 1, 8), groups)
    assert lowered.tolist() == [[0, -5, -5, -5, -5, 0, 0, 0], [0] * 8, [0] * 8]
