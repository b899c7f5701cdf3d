"""The built-in judge: one forward pass for each analogy, and no generated text."""

from collections.abc import Sequence
from typing import Any

import torch

from lm_eval_analogy.caller import random_state_kept
from lm_eval_analogy.decoding.devices import choose_device, free_memory
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.judge.builtin import spec
from lm_eval_analogy.judge.builtin.backbone import default_precision, is_downloaded, weight_files
from lm_eval_analogy.judge.builtin.clusters import clusters_of
from lm_eval_analogy.judge.builtin.features import Features
from lm_eval_analogy.judge.builtin.heads import Heads
from lm_eval_analogy.judge.judge import Judge, Ledger, Pair
from lm_eval_analogy.log import logger
from lm_eval_analogy.records import Deliver, Verdicts
from lm_eval_analogy.storage.hashing import digest

_GPU_BYTES = 6 << 30
_PER_SECOND = {"cuda": 300.0, "int8": 2.7, "int7": 1.5, "float32": 0.7}
"""Rough rates for the forecast. Those of a CPU are for one core."""
_NO_SOURCE = "One thing leads to another."


class BuiltinJudge(Judge):
    """`precision` is for comparisons. By default it is the fastest that the device has."""

    def __init__(self, device: str | None, ledger: Ledger, precision: str | None = None) -> None:
        self._spec, self._heads = spec.read_spec(), Heads.load(spec.HEADS)
        self._device, self._precision = torch.device(choose_device(device)), precision
        self._ledger, self.signature = ledger, self._spec.signature
        self._features: Features | None = None
        self._announced = ledger.quiet

    def check(self, k: int, analogies: int) -> None:
        """Downloads the backbone now, so that a missing connection costs no generation."""
        name, place = self._spec.name, (self._spec.backbone, self._spec.revision)
        if not self._announced:
            self._announced = True
            kind = "cuda" if self._device.type == "cuda" else default_precision(self._device)
            rate = _PER_SECOND[kind] * (1 if kind == "cuda" else torch.get_num_threads())
            download = f"It first downloads {self._spec.download_gb:g} GB of {place[0]}, once. "
            logger.warning(
                "Judging with the built-in judge, %s. %sOn this machine it reads about %.0f "
                "analogies a second once it has loaded: %.1f minutes for this task's %d. "
                "--metadata judge=none switches it off.",
                name, "" if is_downloaded(*place) else download, rate, analogies / rate / 60, analogies,
            )  # fmt: skip
        try:
            weight_files(*place, max(self._spec.layers))
        except OSError as error:
            raise InputError(
                f"Cannot download {place[0]}, on which the built-in judge runs. Check the "
                f"connection to the model hub, or switch the judge off with judge=none. {error}"
            ) from error

    def _load(self) -> Features:
        device = self._device
        if device.type == "cuda" and torch.cuda.mem_get_info(device)[0] < _GPU_BYTES:
            logger.warning("The GPU has no room for the built-in judge, so it runs on the CPU.")
            device = torch.device("cpu")
        with random_state_kept():
            return Features(self._spec, device, self._precision or default_precision(device))

    def read(self, pairs: Sequence[Pair]) -> list[dict[str, Any]]:
        """Each pair's `score`, `domain`, `source_domain` and `profile`."""

        def ask(new: dict[str, Pair], deliver: Deliver[str, dict[str, Any]]) -> None:
            self._features = self._features or self._load()
            keys, names = iter(sorted(new, key=new.__getitem__)), self._spec.domains
            for states in self._features(sorted(new.values())):
                deliver(
                    {
                        next(keys): {
                            "score": score,
                            "domain": names[own],
                            "source_domain": names[source],
                            "profile": profile,
                        }
                        for score, own, source, profile in self._heads.verdicts(states)
                    }
                )

        keys = [digest("judge", self.signature, self._precision, pair) for pair in pairs]
        found = self._ledger.answers(dict(zip(keys, pairs, strict=True)), ask, "analogies")
        return [found[key] for key in keys]

    def scores(self, pairs: Sequence[Pair]) -> list[float]:
        return [answer["score"] for answer in self.read(pairs)]

    def clusters(self, sets: Sequence[Sequence[str]], k: int) -> list[list[list[int]] | None]:
        return [verdicts.clusters for verdicts in self.verdicts([_NO_SOURCE] * len(sets), sets)]

    def verdicts(
        self, sources: Sequence[str], analogies: Sequence[Sequence[str]]
    ) -> list[Verdicts]:
        rows = [[(s, a) for a in texts] for s, texts in zip(sources, analogies, strict=True)]
        pairs = [pair for row in rows for pair in row if pair[1]]
        answers = dict(zip(pairs, self.read(pairs), strict=True))
        verdicts = []
        for row in rows:
            scores, own, source = (
                [answers.get(pair, {}).get(name) for pair in row]
                for name in ("score", "domain", "source_domain")
            )
            profiles = {n: answers[pair]["profile"] for n, pair in enumerate(row) if pair[1]}
            verdicts.append(Verdicts(scores, source, own, clusters_of(profiles) or None))
        return verdicts

    def close(self) -> None:
        if self._features:
            self._features = None
            free_memory()
