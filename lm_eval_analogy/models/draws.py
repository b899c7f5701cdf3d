"""The units of work of our models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lm_eval_analogy.recipe import Origin, Sampling, plugin_hashes, store_key
from lm_eval_analogy.records import Embed
from lm_eval_analogy.settings import Decoding
from lm_eval_analogy.storage.hashing import digest


@dataclass(frozen=True, eq=False)
class Job:
    """What the draws of one batch have in common."""

    model: Origin
    decoding: Decoding
    seed: int
    model_defaults: bool = False
    scope: str = ""
    """Stored replies are reused only within it. It is the run's output folder."""

    def key(self) -> str:
        sampling = Sampling(
            decoding=self.decoding.as_kwargs(),
            plugins=plugin_hashes(self.decoding),
            model_defaults=self.model_defaults,
            seed=self.seed,
        )
        return digest(self.scope, store_key(self.model, sampling))


@dataclass(frozen=True)
class Brief:
    """What a task tells our models about one request, beside its prompt."""

    source: str
    message: str
    """The user's message."""
    wrap: Callable[[str], str]
    """Turns another user message into a prompt, with the same system message and chat template."""
    embed: Embed
    k: int
    listed: bool
    """Whether one reply holds all K."""
    follow_up: Callable[[str, str], str] | None = None
    """Set when the request asks for a plan: gives the user message for a domain and that plan."""
    domains: Sequence[str] = ()
    """The K domains, if the task and not the plan chooses them."""


@dataclass(frozen=True, eq=False)
class Draw:
    """One sample to make."""

    prompt: str
    index: int
    brief: Brief | None
    contexts: tuple[str, ...] = ()
    """Further prompts that steer it."""


Family = list[Draw]
"""The K draws of one request."""
