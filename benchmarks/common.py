"""Timing and printing. A shared machine's speed drifts, so rivals are always timed side by side."""

import os
import platform
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def timed(work):
    """The seconds that `work()` takes, and what it returns."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def alternate(rivals, rounds=3):
    """Each rival's median seconds, over rounds in which they take turns."""
    times = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, work in rivals.items():
            times[name].append(timed(work)[0])
    return {name: statistics.median(seconds) for name, seconds in times.items()}


# A child's peak memory starts from its parent's, so a small process stands in between.
_LAUNCHER = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:])
print("\\n", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""


def run_python(*args, **env):
    """A Python command's seconds, peak resident MiB and output."""
    seconds, process = timed(
        lambda: subprocess.run(
            [sys.executable, "-c", _LAUNCHER, sys.executable, *map(str, args)],
            capture_output=True,
            text=True,
            env=os.environ | env,
            cwd=Path(__file__).parent.parent,
        )
    )
    if process.returncode:
        raise RuntimeError(process.stderr[-3000:])
    unit = 1 << 20 if sys.platform == "darwin" else 1 << 10
    return seconds, int(process.stdout.split()[-1]) / unit, process.stdout


def header(*columns):
    info = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    named = re.findall(r"^(?:model name|cpu family)\s*: (.*)|\b(avx2|avx512f)\b", info, re.M)
    print(
        platform.machine(),
        *dict.fromkeys(map("".join, named)),
        f"{os.cpu_count()} cores\n",
        sep=", ",
    )
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    texts = [f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells]
    print(f"| {' | '.join(texts)} |", flush=True)
