"""How our tasks and our two models talk to each other through lm-eval's requests."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from lm_eval.api.instance import Instance
from tqdm import tqdm

from lm_eval_analogy.models.base import Writer
from lm_eval_analogy.models.draws import Brief, Draw, Family, Job
from lm_eval_analogy.recipe import Origin
from lm_eval_analogy.records import Reply
from lm_eval_analogy.settings import Decoding
from lm_eval_analogy.storage.hashing import digest


@dataclass
class Request(Instance):
    """A stock backend sees an ordinary request."""

    job: Job | None = None
    brief: Brief | None = None


def _number(requests: Sequence[Instance]) -> list[tuple[str, int]]:
    """Each request's key and sample index. lm-eval repeats a request K times with no index, and
    K times more to pad a rank."""
    seen: Counter[str] = Counter()
    slots = []
    for request in requests:
        key, repeats = digest(request.task_name, request.doc_id, request.args), request.repeats or 1
        padded = repeats > 1 or isinstance(request, Request)
        slots.append((key, seen[key] % repeats if padded else seen[key]))
        seen[key] += 1
    return slots


class OurModel:
    """What `analogy-hf` and `analogy-api` share: they hand lm-eval's requests to a writer."""

    writer: Writer
    rank: int
    _default_tokens: int

    @abstractmethod
    def origin(self) -> Origin: ...

    def generate_until(self, requests: list[Instance], disable_tqdm: bool = False) -> list[str]:
        slots = _number(requests)
        counts = Counter(key for key, _ in set(slots))
        jobs: dict[Job, dict[str, Family]] = {}
        foreign: dict[str, Job] = {}
        for key, request in {key: r for (key, _), r in zip(slots, requests, strict=True)}.items():
            job, brief = getattr(request, "job", None), getattr(request, "brief", None)
            if job is None:  # another task's request, which nothing has checked yet
                if (asked := digest(request.args[1])) not in foreign:
                    foreign[asked] = self._job_for(request)
                job = foreign[asked]
            draws = [Draw(request.args[0], i, brief) for i in range(counts[key])]
            jobs.setdefault(job, {})[key] = draws

        replies: dict[str, list[Reply]] = {}
        hidden = disable_tqdm or self.rank != 0
        with tqdm(total=counts.total(), desc="Generating", disable=hidden) as progress:
            for job, families in _merged(jobs):
                written = self.writer.write(list(families.values()), job, progress)
                replies.update(zip(families, written, strict=True))
        if not self.writer.attended:  # nothing will say when lm-eval's own tasks are done
            self.writer.hand_over()()
        return [replies[key][index] for key, index in slots]

    def _job_for(self, request: Instance) -> Job:
        asked = Decoding.parse(request.args[1], "--gen_kwargs")
        decoding = self.writer.prepare(asked, self._default_tokens, model_defaults=False).decoding
        # lm-eval gives a model no seed, but it does seed torch.
        return Job(self.origin(), decoding, torch.initial_seed())


def _merged(jobs: dict[Job, dict[str, Family]]) -> list[tuple[Job, dict[str, Family]]]:
    """Tasks with equal settings share their batches."""
    merged: dict[str, tuple[Job, dict[str, Family]]] = {}
    for job, families in jobs.items():
        merged.setdefault(job.key(), (job, {}))[1].update(families)
    return list(merged.values())
