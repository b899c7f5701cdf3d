"""The backbone's states for many pairs, kept in the cache folder so that a rebuild resumes."""

from collections.abc import Sequence
from pathlib import Path

import torch
from tqdm import tqdm

from lm_eval_analogy.decoding.devices import choose_device
from lm_eval_analogy.judge.builtin.backbone import default_precision
from lm_eval_analogy.judge.builtin.features import Features, States
from lm_eval_analogy.judge.judge import Pair
from lm_eval_analogy.storage.folders import cache_folder, writable
from lm_eval_analogy.storage.hashing import digest
from training.design import SPEC

_CHUNK = 256


def _folder() -> Path:
    reading = SPEC.model_dump(exclude={"name", "domains", "download_gb", "weights"})
    return writable(cache_folder() / f"judge-states-{digest(reading)[:12]}")


def states_of(pairs: Sequence[Pair]) -> States:
    """Views come in float16, which halves the memory."""
    known: dict[Pair, tuple[torch.Tensor, ...]] = {}
    for file in _folder().glob("*.pt"):
        chunk, *tensors = torch.load(file, mmap=True)
        known.update(zip(chunk, zip(*tensors, strict=True), strict=True))
    if missing := sorted(set(pairs) - known.keys()):
        device = torch.device(choose_device(None))
        features = Features(SPEC, device, default_precision(device))
        for start in tqdm(range(0, len(missing), _CHUNK), desc="Reading", unit_scale=_CHUNK):
            chunk = missing[start : start + _CHUNK]
            views, likeness = map(torch.cat, zip(*features(chunk), strict=True))
            partial = _folder() / digest(chunk)[:16]
            torch.save([chunk, views := views.half(), likeness], partial)
            partial.replace(partial.with_suffix(".pt"))
            known.update(zip(chunk, zip(views, likeness, strict=True), strict=True))
    return States(*map(torch.stack, zip(*(known[pair] for pair in pairs), strict=True)))
