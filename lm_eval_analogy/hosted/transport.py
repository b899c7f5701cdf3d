"""HTTP to one OpenAI-compatible endpoint: the key, the retries and the meaning of each failure."""

import json
import random
import re
import threading
import time
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import openai

from lm_eval_analogy.errors import InputError, RunError
from lm_eval_analogy.hosted.keys import key_for, spellings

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


class _PassingError(Exception):
    """A failure that is worth another attempt."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class Transport:
    """The SDK's own retries are off: they repeat an empty quota and miss errors in HTTP 200."""

    def __init__(self, base_url: str, api_key_env: str | None, timeout: float) -> None:
        try:
            url = urlsplit(base_url)
            valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise InputError("A base URL must look like http://127.0.0.1:8000/v1.")
        self.base_url = base_url.rstrip("/").removesuffix("/chat/completions")
        self._key = key_for(base_url, api_key_env)
        self._sdk = openai.OpenAI(
            base_url=self.base_url,
            api_key=self._key or "none",
            max_retries=0,
            timeout=openai.Timeout(timeout, connect=min(timeout, 5)),
        )
        self._headers: dict[str, Any] = {}
        if url.hostname != "api.openai.com":
            # The SDK fills in headers from OPENAI_* variables, which belong to OpenAI alone.
            harmless = ("accept", "content-type", "user-agent")
            names = [name for name in self._sdk.default_headers if name.lower() not in harmless]
            self._headers = dict.fromkeys(names, openai.omit)
            self._headers["Authorization"] = f"Bearer {self._key}" if self._key else openai.omit

    def redact(self, text: str) -> str:
        """Servers quote keys back. One as short as `EMPTY` is a placeholder and a common word."""
        return spellings(self._key).sub("[key]", text) if self._key and len(self._key) > 5 else text

    def request(
        self,
        path: str,
        body: Mapping[str, Any] | None,
        patience: Patience,
        abort: threading.Event | None = None,
    ) -> dict[str, Any]:
        """POST the body, or GET without one."""
        abort = abort or threading.Event()
        first_failure, attempt = None, 0
        while True:
            try:
                return self._attempt(path, body)
            except _PassingError as error:
                first_failure = first_failure or time.monotonic()
                wait = error.wait or min(8.0, 0.1 * 2**attempt) * _JITTER.uniform(0.75, 1)
                attempt += 1
                spent = time.monotonic() - first_failure if attempt >= patience.attempts else 0
                if spent + wait > patience.seconds * (10 if error.wait else 1) or abort.wait(wait):
                    raise RunError(
                        f"{self.base_url} failed {attempt} times, last with: {error}. Check the "
                        "URL, and that the server is running."
                    ) from None

    def _attempt(self, path: str, body: Mapping[str, Any] | None) -> dict[str, Any]:
        options: openai.RequestOptions = {"headers": self._headers}
        try:
            # Plain text in and out skips the SDK's models, which take most of a request's CPU time.
            if body is None:
                text = self._sdk.get(path, cast_to=str, options=options)
            else:
                text = self._sdk.post(path, cast_to=str, body=body, options=options)
        except openai.APIStatusError as error:
            after = error.response.headers.get("retry-after", "")
            wait = min(float(after), _LONGEST_WAIT) if re.fullmatch(r"\d+(\.\d+)?", after) else None
            raise self._failure(error.status_code, error.response.text, wait) from None
        except openai.APIConnectionError as error:
            raise _PassingError(self.redact(f"{error} {error.__cause__ or ''}".strip())) from None
        try:
            payload = json.loads(text)
        except ValueError:
            payload = None
        if not isinstance(payload, dict):
            raise _PassingError("a reply that is not a JSON object")
        first = next(iter(payload.get("choices") or ()), None)
        fault = payload.get("error") or (first or {}).get("error")
        if fault or (body is not None and (not first or first.get("finish_reason") == "error")):
            code = fault.get("code") if isinstance(fault, dict) else None
            raise self._failure(
                code if isinstance(code, int) else 500, json.dumps(fault or payload)
            )
        return payload

    def _failure(self, status: int, detail: str, wait: float | None = None) -> Exception:
        detail = f"HTTP {status}: {' '.join(self.redact(detail).split())[:400]}"
        if status == 402 or _NO_QUOTA.search(detail):
            return RunError(f"The quota at {self.base_url} is used up. Add credit. {detail}")
        if status in (408, 409, 429) or (status >= 500 and status != 501):
            return _PassingError(detail, wait)
        if status in (401, 403) and "moderation" not in detail:
            sent = "refused the key" if self._key else "wants a key, and none was sent"
            return InputError(
                f"{self.base_url} {sent}. Name the variable that holds it in api_key_env or "
                f"judge_api_key_env. {detail}"
            )
        if status in (404, 405, 501):
            return InputError(
                f"{self.base_url} does not know this model name or path. Check the name, and "
                f"that the URL ends where /chat/completions would follow, often in /v1. {detail}"
            )
        return RejectedError(f"{self.base_url} rejected a request. {detail}")
