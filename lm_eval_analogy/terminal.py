"""What a command shows while it works: our own messages, and progress that leaves no lines behind."""

import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partialmethod

from tqdm import tqdm

from lm_eval_analogy.log import logger

_LOG_SECONDS = 30
"""How often progress is written where nobody watches it."""


class TerminatedError(KeyboardInterrupt):
    """SIGTERM, which ends a command as Ctrl-C does."""


class _AboveProgress(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), sys.stderr)


@contextmanager
def calm() -> Iterator[None]:
    """Of lm-eval's messages only the errors show. Afterwards all is as it was."""
    harness, handler = logging.getLogger("lm_eval"), _AboveProgress()
    # lm-eval's way of decoding makes this one warn of `clean_up_tokenization_spaces`.
    tokenizers = logging.getLogger("transformers.tokenization_utils_tokenizers")
    watched = sys.stderr.isatty()
    pace = {"delay": 1} if watched else dict.fromkeys(("delay", "mininterval"), _LOG_SECONDS)
    with ExitStack() as undo:
        for each, level in ((harness, logging.ERROR), (logger, logging.INFO)):
            undo.callback(each.setLevel, each.level)
            each.setLevel(level)
        for owner, name, value in (
            (harness, "handlers", [handler]),
            (harness, "propagate", False),
            (tokenizers, "filters", [lambda record: "clean_up_" not in record.getMessage()]),
            (tqdm, "__init__", partialmethod(tqdm.__init__, leave=False, miniters=1, **pace)),
        ):
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield


@contextmanager
def terminable() -> Iterator[None]:
    def stop(*_: object) -> None:
        raise TerminatedError

    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            undo.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, stop))
        yield
