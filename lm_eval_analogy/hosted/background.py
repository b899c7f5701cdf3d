"""The one thread that waits for servers, so that the caller's stays free and can be interrupted."""

import asyncio
import atexit
import os
import ssl
import threading
from collections.abc import Callable, Coroutine
from functools import cache
from queue import SimpleQueue
from typing import Any

import aiohttp
import truststore


@cache
def loop() -> asyncio.AbstractEventLoop:
    new = asyncio.new_event_loop()
    threading.Thread(target=new.run_forever, name="analogy-requests", daemon=True).start()
    return new


def wait[T](work: Coroutine[Any, Any, T]) -> T:
    future = asyncio.run_coroutine_threadsafe(work, loop())
    try:
        return future.result()
    finally:
        future.cancel()


class Flight[Key, T]:
    """Works that run in that thread, started and collected in batches: each call across threads
    may have to wait for the interpreter's lock."""

    def __init__(self) -> None:
        self.count = 0
        self._tasks: dict[asyncio.Task[T], Key] = {}
        self._landed: SimpleQueue[tuple[Key, asyncio.Task[T]]] = SimpleQueue()

    def start(self, works: list[tuple[Key, Callable[[], Coroutine[Any, Any, T]]]]) -> None:
        def begin() -> None:
            for key, work in works:
                self._tasks[task := asyncio.create_task(work())] = key
                task.add_done_callback(lambda task: self._landed.put((self._tasks.pop(task), task)))

        self.count += len(works)
        loop().call_soon_threadsafe(begin)

    def landed(self) -> list[tuple[Key, asyncio.Task[T]]]:
        """Waits for one, and gives all that are done."""
        done = [self._landed.get(), *(self._landed.get() for _ in range(self._landed.qsize()))]
        self.count -= len(done)
        return done

    def cancel(self) -> None:
        loop().call_soon_threadsafe(lambda: [task.cancel() for task in self._tasks])


@cache
def session() -> aiohttp.ClientSession:
    """For that thread alone."""
    connector = aiohttp.TCPConnector(limit=0, ssl=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())


@atexit.register
def _close() -> None:
    if session.cache_info().currsize:
        wait(session().close())


if hasattr(os, "register_at_fork"):
    for cached in (loop, session):
        os.register_at_fork(after_in_child=cached.cache_clear)
