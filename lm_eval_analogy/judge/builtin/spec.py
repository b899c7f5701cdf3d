"""What the built-in judge is. It stands in the heads' file, so that the two cannot part."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from safetensors import safe_open

from lm_eval_analogy.storage.hashing import file_hash

HEADS = Path(__file__).with_name("heads.safetensors")


class Spec(BaseModel, frozen=True):
    name: str
    """With its version, which rises with any change to the heads, the backbone or the prompt."""
    backbone: str
    revision: str | None
    layers: tuple[int, ...]
    """Those whose outputs the heads read, counted from 1."""
    opening: str
    """The instruction. The source follows it, then `middle`, the candidate and `ending`."""
    middle: str
    ending: str
    max_tokens: int
    """Of a longer text, the judge reads the start and the end."""
    domains: tuple[str, ...]
    download_gb: float
    weights: str = ""
    """A hash of the heads' file."""

    @property
    def signature(self) -> dict[str, Any]:
        return {"judge": self.name, "judge_prompts": None, "judge_weights": self.weights}


def read_spec() -> Spec:
    return _read(HEADS)


@lru_cache(maxsize=1)
def _read(path: Path) -> Spec:
    with safe_open(path, "np") as file:
        spec = Spec.model_validate_json(file.metadata()["spec"])
    return spec.model_copy(update={"weights": file_hash(path)})
