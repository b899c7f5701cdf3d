"""Loading a user's own code by its import path, and noticing when it has been edited."""

import hashlib
import importlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from lm_eval_analogy.errors import InputError

_loaded: dict[str, bytes] = {}
"""Each plug-in module's source, as it was when this process imported it."""
_given: dict[str, Callable[..., Any]] = {}
"""What was passed as an object, by the path that stands for it in settings and results."""


def path_of(value: object) -> object:
    """The import path of a function or class. Any other value stays as it is."""
    if not callable(value):
        return value
    name = getattr(value, "__name__", "")
    if not name.isidentifier() or inspect.ismethod(value):
        raise ValueError("give a function or a class that has a name of its own")
    module = re.sub(r"[^\w.]", "_", value.__module__.rpartition("/")[2])  # lm-eval's are paths
    _given[path := f"{module}.{name}"] = value
    return path


def load(path: str, setting: str) -> Callable[..., Any]:
    """The function or class at a dotted path. The working folder is searched too."""
    if path in _given:
        return _given[path]
    folder = str(Path.cwd())
    sys.path.append(folder)
    try:
        importlib.invalidate_caches()
        found = resolve_name(path)
        if not callable(found):
            raise TypeError("it is neither a function nor a class")
        modules = _own_modules(found)
        sources = {module.__name__: _source(module) for module in modules}
        if any(_loaded.get(name, source) != source for name, source in sources.items()):
            for module in reversed(modules):  # or old code would run under the new code's hash
                Path(importlib.util.cache_from_source(str(module.__file__))).unlink(missing_ok=True)
                importlib.reload(module)
            found = resolve_name(path)
        _loaded.update(sources)
    except Exception as error:  # a user's module may raise anything
        raise InputError(
            f"Cannot use {setting}={path}: {type(error).__name__}: {error}. Name a function or a "
            "class in a module that lies in the working folder or on PYTHONPATH."
        ) from error
    finally:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(folder)]
    plugin: Callable[..., Any] = found
    return plugin


def source_hash(path: str, setting: str) -> str | None:
    """Changes with the plug-in's module, and with the modules beside it that it imports.
    None for our own decoders, which the task's version covers."""
    if path.startswith("lm_eval_analogy."):
        return None
    plugin = load(path, setting)
    sources = [_loaded.get(m.__name__) or _source(m) for m in _own_modules(plugin)]
    if path in _given or not sources:  # a notebook has no file, and a module may be older than its
        sources.append(repr(_contents(plugin)).encode())
    return hashlib.sha256(b"\0".join(sources)).hexdigest()[:16]


def _contents(value: Any, depth: int = 0) -> object:
    """What a function or class in memory does, free of addresses."""
    if depth > 6:
        return None
    if inspect.isclass(value):
        return {n: _contents(v, depth + 1) for n, v in vars(value).items() if n[:2] != "__"}
    if inspect.isfunction(value):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        used = [value.__globals__.get(name) for name in value.__code__.co_names]
        parts = [value.__code__, *(value.__defaults__ or ()), *cells, *used]
        own = [
            p for p in parts if not callable(p) or getattr(p, "__module__", "") == value.__module__
        ]
        return [_contents(part, depth + 1) for part in own]
    if inspect.iscode(value):
        return value.co_code, value.co_names, [_contents(c, depth + 1) for c in value.co_consts]
    return value if isinstance(value, str | int | float) else None


def _source(module: ModuleType) -> bytes:
    path = Path(str(module.__file__))
    return path.read_bytes() if path.is_file() else b""


def _own_modules(plugin: object) -> list[ModuleType]:
    """The plug-in's module, and then those that it uses from the same project."""
    first = sys.modules.get(getattr(plugin, "__module__", ""))
    if (
        first is None
        or not getattr(first, "__file__", None)
        or first.__name__.startswith("lm_eval")
    ):
        return []
    top = Path(
        str(sys.modules.get(first.__name__.partition(".")[0], first).__file__ or first.__file__)
    ).parent
    installed = top.name in ("site-packages", "dist-packages")
    found = [first]
    for module in [] if installed else found:  # the list grows as it is walked
        for value in list(vars(module).values()):
            name = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
            other = sys.modules.get(name) if isinstance(name, str) else None
            file = Path(getattr(other, "__file__", None) or "/")
            near = file.is_relative_to(top) and "site-packages" not in file.relative_to(top).parts
            if other and near and other not in found and not other.__name__.startswith("lm_eval"):
                found.append(other)
    return found
