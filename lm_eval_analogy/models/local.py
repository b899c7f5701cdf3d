"""Replies from a transformers model, on our decode loop."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache
from typing import Any, NoReturn

from tqdm import tqdm

from lm_eval_analogy import plugins
from lm_eval_analogy.decoding.decoder import Decoder, Turn
from lm_eval_analogy.decoding.engine import Engine
from lm_eval_analogy.decoding.randomness import sample_key
from lm_eval_analogy.decoding.sample import Sample, Stop
from lm_eval_analogy.decoding.sampling import Sampler
from lm_eval_analogy.decoding.steering import Steering, gives_contexts
from lm_eval_analogy.decoding.text import decode_text
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.filters.reasoning import invites_reasoning, is_marker, open_block, opened_by
from lm_eval_analogy.models.base import Applied, Writer
from lm_eval_analogy.models.desk import Script
from lm_eval_analogy.models.draws import Draw, Family, Job
from lm_eval_analogy.models.processors import import_processor, with_model_defaults
from lm_eval_analogy.models.turns import Embeddings, answer_in_turns, steered
from lm_eval_analogy.records import Deliver, Reply
from lm_eval_analogy.settings import REASONING_TOKENS, STEERING, TRUNCATION, Decoding

_OPENING_TOKENS = 6


def make_decoders(decoding: Decoding) -> list[Decoder]:
    decoders = []
    for path, arguments in decoding.decoders():
        kind = plugins.load(path, "decoder")
        if not (isinstance(kind, type) and issubclass(kind, Decoder)):
            raise InputError(f"decoder={path} must be a subclass of lm_eval_analogy.Decoder.")
        try:
            decoders.append(kind(**arguments))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"Cannot make decoder={path}: {error}. Give its arguments as decoder.NAME=VALUE."
            ) from error
    return decoders


class LocalWriter(Writer):
    def __init__(
        self,
        engine: Engine,
        tokenizer: Any,
        encode: Callable[[str], Sequence[int]],
        end_tokens: frozenset[int],
        think_end: str | int | None,
        resume: object,
        former_identity: object,
    ) -> None:
        """`think_end` is the user's own marker for the end of reasoning."""
        super().__init__(resume, former_identity)
        self.engine, self._tokenizer = engine, tokenizer
        self._encode, self._end_tokens = encode, end_tokens
        self._think_end = tokenizer.decode([think_end]) if isinstance(think_end, int) else think_end

    def prepare(
        self, decoding: Decoding, tokens: int, model_defaults: bool, insist: bool = True
    ) -> Applied:
        if model_defaults:
            decoding = with_model_defaults(decoding, self.engine.model.generation_config)
        self.engine.check_steering(self._steering(decoding, model_defaults))
        return Applied(decoding.with_limit(tokens), model_defaults)

    def starts_to_think(self, prompt: str) -> bool:
        """Whether the model opens a reasoning block unasked, though thinking is switched off."""
        if invites_reasoning(prompt) or not any(map(is_marker, self._tokenizer.get_added_vocab())):
            return False
        stop = Stop(_OPENING_TOKENS, self._end_tokens)
        sample = Sample((tuple(self._encode(prompt)),), key=0, stop=stop)
        self.engine.decode([sample], Steering(Sampler(0)))
        return bool(open_block(decode_text(self._tokenizer, sample.tokens, is_marker)))

    def _steering(self, decoding: Decoding, model_defaults: bool) -> Steering:
        model, decoders = self.engine.model, make_decoders(decoding)
        for decoder in decoders:
            decoder.start(model, self._tokenizer)
        make = import_processor(decoding.logits_processor) if decoding.logits_processor else None
        return Steering(
            Sampler(decoding.temperature, **decoding.given(TRUNCATION)),
            decoders,
            make,
            model.generation_config.repetition_penalty if model_defaults else None,
        )

    def write(
        self, families: list[Family], job: Job, progress: tqdm[NoReturn]
    ) -> list[list[Reply]]:
        self._steerings: dict[Job, Steering] = {}
        self._embed: Embeddings | None = None
        if any(gives_contexts(d) or d.in_turns for d in self._steering_of(job).decoders):
            if not all(briefs := [family[0].brief for family in families]):
                raise InputError(
                    "A decoder with further contexts works with the analogy tasks alone."
                )
            assert briefs[0]
            self._embed = Embeddings(briefs[0].embed)
            self._check_last_turn(max(families, key=lambda f: len(f[-1].prompt)), job)
        with ExitStack() as self._prepared:
            return super().write(families, job, progress)

    def _steering_of(self, job: Job) -> Steering:
        """One for all the job's rounds, so that a decoder may keep state."""
        if job not in self._steerings:
            self._steerings[job] = self._steering(job.decoding, job.model_defaults)
        return self._steerings[job]

    def _plan_limit(self, for_plan: int, for_answer: int) -> int:
        return max(for_plan, for_answer) if for_answer > REASONING_TOKENS // 8 else for_plan

    def _answers(self, family: Family, job: Job) -> Script:
        if not self._embed:
            return super()._answers(family, job)
        return answer_in_turns(family, job, self._steering_of(job).decoders, self._embed)

    def _check_last_turn(self, family: Family, job: Job) -> None:
        """Contexts that quote earlier answers are longest at the end, so see now that they fit."""
        if len(family) < 2 or not (brief := family[-1].brief):
            return
        limit = job.decoding.max_gen_toks or 0
        longest = "a " * min(limit, REASONING_TOKENS // 8)  # reasoning is never quoted
        decoders = self._steering(job.decoding, job.model_defaults).decoders
        earlier = dict.fromkeys(range(len(family) - 1), longest)
        turn = Turn(brief.source, brief.message, earlier, brief.embed)
        for context in steered(family[-1], decoders, turn).contexts:
            self.engine.check_fits(len(self._encode(context)), limit)

    def _sample(self, draws: Sequence[Draw], job: Job, deliver: Deliver[Draw, Reply]) -> None:
        """What the replies lead to joins the running batch, if it is steered alike."""
        steering, made = self._steering_of(job), dict[Sample, tuple[Draw, Job]]()
        self._prepared.enter_context(self.engine.ready())

        def begin(draws: Sequence[Draw], job: Job) -> list[Sample]:
            encode, stop = cache(lambda text: tuple(self._encode(text))), self._stop(job.decoding)
            samples = [
                Sample(
                    tuple(map(encode, (draw.prompt, *draw.contexts))),
                    sample_key(job.seed, draw.prompt, draw.index),
                    draw.brief.source if draw.brief else "",
                    stop=stop,
                )
                for draw in draws
            ]
            made.update((sample, (draw, job)) for sample, draw in zip(samples, draws, strict=True))
            return samples

        def finished(done: list[Sample]) -> list[Sample]:
            deliver({made[s][0]: self._reply(s, *made.pop(s), steering) for s in done})
            waiting, asked = self._desk.open, job.decoding.given(STEERING)
            alike = [other for other in waiting if other.decoding.given(STEERING) == asked]
            return [sample for other in alike for sample in begin(waiting.pop(other), other)]

        self.engine.decode(begin(draws, job), steering, finished)

    def _stop(self, decoding: Decoding) -> Stop:
        until = [stop for stop in decoding.until if stop]

        def matches(answer: Sequence[int]) -> bool:
            text = decode_text(self._tokenizer, answer)
            return any(stop in text for stop in until)

        assert decoding.max_gen_toks
        return Stop(decoding.max_gen_toks, self._end_tokens, matches if until else None)

    def _reply(self, sample: Sample, draw: Draw, job: Job, steering: Steering) -> Reply:
        end = self._think_end
        text = decode_text(
            self._tokenizer,
            sample.tokens,
            lambda t: t == end or (bool(draw.brief) and is_marker(t)),
        )
        if end and end in text:
            text = text.rpartition(end)[2].lstrip()
        elif draw.brief:  # so that the reply alone shows that its reasoning was cut off
            text = opened_by(draw.prompt) + text
        for stop in filter(None, job.decoding.until):
            text = text.partition(stop)[0]
        notes = {k: v for decoder in steering.decoders for k, v in decoder.notes(sample).items()}
        return Reply.of(
            text, tokens=sample.spent, truncated=sample.truncated, steering=notes or None
        )
