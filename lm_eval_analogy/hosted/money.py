"""Prices, what has been spent, and the limit on it."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple, Self

lazy import genai_prices

from lm_eval_analogy.errors import RunError
from lm_eval_analogy.hosted.servers import Server
from lm_eval_analogy.settings import Endpoint

_USUAL_TOKENS = 1000


@dataclass(frozen=True)
class Tally:
    requests: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    dollars: float | None = 0.0
    """None where a price is not known."""

    def __add__(self, other: Tally) -> Tally:
        return Tally(
            self.requests + other.requests,
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            None if self.dollars is None or other.dollars is None else self.dollars + other.dollars,
        )


def in_dollars(amount: float | None) -> str:
    if amount is None:
        return "an unknown sum"
    return f"${amount:,.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


class Price(NamedTuple):
    """Dollars for a million tokens."""

    read: float
    written: float

    @classmethod
    def of(cls, endpoint: Endpoint, server: Server, served: str | None) -> Self | None:
        """The user's, else the provider's list price. A server of your own is free."""
        if endpoint.price or server.free:
            return cls(*endpoint.price or (0, 0))
        url = endpoint.url
        if server.hosts:  # which may stand behind a proxy
            url = f"https://{server.hosts[0].replace('*', 'any')}"
        usage = genai_prices.Usage(input_tokens=_USUAL_TOKENS, output_tokens=_USUAL_TOKENS)
        for model in filter(None, (served, endpoint.model)):
            with suppress(LookupError):
                found = genai_prices.calc_price(usage, model, provider_api_url=url)
                scale = 1e6 / _USUAL_TOKENS
                return cls(scale * float(found.input_price), scale * float(found.output_price))
        return None


def priced(price: Price | None, read: int, written: int, requests: int = 1) -> Tally:
    dollars = price and (read * price.read + written * price.written) / 1e6
    return Tally(requests, read, written, dollars)


class Purse:
    """One command's spending, by `model` and `judge`."""

    def __init__(self, limit: float | None = None) -> None:
        self.limit = limit
        self.spent: dict[str, Tally] = defaultdict(Tally)
        self._unstated: dict[str, Tally] = defaultdict(Tally)
        self._held: list[float] = []
        self._counted = 0.0

    def pay(self, role: str, tally: Tally) -> None:
        self.spent[role] += tally
        self._unstated[role] += tally
        self._counted += tally.dollars or 0

    def doubt(self, dollars: float) -> None:
        """A request that got no reply may be charged all the same."""
        self._counted += dollars

    def statement(self) -> dict[str, Tally]:
        """What was spent since the last one."""
        found, self._unstated = dict(self._unstated), defaultdict(Tally)
        return found

    @asynccontextmanager
    async def holding(self, ceiling: float) -> AsyncIterator[None]:
        """Set aside the most that a request can cost, once those in flight have left room for it."""
        while self.limit is not None and self._counted + sum(self._held) + ceiling > self.limit:
            if not self._held:
                raise RunError(
                    f"The next request could pass max_cost={self.limit:g}, with "
                    f"{in_dollars(self._counted)} spent. The replies so far are stored: the same "
                    "command goes on from here, and may spend that much again."
                )
            await asyncio.sleep(0.02)
        self._held.append(ceiling)
        try:
            yield
        finally:
            self._held.remove(ceiling)
