"""A client for `--dry_run`. It sends nothing, and counts what would be sent."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache

from lm_eval_analogy.hosted import servers
from lm_eval_analogy.hosted.client import ChatClient, Known
from lm_eval_analogy.hosted.money import Purse, Tally, priced
from lm_eval_analogy.hosted.questions import Completion, Question
from lm_eval_analogy.hosted.transport import RejectedError
from lm_eval_analogy.records import Reply
from lm_eval_analogy.settings import Endpoint
from lm_eval_analogy.storage.store import Store

_THINKING_TOKENS = 600


class MadeUp(Reply):
    """Stands for a reply that would have to be paid for."""


@dataclass
class Forecast:
    """By `model` and `judge`."""

    likely: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    ceiling: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    unmeasured: set[str] = field(default_factory=set)
    """The models whose lengths are guessed."""
    unpriced: set[str] = field(default_factory=set)


class Rehearsal(ChatClient):
    """It answers as the model did when it was last probed."""

    def __init__(self, endpoint: Endpoint, role: str, forecast: Forecast) -> None:
        self._forecast, self._probes = forecast, 0
        super().__init__(endpoint, role, Purse(), Store())

    def _connect(self) -> Known:
        assert self._store
        if stored := self._store.get([self._key]):
            return Known(**stored[self._key])
        server = servers.SERVERS.get(self.endpoint.server or "") or servers.by_host(
            self.endpoint.url
        )
        thinks = bool(servers.ALWAYS_THINKS.search(self.endpoint.model.lower()))
        return Known(server.name if server else "other", reasoned=thinks)

    def remember(self) -> None:
        pass

    def count(self, question: Question, times: int = 1) -> None:
        known, forecast = self.known, self._forecast
        read, written = question.likely_prompt, question.likely_reply
        if known.requests:
            read, written = known.corrected((read, written))
        else:
            written += _THINKING_TOKENS * known.reasoned
            forecast.unmeasured.add(self.endpoint.model)
        if self.price is None:
            forecast.unpriced.add(self.endpoint.model)
        written = min(question.max_tokens, written)
        for tallies, sizes in (
            (forecast.likely, (read, written)),
            (forecast.ceiling, (question.longest_prompt, question.max_tokens)),
        ):
            read_tokens, written_tokens = (round(times * size) for size in sizes)
            tallies[self._role] += priced(self.price, read_tokens, written_tokens, times)

    def probe(self, questions: Sequence[Question]) -> list[Completion]:
        answers = []
        for question in questions:
            if "temperature" in question.fields and "temperature" in self.known.refused:
                raise RejectedError("It took no temperature last time.")
            self.count(question)
            self._probes += 1
            text = MadeUp.of(f"Score: 3\n\nThat is answer {'a' * self._probes}.")
            answers.append(Completion(text, self.known.served, self.known.reasoned))
        return answers

    def complete_all[Key](
        self,
        questions: Iterable[tuple[Key, Question]],
        deliver: Callable[[dict[Key, Completion]], None],
        rejected: Callable[[Key, RejectedError], None],
    ) -> None:
        answers = {}
        for key, question in questions:
            self.count(question)
            answers[key] = Completion(
                self._made_up(question), self.known.served, self.known.reasoned
            )
        deliver(answers)

    def _made_up(self, question: Question) -> MadeUp:
        """A list, in case that a plan was asked for. A judge's empty answers are not stored."""
        return _listing(0 if self._role == "judge" else round(question.likely_reply / 2))


@cache
def _listing(items: int) -> MadeUp:
    return MadeUp("".join(f"{n + 1}. cooking\n" for n in range(items)))
