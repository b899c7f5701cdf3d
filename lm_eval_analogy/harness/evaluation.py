"""The evaluation that a task is part of: its model, its output folder and its other tasks.

lm-eval tells a task none of this, and without it no setting could be checked against the backend.
So it is read from the harness's calling frames. That cannot go stale, as a global would when one
process runs several models, and it is why lm-eval is pinned to one minor version.
"""

import inspect
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import torch

from lm_eval_analogy.storage.folders import cache_folder, writable
from lm_eval_analogy.records import Backend
from lm_eval_analogy.judge.judge import Judge
from lm_eval_analogy.settings import TaskSettings
from lm_eval_analogy.tasks.backends import is_a


@dataclass
class Evaluation:
    lm: Any = None
    """None where a task is built outside `lm_eval.evaluate`."""
    tasks: list[Any] = field(default_factory=list)
    model_args: Any = None
    tracker: Any = None
    started: str = field(default_factory=lambda: datetime.now().isoformat().replace(":", "-"))
    finished: bool = False
    _judges: dict[TaskSettings, Judge] = field(default_factory=dict)

    @classmethod
    def current(cls) -> "Evaluation":
        """The same object for every task of one `lm_eval.evaluate`."""
        frames: dict[str, dict[str, Any]] = {}
        frame = inspect.currentframe()
        while frame := frame and frame.f_back:
            if frame.f_globals.get("__name__") == "lm_eval.evaluator":
                frames.setdefault(frame.f_code.co_name, frame.f_locals)
        if "evaluate" not in frames:
            return cls()
        inner, outer = frames["evaluate"], frames.get("simple_evaluate", {})
        lm = inner["lm"].lm if is_a(inner["lm"], "CachingLM") else inner["lm"]
        tasks = list(inner["eval_tasks"].values())
        evaluation = cls(lm, tasks, outer.get("model_args"), outer.get("evaluation_tracker"))
        # The accumulator is made anew for each call, and lm-eval ignores a key that it does not know.
        shared: Evaluation = next(iter(inner["eval_results_acc"].values())).setdefault(
            "analogy", evaluation
        )
        if shared is evaluation and lm.rank and not isinstance(lm, Backend):
            torch.manual_seed(torch.initial_seed() + lm.rank)  # lm-eval gives all ranks one seed
        return shared

    @property
    def rank(self) -> int:
        return int(self.lm.rank) if self.lm else 0

    @property
    def model_name(self) -> str | None:
        name: str | None = self.tracker and self.tracker.general_config_tracker.model_name
        return name

    @property
    def device(self) -> str | None:
        """Where the embedder and a local judge run. vLLM leaves no room on its GPUs."""
        device = "cpu" if is_a(self.lm, "VLLM") else getattr(self.lm, "device", None)
        return str(device) if device else None

    def folder(self) -> Path:
        """Where lm-eval will put the results, or the cache folder if it will put them nowhere."""
        if not (self.tracker and self.tracker.output_path):
            return writable(cache_folder() / "generations")
        return writable(results_folder(self.tracker))

    def judge(self, settings: TaskSettings) -> Judge:
        """Made, and so probed, once for all the tasks."""
        if settings not in self._judges:
            make_room = self.lm.unload if isinstance(self.lm, Backend) else lambda: None
            self._judges[settings] = Judge(settings, self.device, make_room)
        return self._judges[settings]

    def close(self) -> None:
        for judge in self._judges.values():
            judge.close()
        if isinstance(self.lm, Backend):
            self.lm.restore()

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value on rank 0, and nothing on the others."""
        return (self.lm.gather_object(value, dst=0) or []) if self.lm else [value]

    def share(self, value: Any) -> Any:
        """Rank 0's value on every rank. Gathering is all that lm-eval's models offer."""
        for rank in range(1, self.lm.world_size if self.lm else 1):
            received = self.lm.gather_object(None if self.rank else value, dst=rank)
            if rank == self.rank:
                value = received[0]
        return value


def results_folder(tracker: Any) -> Path:
    path = Path(tracker.output_path).resolve()
    if path.suffix == ".json":
        return path.parent
    return path / str(tracker.general_config_tracker.model_name_sanitized)
