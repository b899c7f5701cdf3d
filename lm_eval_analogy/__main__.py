import gc
import sys

from lm_eval_analogy.cli import main


def start() -> None:
    """The collector would search torch's million objects again and again, and once more at the end."""
    gc.set_threshold(100_000)
    code = main()
    gc.freeze()
    sys.exit(code)


if __name__ == "__main__":
    start()
