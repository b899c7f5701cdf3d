import atexit
import gc
import os
import sys

from lm_eval_analogy.cli import main


def _leave_quickly() -> None:
    """Some libraries report what is left uncollected as a leak, once Python has ended."""
    gc.freeze()
    sys.stderr.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def start() -> None:
    """Left alone, the collector searches torch's objects for seconds: as they load, and at exit."""
    gc.set_threshold(100_000)
    atexit.register(_leave_quickly)  # first, so that it runs last
    sys.exit(main())


if __name__ == "__main__":
    start()
