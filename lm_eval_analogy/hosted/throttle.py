"""Sending less at once while a server says that it is too much."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Throttle:
    """The limit halves at a rate limit, and grows by one for each round of successes."""

    def __init__(self, most: int) -> None:
        self._most, self._limit, self._active = most, float(most), 0
        self._changed = asyncio.Condition()
        self.last_cut = self.last_success = self.stuck_since = 0.0

    @asynccontextmanager
    async def place(self) -> AsyncIterator[None]:
        async with self._changed:
            await self._changed.wait_for(lambda: self._active < int(self._limit))
            self._active += 1
        try:
            yield
        finally:
            self._active -= 1
            async with self._changed:
                self._changed.notify(max(0, int(self._limit) - self._active))

    def succeeded(self) -> None:
        self._limit = min(self._most, self._limit + 1 / self._limit)
        self.last_success = time.monotonic()

    def limited(self, sent: float) -> None:
        """Requests that were sent before the last cut say nothing new."""
        if self.stuck_since <= self.last_success:
            self.stuck_since = time.monotonic()
        if sent > self.last_cut:
            self._limit, self.last_cut = max(1, self._limit / 2), time.monotonic()
