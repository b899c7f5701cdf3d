"""The chat client that both `analogy-api` and the judge use."""

import re
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice
from queue import SimpleQueue
from typing import Any, TypeVar

from lm_eval_analogy.errors import InputError, RunError
from lm_eval_analogy.hosted import servers
from lm_eval_analogy.hosted.transport import Patience, RejectedError, Transport
from lm_eval_analogy.records import Messages, Reply
from lm_eval_analogy.settings import suggestion

OPENAI_URL = "https://api.openai.com/v1"
PROBE_PATIENCE = Patience(seconds=4, attempts=3)
PATIENCE = Patience(seconds=30, attempts=8)

Key = TypeVar("Key")


@dataclass(frozen=True)
class Question:
    messages: Messages
    max_tokens: int
    fields: Mapping[str, Any]
    seed: int | None = None


@dataclass(frozen=True)
class Completion:
    reply: Reply
    model: str
    """The model that the server says it is."""
    prompt_tokens: int
    reasoned: bool


class ChatClient:
    def __init__(
        self,
        model: str,
        base_url: str | None,
        api_key_env: str | None,
        concurrency: int,
        timeout: float,
        server: str | None = None,
    ) -> None:
        self.model = model
        self._concurrency = concurrency
        self._transport = Transport(base_url or OPENAI_URL, api_key_env, timeout)
        self.base_url = self._transport.base_url
        if server is not None and server not in servers.SERVERS:
            raise InputError(f"server={server} is unknown. {suggestion(server, servers.SERVERS)}")
        self.server = servers.SERVERS.get(server or "") or self._identify()

    def _identify(self) -> servers.Server:
        if known := servers.by_host(self.base_url):
            return known
        try:
            listed = self._transport.request("/models", None, PROBE_PATIENCE).get("data") or []
        except InputError:
            listed = []  # not every server lists its models; the first question shows real faults
        server = servers.by_listing(self.base_url, listed)
        if server.name == "llama.cpp":
            # It answers to any name, which would put one model's figures under another's.
            names = [name for model in listed for name in (model["id"], *model.get("aliases", ()))]
            if not any(_alike(self.model, name) for name in names):
                raise InputError(
                    f"{self.base_url} serves {', '.join(dict.fromkeys(names))}, and not the model "
                    f"{self.model}. Use that name, or start llama-server with --alias {self.model}."
                )
        return server

    def probe(self, question: Question) -> Completion:
        """Ask with little patience, and learn how the server wants the limit and the seed."""
        while True:
            try:
                return self._complete(question, PROBE_PATIENCE)
            except RejectedError as error:
                before = self.server
                if "max_completion_tokens" in str(error):
                    self.server = replace(before, limit_field="max_completion_tokens")
                elif "seed" in str(error):
                    self.server = replace(before, takes_seed=False)
                if self.server == before:
                    raise

    def _complete(
        self, question: Question, patience: Patience, abort: threading.Event | None = None
    ) -> Completion:
        body = {
            "model": self.model,
            "messages": question.messages,
            self.server.limit_field: question.max_tokens,
            **self.server.always,
            **question.fields,
        }
        if question.seed is not None and self.server.takes_seed:
            body["seed"] = question.seed % 2**31
        payload = self._transport.request("/chat/completions", body, patience, abort)
        choice, usage = payload["choices"][0], payload.get("usage") or {}
        message = choice.get("message") or {}
        text = message.get("content") or ""
        if isinstance(text, list):
            text = "".join(part.get("text", "") for part in text if part.get("type") == "text")
        reply = Reply.of(
            self._transport.redact(text),
            tokens=usage.get("completion_tokens"),
            truncated=choice.get("finish_reason") == "length",
        )
        if not text and (message.get("refusal") or choice.get("finish_reason") == "content_filter"):
            reply.refused = True
        reasoned = message.get("reasoning_content") or message.get("reasoning") or "think>" in text
        model = self._transport.redact(str(payload.get("model") or self.model))
        return Completion(reply, model, usage.get("prompt_tokens") or 0, bool(reasoned))

    def complete_all(
        self,
        questions: Iterable[tuple[Key, Question]],
        deliver: Callable[[dict[Key, Completion]], None],
        rejected: Callable[[Key, RejectedError], None],
    ) -> None:
        """Ask concurrently. Replies are delivered before their places are taken again, so a kill
        loses only what was in flight, and after a failure all that was in flight is delivered."""
        waiting = iter(questions)
        flying: dict[Future[Completion], Key] = {}
        landed: SimpleQueue[Future[Completion]] = SimpleQueue()
        abort = threading.Event()
        failure: Exception | None = None
        pool = ThreadPoolExecutor(self._concurrency)
        try:
            while True:
                for key, question in islice(
                    waiting, 0 if failure else self._concurrency - len(flying)
                ):
                    future = pool.submit(self._complete, question, PATIENCE, abort)
                    flying[future] = key
                    future.add_done_callback(landed.put)
                if not flying:
                    break
                completions = {}
                for future in [landed.get(), *(landed.get() for _ in range(landed.qsize()))]:
                    key = flying.pop(future)
                    try:
                        try:
                            completions[key] = future.result()
                        except RejectedError as error:
                            rejected(key, error)
                    except (InputError, RunError) as error:
                        failure = failure or error
                        abort.set()
                if completions:
                    deliver(completions)
        finally:
            abort.set()
            pool.shutdown(wait=False)
        if failure:
            raise failure


def _alike(given: str, served: str) -> bool:
    """Whether one name holds the other, but for folders, case, punctuation and `.gguf`."""
    a, b = (
        re.sub(r"[\W_]", "", re.split(r"[/\\]", name)[-1].lower().removesuffix(".gguf"))
        for name in (given, served)
    )
    return a in b or (b in a and b != "model")
