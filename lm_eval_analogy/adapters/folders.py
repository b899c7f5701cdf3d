"""The folders that the package writes to."""

import os
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

from lm_eval_analogy.errors import InputError


def writable(folder: Path, remedy: str = "Choose another --output_path.") -> Path:
    """Make the folder and try a file in it, so that no work is done that cannot be saved."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b"0")
    except OSError as error:
        raise InputError(
            f"Cannot write to the folder {folder}: {error.strerror}. {remedy}"
        ) from None
    return folder


def cache_folder() -> Path:
    folder = os.environ.get("ANALOGY_CACHE_DIR") or user_cache_path("lm_eval_analogy")
    return writable(Path(folder).expanduser(), "Point ANALOGY_CACHE_DIR at another.")


def write_whole(path: Path, text: str) -> None:
    """Write a file so that it is never seen half-written."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    partial.write_text(text, encoding="utf-8", newline="")
    partial.replace(path)


def stamp(path: Path) -> list[tuple[str, int, int]]:
    """Changes when a file, or a file in a folder, is written again. A hub name gives nothing."""
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return [(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in files if f.is_file()]
