"""The judge and the embedder of a command, each made once."""

from dataclasses import dataclass, field

from lm_eval_analogy.encoders.embedder import Embedder, load_embedder
from lm_eval_analogy.hosted.money import Purse
from lm_eval_analogy.judge.choice import make_judge
from lm_eval_analogy.judge.judge import Judge
from lm_eval_analogy.log import logger
from lm_eval_analogy.settings import TaskSettings
from lm_eval_analogy.storage.hashing import digest, local_weights


@dataclass
class Tools:
    """Quiet tools print nothing and write no file."""

    device: str | None = None
    quiet: bool = False
    purse: Purse = field(default_factory=Purse)
    _judges: dict[str, Judge] = field(default_factory=dict)
    _embedders: dict[str, Embedder] = field(default_factory=dict)
    _said: set[str] = field(default_factory=set)

    def judge(self, settings: TaskSettings) -> Judge:
        asked = {name: value for name, value in settings if name.startswith("judge")}
        key = digest(asked, local_weights(settings.judge_pretrained))
        if key not in self._judges:
            self._judges[key] = make_judge(settings, self.device, self.quiet, self.purse)
        return self._judges[key]

    def embedder(self, name: str) -> Embedder:
        if name not in self._embedders:
            self._embedders[name] = load_embedder(name, self.device)
        return self._embedders[name]

    def say_once(self, message: str) -> None:
        if not self.quiet and message not in self._said:
            self._said.add(message)
            logger.warning("%s", message)

    def close(self) -> None:
        for judge in self._judges.values():
            judge.close()
