"""Short names for contents: of values, and of weights on disk."""

import hashlib
import json
import os
from pathlib import Path


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def stamp(path: Path) -> list[tuple[str, int, int]]:
    """Changes when a file, or a file in a folder, is written again. A hub name gives nothing."""
    files = sorted(path.iterdir()) if os.path.isdir(path) else [path]  # noqa: PTH112
    return [(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in files if os.path.isfile(f)]  # noqa: PTH113


def local_weights(*names: object) -> str | None:
    """A hash that follows the files of those models that lie on disk. None if none does."""
    stamps = [stamp(Path(str(name)).expanduser()) for name in names if name]
    return digest(stamps)[:16] if any(stamps) else None


def file_hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
