"""Generations that already exist, as a model, so that they are scored the way that new ones are."""

from collections.abc import Mapping, Sequence

from lm_eval.api.instance import Instance
from lm_eval.api.model import LM

from lm_eval_analogy.exchange import Backend, Reply
from lm_eval_analogy.models.base import TextOnly
from lm_eval_analogy.settings import Decoding


class Replay(Backend, TextOnly, LM):
    def __init__(
        self, generations: Mapping[str, Sequence[Reply]], device: str | None = None
    ) -> None:
        """`device` is where the embedder and a local judge will run."""
        LM.__init__(self)
        self._generations, self._device = generations, device

    def prepare(
        self, decoding: Decoding, tokens: int, model_defaults: bool
    ) -> tuple[Decoding, bool]:
        return decoding, model_defaults

    def generate_until(self, requests: list[Instance]) -> list[str]:
        queues = {source: iter(replies) for source, replies in self._generations.items()}
        missing = Reply("")
        return [next(queues[request.doc["source"]], missing) for request in requests]
