"""What `analogy-hf` and `analogy-api` share: numbering the samples, plans, storing and resuming."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import torch
from lm_eval.api.instance import Instance
from tqdm import tqdm

from lm_eval_analogy.adapters.store import Store, digest
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.exchange import Backend, Brief, Reply
from lm_eval_analogy.filters.lists import split_list
from lm_eval_analogy.log import logger
from lm_eval_analogy.settings import STEERING, Decoding

_PLAN_TOKENS_PER_DOMAIN = 30


@dataclass(frozen=True, eq=False)
class Draw:
    """One sample to make."""

    prompt: str
    index: int
    brief: Brief | None
    guides: tuple[str, ...] = ()
    """Further prompts that steer it."""


Deliver = Callable[[Mapping[Draw, Reply]], None]


@dataclass(frozen=True)
class Job:
    """What the draws of one batch have in common."""

    decoding: Decoding
    seed: int
    model_defaults: bool
    folder: str


class TextOnly:
    """For a model that has no token probabilities to give."""

    def loglikelihood(self, requests: Any) -> Any:
        raise InputError(
            "This model only generates text. Run log-likelihood tasks with --model hf."
        )

    loglikelihood_rolling = loglikelihood


class SamplingModel(Backend):
    rank: int
    _default_tokens: int

    def _use_store(self, resume: object, identity: object) -> None:
        """`identity` is all that shapes a reply beside the prompt, the settings and the seed."""
        if not isinstance(resume, bool):
            raise InputError("In --model_args: resume must be true or false.")
        self._resume, self._identity, self._store = resume, identity, Store()

    @abstractmethod
    def _sample(self, draws: Sequence[Draw], job: Job, deliver: Deliver) -> None:
        """Make the draws, and deliver each reply as soon as it is complete."""

    def _plan_limit(self, tokens: int, decoding: Decoding) -> int:
        return tokens

    def _session(self) -> AbstractContextManager[object]:
        """Surrounds all the sampling of one `generate_until`."""
        return nullcontext()

    def generate_until(self, requests: list[Instance], disable_tqdm: bool = False) -> list[str]:
        # lm-eval repeats one request object K times, and K times more to pad a rank.
        seen: Counter[int] = Counter()
        slots = []
        for request in requests:
            repeats = request.repeats or 1
            numbered = repeats > 1 or hasattr(request, "brief")
            slots.append(
                (id(request), seen[id(request)] % repeats if numbered else seen[id(request)])
            )
            seen[id(request)] += 1

        seed = torch.initial_seed()  # lm-eval gives a model no seed, but it does seed torch
        jobs: dict[Job, list[Instance]] = {}
        for request in {id(request): request for request in requests}.values():
            brief = getattr(request, "brief", None)
            decoding = Decoding.parse(request.args[1], "--gen_kwargs")
            if brief is None:  # another task's request, which nothing has checked yet
                decoding, _ = self.prepare(decoding, self._default_tokens, model_defaults=False)
            job = Job(
                decoding, seed, bool(brief and brief.model_defaults), brief.folder if brief else ""
            )
            jobs.setdefault(job, []).append(request)

        counts = Counter(key for key, _ in set(slots))
        replies: dict[int, list[Reply]] = {}
        hidden = disable_tqdm or self.rank != 0
        with (
            tqdm(total=counts.total(), desc="Generating", disable=hidden) as self._progress,
            self._session(),
        ):
            for job, batch in jobs.items():
                families = [
                    [Draw(r.args[0], i, getattr(r, "brief", None)) for i in range(counts[id(r)])]
                    for r in batch
                ]
                replies.update(zip(map(id, batch), self._generate(families, job), strict=True))
        return [replies[key][index] for key, index in slots]

    def _generate(self, families: list[list[Draw]], job: Job) -> list[list[Reply]]:
        """A family is the K draws of one request. One that asks for a plan is first answered once,
        without steering, and then each planned domain gets a draw of its own."""
        planned = {
            i: f[0].brief for i, f in enumerate(families) if f[0].brief and f[0].brief.follow_up
        }
        plans: dict[int, tuple[Reply, list[str]]] = {}
        draws = list(families)
        if planned:
            tokens = _PLAN_TOKENS_PER_DOMAIN * max(len(families[i]) for i in planned)
            limit = self._plan_limit(tokens, job.decoding)
            plain = job.decoding.model_copy(
                update={**dict.fromkeys(STEERING), "max_gen_toks": limit, "until": ()}
            )
            self._expect(len(planned))
            answers = self._answer([families[i][0] for i in planned], replace(job, decoding=plain))
            for (i, brief), plan in zip(planned.items(), answers, strict=True):
                assert brief.follow_up
                domains = split_list(plan)[: len(families[i])]
                plans[i] = plan, domains
                self._expect(len(domains) - len(families[i]))
                draws[i] = [
                    Draw(brief.wrap(text), index, replace(brief, text=text))
                    for index, text in enumerate(map(brief.follow_up, domains))
                ]

        results = self._answer_families(draws, job)
        for i, (plan, domains) in plans.items():
            replies = [
                Reply.of(reply, steering={**(reply.steering or {}), "domain": domain})
                for reply, domain in zip(results[i], domains, strict=True)
            ]
            replies += [Reply.of("", tokens=0, truncated=False)] * (len(families[i]) - len(replies))
            first = replies[0]  # carries the plan and its cost
            tokens_spent = None if plan.tokens is None else plan.tokens + (first.tokens or 0)
            steering = {**(first.steering or {}), "plan": str(plan)}
            results[i] = [Reply.of(first, tokens=tokens_spent, steering=steering), *replies[1:]]
        return results

    def _expect(self, more: int) -> None:
        self._progress.total = (self._progress.total or 0) + more

    def _answer_families(self, families: list[list[Draw]], job: Job) -> list[list[Reply]]:
        replies = iter(self._answer([draw for family in families for draw in family], job))
        return [[next(replies) for _ in family] for family in families]

    def _answer(self, draws: Sequence[Draw], job: Job) -> list[Reply]:
        """Stored replies where the user asked to resume, and new ones for the rest."""
        shared = digest(
            job.folder, self._identity, job.decoding.as_kwargs(), job.model_defaults, job.seed
        )
        keys = {d: digest("generation", shared, d.prompt, d.guides, d.index) for d in draws}
        stored = self._store.get(keys.values()) if self._resume else {}
        replies = {key: Reply.from_record(record) for key, record in stored.items()}
        missing = list({key: draw for draw, key in keys.items() if key not in replies}.values())
        if stored:
            logger.info("Resuming: %d of %d replies are stored.", len(stored), len(draws))
        self._progress.update(len(draws) - len(missing))

        def deliver(batch: Mapping[Draw, Reply]) -> None:
            self._store.put({keys[draw]: reply.record() for draw, reply in batch.items()})
            replies.update({keys[draw]: reply for draw, reply in batch.items()})
            self._progress.update(len(batch))

        if missing:
            self._sample(missing, job, deliver)
        return [replies[keys[draw]] for draw in draws]
