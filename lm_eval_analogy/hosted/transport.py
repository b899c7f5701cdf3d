"""HTTP to one OpenAI-compatible endpoint: the key, the retries and the meaning of each failure."""

import asyncio
import json
import random
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from lm_eval_analogy.errors import InputError, RunError
from lm_eval_analogy.hosted import background
from lm_eval_analogy.hosted.keys import key_for, spellings
from lm_eval_analogy.hosted.throttle import Throttle
from lm_eval_analogy.log import logger
from lm_eval_analogy.settings import Endpoint

RATE_LIMIT_SECONDS = 600.0
"""How long a rate limit may let nothing through."""
_LONGEST_WAIT = 120.0
_JITTER = random.SystemRandom()  # the global generator is the caller's
_NO_QUOTA = re.compile(r"insufficient_quota|insufficient credits|credit balance", re.IGNORECASE)


class Patience(NamedTuple):
    """Retrying ends once both are spent, so that one long time-out cannot use it all up. The
    seconds count ten times over while the server says when to come back."""

    seconds: float
    attempts: int


class RejectedError(InputError):
    """The server will not take this request, though it may take others."""


class NotFoundError(RejectedError):
    """The model or the path is unknown, or no provider has the model with these settings."""


class PassingError(Exception):
    """A failure that is worth another attempt. It has no status if the server said nothing."""

    def __init__(self, message: str, status: int | None = None, wait: float | None = None) -> None:
        super().__init__(message)
        self.status, self.wait = status, wait


class UnansweredError(PassingError):
    """The server took the request, and may have worked on it."""


class Transport:
    def __init__(self, endpoint: Endpoint) -> None:
        try:
            url = urlsplit(endpoint.url)
            valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise InputError("A base URL must look like http://127.0.0.1:8000/v1.")
        self.base_url = endpoint.url
        self._key = key_for(endpoint.url, endpoint.api_key_env)
        self._throttle = Throttle(endpoint.concurrency)
        self._options: dict[str, Any] = {
            "headers": {"Authorization": f"Bearer {self._key}"} if self._key else {},
            "proxy": None if proxy_bypass(url.netloc) else getproxies().get(url.scheme),
            "timeout": aiohttp.ClientTimeout(endpoint.timeout, sock_connect=10),
        }

    def redact(self, text: str) -> str:
        """Servers quote keys back. One as short as `EMPTY` is a placeholder and a common word."""
        return spellings(self._key).sub("[key]", text) if self._key and len(self._key) > 5 else text

    async def persist[T](
        self,
        attempt: Callable[[], Awaitable[T]],
        patience: Patience,
        abort: asyncio.Event | None = None,
    ) -> T:
        abort, throttle = abort or asyncio.Event(), self._throttle
        first_failure, failures, limits = 0.0, 0, 0
        while True:
            # A request keeps its place while it waits, or the next would fail in its stead.
            async with throttle.place():
                if abort.is_set():
                    raise RunError("Another request failed.")
                sent = time.monotonic()
                try:
                    result = await attempt()
                except PassingError as error:
                    now = time.monotonic()
                    if error.status == 429:
                        limits += 1
                        wait = error.wait or _backoff(limits + 2, 30)
                        self._slow_down(error, sent, now + wait)
                    else:
                        first_failure, failures = first_failure or now, failures + 1
                        wait = error.wait or _backoff(failures, 8)
                        spent = now - first_failure if failures >= patience.attempts else 0
                        if spent + wait > patience.seconds * (10 if error.wait else 1):
                            raise self._given_up(error, failures) from None
                    with suppress(TimeoutError):
                        await asyncio.wait_for(abort.wait(), wait)
                else:
                    throttle.succeeded()
                    return result

    def _slow_down(self, error: PassingError, sent: float, until: float) -> None:
        throttle = self._throttle
        if not throttle.last_cut:
            logger.warning("%s has a rate limit. Waiting, and sending less.", self.base_url)
        throttle.limited(sent)
        if until - throttle.stuck_since > RATE_LIMIT_SECONDS:
            raise RunError(
                f"The rate limit at {self.base_url} lets nothing through. Run the same command "
                f"later, and it goes on from here. {error}"
            )

    def _given_up(self, error: PassingError, failures: int) -> RunError:
        remedy = "Check the URL, and that the server is running"
        if error.status or isinstance(error, UnansweredError):
            remedy = "Run the same command later, and it goes on from here"
        return RunError(f"{self.base_url} failed {failures} times, last with: {error}. {remedy}.")

    async def send(self, path: str, body: Mapping[str, Any] | None = None) -> Any:
        """POST the body, or GET without one, once."""
        method, url = "POST" if body else "GET", self.base_url + path
        try:
            async with background.session().request(method, url, json=body, **self._options) as got:
                text = (await got.read()).decode(errors="replace")
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise PassingError(self.redact(str(error))) from None
        except TimeoutError:
            seconds = self._options["timeout"].total
            raise UnansweredError(f"no whole reply within timeout={seconds:g}") from None
        except aiohttp.ClientError as error:
            raise UnansweredError(self.redact(f"{type(error).__name__} {error}")) from None
        if got.status >= 300:
            after = got.headers.get("Retry-After", "")
            wait = min(float(after), _LONGEST_WAIT) if re.fullmatch(r"\d+(\.\d+)?", after) else None
            raise self._failure(got.status, text, wait)
        try:
            payload = json.loads(text)
        except ValueError:
            payload = None
        if body:
            self._check(payload)
        return payload

    def _check(self, payload: Any) -> None:
        """Some servers send their errors as HTTP 200."""
        if not isinstance(payload, dict):
            raise PassingError("a reply that is not a JSON object")
        first = next(iter(payload.get("choices") or ()), None)
        fault = payload.get("error") or (first or {}).get("error")
        if fault or not first or first.get("finish_reason") == "error":
            code = fault.get("code") if isinstance(fault, dict) else None
            withheld = not fault and not first and "usage" in payload
            status = code if isinstance(code, int) else 400 if withheld else 500
            raise self._failure(status, json.dumps(fault or payload))

    def _failure(self, status: int, detail: str, wait: float | None = None) -> Exception:
        detail = f"HTTP {status}: {' '.join(self.redact(detail).split())[:400]}"
        if status == 402 or _NO_QUOTA.search(detail):
            return RunError(f"The quota at {self.base_url} is used up. Add credit. {detail}")
        if status in (408, 409, 429) or (status >= 500 and status != 501):
            return PassingError(detail, status, wait)
        if status == 401 or (status == 403 and not self._throttle.last_success):
            sent = "refused the key" if self._key else "wants a key, and none was sent"
            return InputError(
                f"{self.base_url} {sent}. Name the variable that holds it in api_key_env or "
                f"judge_api_key_env. {detail}"
            )
        if status in (404, 405, 501):
            return NotFoundError(
                f"{self.base_url} does not know this model name or path. Check the name, and "
                f"that the URL ends where /chat/completions would follow, often in /v1. {detail}"
            )
        return RejectedError(f"{self.base_url} rejected a request. {detail}")


def _backoff(failures: int, longest: float) -> float:
    return min(longest, 0.05 * 2.0 ** min(failures, 20)) * _JITTER.uniform(0.75, 1)
