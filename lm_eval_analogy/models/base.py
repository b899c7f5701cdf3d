"""What our local and hosted models share: plans, storing and resuming."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, NoReturn

from tqdm import tqdm

from lm_eval_analogy.errors import InputError
from lm_eval_analogy.hosted.money import Purse
from lm_eval_analogy.log import logger
from lm_eval_analogy.models.desk import Desk, Script, reply_keys
from lm_eval_analogy.models.draws import Draw, Family, Job
from lm_eval_analogy.models.plans import Plan, asks_for_plan, plan_tokens
from lm_eval_analogy.recipe import plugin_hashes
from lm_eval_analogy.records import Deliver, Reply
from lm_eval_analogy.settings import STEERING, Decoding
from lm_eval_analogy.storage.hashing import digest
from lm_eval_analogy.storage.store import UNFINISHED, ReadOnlyStore, Store


class Applied(NamedTuple):
    """What a backend makes of the settings that it is asked for."""

    decoding: Decoding
    model_defaults: bool | None
    """Whether truncation that nobody asked for applies too. None is unknown."""
    own_temperature: bool = False
    thinks: bool | None = None


class Writer(ABC):
    """Turns draws into replies."""

    def __init__(self, resume: object, former_identity: object) -> None:
        """`former_identity` stood for the model in the store's keys of release 0.1, or is None."""
        if not isinstance(resume, bool):
            raise InputError("In --model_args: resume must be true or false.")
        self._resume, self._former_identity, self._store = resume, former_identity, Store()
        self.attended = False
        self._used: list[str] = []

    def attend(self, purse: Purse) -> None:
        """A run begins, whose caller will say when it has finished."""
        self.attended, self._used = True, []

    def hand_over(self) -> Callable[[], None]:
        """What to call once the replies so far are in the results. Until then, the same command
        reuses them."""
        used, self._used, self.attended = self._used, [], False
        return partial(self._store.finish, used)

    @abstractmethod
    def prepare(
        self, decoding: Decoding, tokens: int, model_defaults: bool, insist: bool = True
    ) -> Applied:
        """Refuse what cannot be honoured. `tokens` is the task's default token limit. Without
        `insist`, the temperature is only the task's default too."""

    @abstractmethod
    def _sample(self, draws: Sequence[Draw], job: Job, deliver: Deliver[Draw, Reply]) -> None:
        """Make the draws, and deliver each reply as soon as it is complete."""

    def write(
        self, families: list[Family], job: Job, progress: tqdm[NoReturn]
    ) -> list[list[Reply]]:
        """Each family follows a script, which goes on as soon as its own replies are there."""
        self._progress, self._families = progress, len(families)
        asking = [family for family in families if asks_for_plan(family)]
        limit = max(map(plan_tokens, asking), default=0)
        plain = job.decoding.model_copy(
            update={
                **dict.fromkeys(STEERING),
                "max_gen_toks": self._plan_limit(limit, job.decoding.max_gen_toks or 0),
                "until": (),
            }
        )
        planning = replace(job, decoding=plain)
        self._expect(len(asking))
        scripts = [self._script(family, job, planning) for family in families]
        self._desk = desk = Desk(scripts, self._stored, self._store, progress)
        while desk.open:
            first = next(iter(desk.open))
            self._sample(desk.open.pop(first), first, desk.deliver)
        self._used += desk.used()
        if desk.reused and not isinstance(self._store, ReadOnlyStore):
            logger.info("Resumed: %d replies were stored.", desk.reused)
        return desk.results

    def _script(self, family: Family, job: Job, planning: Job) -> Script:
        """A family that asks for a plan is first answered once, without steering, and then each
        planned domain gets a draw of its own."""
        if not asks_for_plan(family):
            return (yield from self._answers(family, job))
        (reply,) = yield family[:1], planning
        plan = Plan(family, reply)
        draws = plan.draws()
        self._expect(len(draws) - len(family))
        return plan.complete((yield from self._answers(draws, job)))

    def _answers(self, family: Family, job: Job) -> Script:
        return (yield family, job)

    def _plan_limit(self, for_plan: int, for_answer: int) -> int:
        """A model that needs room to think before an answer needs it before a plan too."""
        return max(for_plan, for_answer)

    def _expect(self, more: int) -> None:
        self._progress.total = (self._progress.total or 0) + more

    def _stored(self, keys: Mapping[Draw, str], job: Job) -> dict[str, Reply]:
        """Those of a run that did not finish, and with `resume` the others too."""
        # The former keys did not cover plug-ins.
        if self._resume and self._former_identity and not plugin_hashes(job.decoding):
            asked = job.decoding.as_kwargs(), job.model_defaults, job.seed
            former = reply_keys(list(keys), digest(job.scope, self._former_identity, *asked))
            self._store.adopt({key: former[draw] for draw, key in keys.items()})
        rows = self._store.get(keys.values()).items()
        return {k: Reply.from_json(row) for k, row in rows if self._resume or UNFINISHED in row}
