"""`analogy_scored`: the task over generations that already exist."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lm_eval.tasks._yaml_loader import load_yaml

from lm_eval_analogy.errors import InputError
from lm_eval_analogy.settings import Decoding
from lm_eval_analogy.tasks.analogy import AnalogyTask, run_of
from lm_eval_analogy.tasks.data import in_order
from lm_eval_analogy.tasks.scoring import Item
from lm_eval_analogy.tasks.user_files import Generations

_UNKNOWN: dict[str, Any] = {
    "decoding": {},
    "chat_template": None,
    "max_gen_toks": None,
    "model_defaults": None,
}


class ScoredTask(AnalogyTask):
    def __init__(
        self, generations: Generations, file: Path | None, settings: Mapping[str, Any]
    ) -> None:
        """With no `file`, the generations are saved before they are judged, as a run's are."""
        if settings.get("k", 1) > generations.k:
            raise InputError(
                f"k={settings['k']}, but no source has more than {generations.k} generations."
            )
        self._generations, self._file = generations, file
        config = load_yaml(Path(__file__).with_name("_analogy_yaml"))
        super().__init__(
            config
            | {
                "task": "analogy_scored",
                "dataset_name": "scored",
                "doc_to_text": "{{source}}",
                "repeats": generations.k,
                "metadata": config["metadata"] | dict(settings),
            }
        )

    def _sources(self) -> list[str]:
        return in_order(self._generations.replies)

    def _refuse_impossible(self, decoding: Decoding) -> None:
        if self.settings.data_file:
            raise InputError("score reads its FILE, and takes no data_file.")

    def build_all_requests(self, **options: Any) -> None:
        super().build_all_requests(**options)
        run = run_of(self._generations.run)
        run.pop("model_label", None)  # the results are written under the model's name already
        if self.settings.method_label:
            run["method_label"] = self.settings.method_label
        self._record |= _UNKNOWN | run

    def _save(self, items: Sequence[Item]) -> None:
        if self._file is None:
            super()._save(items)
        else:
            self._saved = self._file

    def _score_commands(self) -> list[str]:
        return ["run the same command again."] if self._file else super()._score_commands()
