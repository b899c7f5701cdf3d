"""The folders that the package writes to."""

import os
import re
import tempfile
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from platformdirs import user_cache_path

from lm_eval_analogy.errors import InputError, RunError
from lm_eval_analogy.storage.hashing import digest

_LONGEST_NAME = 200
"""In bytes. Most file systems take 255."""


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


def now() -> str:
    """As it stands in the names of lm-eval's files."""
    return datetime.now().isoformat(timespec="microseconds").replace(":", "-")


def model_folder(output_path: Path, model: str) -> Path:
    """Where lm-eval puts a model's results. A name too long for a folder keeps its end."""
    path = output_path.expanduser().resolve()
    if path.suffix == ".json":
        return path.parent
    name = re.sub(r"""["<>:/|\\?*\[\]]+""", "__", model)
    if len(name.encode()) > _LONGEST_NAME or not name.strip("."):
        name = f"{name.encode()[-_LONGEST_NAME:].decode(errors='ignore')}-{digest(model)[:8]}"
    return path / (name.lstrip(".") or name)  # reports pass over hidden folders


def write_whole(path: Path, text: str | Iterable[str]) -> None:
    """Write a file so that it is never seen half-written."""
    partial = path.with_name(f".{os.getpid()}-{digest(path.name)[:8]}.partial")
    try:
        with partial.open("w", encoding="utf-8", errors="replace", newline="") as file:
            file.writelines([text] if isinstance(text, str) else text)
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise RunError(f"Could not save {path}: {error.strerror}. Make room there.") from None
