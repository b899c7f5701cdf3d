"""The chat client that both `analogy-api` and the judge use."""

import asyncio
import re
from collections.abc import Callable, Coroutine, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

from lm_eval_analogy.errors import InputError, RunError
from lm_eval_analogy.hosted import background, servers
from lm_eval_analogy.hosted.money import Price, Purse, priced
from lm_eval_analogy.hosted.questions import Completion, Question, likely_tokens
from lm_eval_analogy.hosted.transport import (
    NotFoundError,
    Patience,
    RejectedError,
    Transport,
    UnansweredError,
)
from lm_eval_analogy.log import logger
from lm_eval_analogy.recipe import bare_name, is_rerouted
from lm_eval_analogy.records import Reply
from lm_eval_analogy.settings import Endpoint, suggestion
from lm_eval_analogy.storage.hashing import digest
from lm_eval_analogy.storage.store import Store

PROBE_PATIENCE = Patience(seconds=4, attempts=3)
PATIENCE = Patience(seconds=30, attempts=8)
_THOUGHT_TOO_LONG = re.compile(r"could not finish the message|output limit was reached", re.I)


@dataclass
class Known:
    """What a client has learnt of its model. It is stored, for later forecasts."""

    server: str
    context: int | None = None
    served: str | None = None
    refused: list[str] = field(default_factory=list)
    """The wishes that the last probe had to give up."""
    reasoned: bool = False
    requests: int = 0
    guessed: list[float] = field(default_factory=lambda: [0.0, 0.0])
    counted: list[float] = field(default_factory=lambda: [0.0, 0.0])
    """The tokens that those requests read and wrote, by our guess and by the server's count."""

    def corrected(self, guesses: tuple[float, float]) -> list[float]:
        """A template or reasoning adds to each request, and a thrifty model saves a share."""
        return [
            guess + (counted - guessed) / self.requests
            if counted > guessed
            else guess * counted / guessed
            for guess, guessed, counted in zip(guesses, self.guessed, self.counted, strict=True)
        ]


class ChatClient:
    """`role` is `model` or `judge`. Without a store it writes no file."""

    def __init__(self, endpoint: Endpoint, role: str, purse: Purse, store: Store | None) -> None:
        if endpoint.server is not None and endpoint.server not in servers.SERVERS:
            hint = suggestion(endpoint.server, servers.SERVERS)
            raise InputError(f"The server {endpoint.server} is unknown. {hint}")
        self.endpoint, self.purse, self._role, self._store = endpoint, purse, role, store
        self._key = digest("endpoint", role, endpoint.url, endpoint.model, endpoint.extra_body)
        self.known = self._connect()
        self.limit_field = self.server.limit_field
        self._prices: dict[object, Price | None] = {}

    @property
    def server(self) -> servers.Server:
        return servers.SERVERS[self.known.server]

    @property
    def served(self) -> str:
        return self.known.served or self.endpoint.model

    @property
    def price(self) -> Price | None:
        if (key := (self.known.server, self.known.served)) not in self._prices:
            self._prices[key] = Price.of(self.endpoint, self.server, self.known.served)
        return self._prices[key]

    def _connect(self) -> Known:
        url, model = self.endpoint.url, self.endpoint.model
        self._transport = transport = Transport(self.endpoint)
        server = servers.SERVERS.get(self.endpoint.server or "") or servers.by_host(url)
        if server and server.hosts:
            return Known(server.name)
        try:
            listing = partial(transport.send, "/models")
            found = background.wait(transport.persist(listing, PROBE_PATIENCE))
        except InputError:
            found = None  # not every server lists its models; the first question shows real faults
        found = found.get("data") if isinstance(found, dict) else found
        listed = [m for m in found if isinstance(m, dict)] if isinstance(found, list) else []
        server = server or servers.by_listing(url, listed)
        if server.name == "llama.cpp" and not self.endpoint.server:
            # It answers to any name, which would put one model's figures under another's.
            names = [name for m in listed for name in (m["id"], *m.get("aliases", ()))]
            if not any(_alike(model, name) for name in names):
                raise InputError(
                    f"{url} serves {', '.join(dict.fromkeys(names))}, and not the model "
                    f"{model}. Use that name, or start llama-server with --alias {model}."
                )
        contexts = (m.get("max_model_len") for m in listed if m.get("id") == model)
        return Known(server.name, next(contexts, None))

    def remember(self) -> None:
        if self._store:
            before = self._store.get([self._key]).get(self._key, {})
            richer = before.get("served") == self.known.served and (
                before.get("requests", 0) > self.known.requests
            )
            kept = {name: before[name] for name in ("requests", "guessed", "counted") if richer}
            self._store.put({self._key: asdict(self.known) | kept})

    def probe(self, questions: Sequence[Question]) -> list[Completion]:
        """Ask with little patience."""

        async def ask() -> list[Completion]:
            attempts = (partial(self._attempt, question) for question in questions)
            return await asyncio.gather(
                *(self._transport.persist(attempt, PROBE_PATIENCE) for attempt in attempts)
            )

        return background.wait(ask())

    async def _attempt(self, question: Question) -> Completion:
        if self.purse.limit is not None and self.price is None:
            prefix = "judge_" if self._role == "judge" else ""
            raise InputError(
                f"max_cost needs the price of {self.served}, which is not known. Give it as "
                f"{prefix}price=READ/WRITTEN, in dollars for a million tokens."
            )
        body = {
            "model": self.endpoint.model,
            "messages": question.messages,
            self.limit_field: question.max_tokens,
            **self.server.always,
            **question.fields,
            **self.endpoint.extra_body,
        }
        ceiling = priced(self.price, question.longest_prompt, question.max_tokens).dollars or 0
        async with self.purse.holding(ceiling):
            try:
                payload = await self._transport.send("/chat/completions", body)
                answer = Completion.of(payload, self._transport.redact)
            except UnansweredError:
                self.purse.doubt(ceiling)
                raise
            except RejectedError as error:
                if not _THOUGHT_TOO_LONG.search(str(error)):
                    raise
                cut = Reply.of("", tokens=question.max_tokens, truncated=True)
                answer = Completion(cut, None, reasoned=True)
            self._pay(question, answer)
        self._check_served(answer.model)
        return answer

    def _pay(self, question: Question, answer: Completion) -> None:
        written = answer.reply.tokens or round(likely_tokens(answer.reply))
        tally = priced(self.price, *answer.usage or (round(question.likely_prompt), written))
        if answer.dollars is not None and not self.endpoint.price:
            tally = replace(tally, dollars=answer.dollars)
        self.purse.pay(self._role, tally)

    def _check_served(self, model: str | None) -> None:
        if model and not self.known.served:
            self.known.served = model
            if is_rerouted(self.endpoint.model, model):
                logger.warning("%s is served by %s, and named so.", self.endpoint.model, model)
        elif model and model != self.known.served:
            raise RunError(
                f"{self.endpoint.url} served {self.known.served}, and now serves {model}. Nothing of "
                "the second is stored. Bring the first back to go on, or run again for the second."
            )

    def complete_all[Key](
        self,
        questions: Iterable[tuple[Key, Question]],
        deliver: Callable[[dict[Key, Completion]], None],
        rejected: Callable[[Key, RejectedError], None],
    ) -> None:
        """Ask concurrently. Replies are delivered before their places are taken again, so a kill
        loses only what was in flight, and after a failure all that was in flight is delivered."""
        waiting, abort = iter(questions), asyncio.Event()
        flight = background.Flight[tuple[Key, Question], Completion]()
        failure: Exception | None = None

        def work(question: Question) -> Coroutine[Any, Any, Completion]:
            return self._transport.persist(partial(self._attempt, question), PATIENCE, abort)

        try:
            while True:
                room = 0 if failure else self.endpoint.concurrency - flight.count
                flight.start([(pair, partial(work, pair[1])) for pair in islice(waiting, room)])
                if not flight.count:
                    break
                completions = {}
                for (key, question), task in flight.landed():
                    try:
                        error = task.exception()
                        if isinstance(error, RejectedError) and type(error) is not NotFoundError:
                            rejected(key, error)
                        else:
                            completions[key] = self._measured(question, task.result())
                    except (InputError, RunError) as fault:
                        failure = failure or fault
                        background.loop().call_soon_threadsafe(abort.set)
                if completions:
                    deliver(completions)
        finally:
            flight.cancel()
        self.remember()
        if failure:
            raise failure

    def _measured(self, question: Question, answer: Completion) -> Completion:
        if answer.usage:
            self.known.requests += 1
            for i, guess in enumerate((question.likely_prompt, question.likely_reply)):
                self.known.guessed[i] += guess
                self.known.counted[i] += answer.usage[i]
        return answer


def _alike(given: str, served: str) -> bool:
    """Whether one name holds the other, but for folders, case, punctuation and `.gguf`."""
    a, b = bare_name(given), bare_name(served)
    return a in b or (b in a and b != "model")
