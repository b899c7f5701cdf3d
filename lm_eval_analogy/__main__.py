import gc
import sys

from lm_eval_analogy.cli import main


def start() -> None:
    """The collector would search torch's million objects again and again while it loads."""
    gc.set_threshold(100_000)
    sys.exit(main())


if __name__ == "__main__":
    start()
