"""What `analogy-hf` and `analogy-api` share: numbering the samples, storing and resuming."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import torch
from lm_eval.api.instance import Instance
from tqdm import tqdm

from lm_eval_analogy.storage.store import Store, digest
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.records import Backend, Reply
from lm_eval_analogy.log import logger
from lm_eval_analogy.models.draws import Deliver, Draw, Job
from lm_eval_analogy.models.plans import TOKENS_PER_DOMAIN, Plan, asks_for_plan
from lm_eval_analogy.settings import STEERING, Decoding


class TextOnly:
    """For a model that has no token probabilities to give."""

    def loglikelihood(self, requests: Any) -> Any:
        raise InputError(
            "This model only generates text. Run log-likelihood tasks with --model hf."
        )

    loglikelihood_rolling = loglikelihood


def _number(requests: Sequence[Instance]) -> list[tuple[str, int]]:
    """Each request's key and sample index. lm-eval repeats a request K times with no index, and
    K times more to pad a rank."""
    seen: Counter[str] = Counter()
    slots = []
    for request in requests:
        key, repeats = digest(request.task_name, request.doc_id, request.args), request.repeats or 1
        padded = repeats > 1 or hasattr(request, "brief")
        slots.append((key, seen[key] % repeats if padded else seen[key]))
        seen[key] += 1
    return slots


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
        slots = _number(requests)
        counts = Counter(key for key, _ in set(slots))
        seed = torch.initial_seed()  # lm-eval gives a model no seed, but it does seed torch
        jobs: dict[Job, dict[str, list[Draw]]] = {}
        for key, request in {key: r for (key, _), r in zip(slots, requests, strict=True)}.items():
            brief = getattr(request, "brief", None)
            decoding = Decoding.parse(request.args[1], "--gen_kwargs")
            if brief is None:  # another task's request, which nothing has checked yet
                decoding, _ = self.prepare(decoding, self._default_tokens, model_defaults=False)
            job = Job(
                decoding, seed, bool(brief and brief.model_defaults), brief.folder if brief else ""
            )
            jobs.setdefault(job, {})[key] = [
                Draw(request.args[0], i, brief) for i in range(counts[key])
            ]

        replies: dict[str, list[Reply]] = {}
        self._progress = tqdm(
            total=counts.total(), desc="Generating", disable=disable_tqdm or self.rank != 0
        )
        with self._progress, self._session():
            for job, families in jobs.items():
                replies.update(
                    zip(families, self._generate(list(families.values()), job), strict=True)
                )
        return [replies[key][index] for key, index in slots]

    def _generate(self, families: list[list[Draw]], job: Job) -> list[list[Reply]]:
        """A family is the K draws of one request. One that asks for a plan is first answered once,
        without steering, and then each planned domain gets a draw of its own."""
        asking = [i for i, family in enumerate(families) if asks_for_plan(family)]
        if not asking:
            return self._answer_families(families, job)
        limit = self._plan_limit(
            TOKENS_PER_DOMAIN * max(len(families[i]) for i in asking), job.decoding
        )
        plain = job.decoding.model_copy(
            update={**dict.fromkeys(STEERING), "max_gen_toks": limit, "until": ()}
        )
        self._expect(len(asking))
        answers = self._answer([families[i][0] for i in asking], replace(job, decoding=plain))
        plans = {i: Plan(families[i], answer) for i, answer in zip(asking, answers, strict=True)}

        draws = [plans[i].draws() if i in plans else family for i, family in enumerate(families)]
        self._expect(sum(map(len, draws)) - sum(map(len, families)))
        results = self._answer_families(draws, job)
        return [plans[i].complete(row) if i in plans else row for i, row in enumerate(results)]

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
