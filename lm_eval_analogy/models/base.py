"""What our local and hosted models share: plans, storing and resuming."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NoReturn

from tqdm import tqdm

from lm_eval_analogy.errors import InputError
from lm_eval_analogy.log import logger
from lm_eval_analogy.models.draws import Draw, Family, Job
from lm_eval_analogy.models.plans import TOKENS_PER_DOMAIN, Plan, asks_for_plan
from lm_eval_analogy.recipe import plugin_hashes
from lm_eval_analogy.records import Deliver, Reply
from lm_eval_analogy.settings import STEERING, Decoding
from lm_eval_analogy.storage.hashing import digest
from lm_eval_analogy.storage.store import Store


class Writer(ABC):
    """Turns draws into replies."""

    def __init__(self, resume: object, former_identity: object) -> None:
        """`former_identity` stood for the model in the store's keys of release 0.1, or is None."""
        if not isinstance(resume, bool):
            raise InputError("In --model_args: resume must be true or false.")
        self._resume, self._former_identity, self._store = resume, former_identity, Store()

    @abstractmethod
    def prepare(
        self, decoding: Decoding, tokens: int, model_defaults: bool
    ) -> tuple[Decoding, bool]:
        """Refuse what cannot be honoured. `tokens` is the task's default token limit.

        Returns the settings that will be used, and whether the model's own defaults will apply.
        """

    @abstractmethod
    def _sample(self, draws: Sequence[Draw], job: Job, deliver: Deliver[Draw, Reply]) -> None:
        """Make the draws, and deliver each reply as soon as it is complete."""

    def write(
        self, families: list[Family], job: Job, progress: "tqdm[NoReturn]"
    ) -> list[list[Reply]]:
        """A family that asks for a plan is first answered once, without steering, and then each
        planned domain gets a draw of its own."""
        self._progress = progress
        asking = [i for i, family in enumerate(families) if asks_for_plan(family)]
        if not asking:
            return self._answer_families(families, job)
        limit = TOKENS_PER_DOMAIN * max(len(families[i]) for i in asking)
        plain = job.decoding.model_copy(
            update={
                **dict.fromkeys(STEERING),
                "max_gen_toks": self._plan_limit(limit, job.decoding.max_gen_toks or 0),
                "until": (),
            }
        )
        self._expect(len(asking))
        answers = self._answer([families[i][0] for i in asking], replace(job, decoding=plain))
        plans = {i: Plan(families[i], answer) for i, answer in zip(asking, answers, strict=True)}

        draws = [plans[i].draws() if i in plans else family for i, family in enumerate(families)]
        self._expect(sum(map(len, draws)) - sum(map(len, families)))
        results = self._answer_families(draws, job)
        return [plans[i].complete(row) if i in plans else row for i, row in enumerate(results)]

    def _plan_limit(self, for_plan: int, for_answer: int) -> int:
        """A model that needs room to think before an answer needs it before a plan too."""
        return max(for_plan, for_answer)

    def _expect(self, more: int) -> None:
        self._progress.total = (self._progress.total or 0) + more

    def _answer_families(self, families: list[Family], job: Job) -> list[list[Reply]]:
        replies = iter(self._answer([draw for family in families for draw in family], job))
        return [[next(replies) for _ in family] for family in families]

    def _answer(self, draws: Sequence[Draw], job: Job) -> list[Reply]:
        """Stored replies where the user asked to resume, and new ones for the rest."""
        keys = _keys(draws, job.key())
        stored = self._stored(keys, job) if self._resume else {}
        missing = list({key: draw for draw, key in keys.items() if key not in stored}.values())
        if stored:
            logger.info("Resuming: %d of %d replies are stored.", len(stored), len(draws))
        self._progress.update(len(draws) - len(missing))

        def deliver(batch: Mapping[Draw, Reply]) -> None:
            self._store.put({keys[draw]: reply.as_json() for draw, reply in batch.items()})
            stored.update({keys[draw]: reply for draw, reply in batch.items()})
            self._progress.update(len(batch))

        if missing:
            self._sample(missing, job, deliver)
        return [stored[keys[draw]] for draw in draws]

    def _stored(self, keys: Mapping[Draw, str], job: Job) -> dict[str, Reply]:
        if self._former_identity and not plugin_hashes(job.decoding):  # which it did not cover
            asked = job.decoding.as_kwargs(), job.model_defaults, job.seed
            former = _keys(list(keys), digest(job.scope, self._former_identity, *asked))
            self._store.adopt({key: former[draw] for draw, key in keys.items()})
        return {key: Reply.from_json(row) for key, row in self._store.get(keys.values()).items()}


def _keys(draws: Sequence[Draw], shared: str) -> dict[Draw, str]:
    return {d: digest("generation", shared, d.prompt, d.contexts, d.index) for d in draws}
