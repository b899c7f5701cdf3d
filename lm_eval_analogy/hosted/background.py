"""The one thread that waits for servers, so that the caller's stays free and can be interrupted."""

import asyncio
import atexit
import os
import ssl
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from functools import cache
from typing import Any

import aiohttp
import truststore


@cache
def loop() -> asyncio.AbstractEventLoop:
    new = asyncio.new_event_loop()
    threading.Thread(target=new.run_forever, name="analogy-requests", daemon=True).start()
    return new


def submit[T](work: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(work, loop())


def wait[T](work: Coroutine[Any, Any, T]) -> T:
    future = submit(work)
    try:
        return future.result()
    finally:
        future.cancel()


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
