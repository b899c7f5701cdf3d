"""The judge's prompts. Every text reaches them as a one-line JSON string."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import jinja2

from lm_eval_analogy.errors import InputError
from lm_eval_analogy.storage.hashing import digest

_BUILT_IN = Path(__file__).with_name("prompts")
_NAMES = ("quality", "domains", "clusters")
# Line breaks that JSON leaves as they are, and the start of a chat template's special token.
_STILL_ACTIVE = re.compile(r"[\x85\u2028\u2029]|<(?=[|/\w])|\[(?=/?INST)")


def quote(text: str) -> str:
    return _STILL_ACTIVE.sub(lambda m: f"\\u{ord(m[0]):04x}", json.dumps(text, ensure_ascii=False))


class Prompts:
    """The built-in templates, with those in the user's folder in their place."""

    def __init__(self, folder: str | None = None) -> None:
        paths = {name: _BUILT_IN / f"{name}.jinja" for name in _NAMES}
        if folder is not None:
            own = {path.stem: path for path in Path(folder).expanduser().glob("*.jinja")}
            if not own or own.keys() - paths.keys():
                raise InputError(
                    f"judge_prompts={folder} must be a folder with any of quality.jinja, "
                    f"domains.jinja and clusters.jinja, but it holds {sorted(own) or 'none'}."
                )
            paths |= own
        environment = jinja2.Environment(undefined=jinja2.StrictUndefined)
        texts, self._templates = {}, {}
        for name, path in paths.items():
            try:
                texts[name] = path.read_text(encoding="utf-8-sig")
                self._templates[name] = environment.from_string(texts[name])
                trials = {
                    self.clusters([text]) if name == "clusters" else self.pair(name, "", text)
                    for text in "ab"
                }
            except (jinja2.TemplateError, UnicodeError) as error:
                raise InputError(f"Cannot use the judge prompt {path}: {error}.") from None
            if len(trials) == 1:
                needed = "sentences" if name == "clusters" else "analogy"
                raise InputError(f"{path} never shows the judge its input. Add {{{{ {needed} }}}}.")
        self.fingerprint = digest(texts)[:16]

    def pair(self, name: str, source: str, analogy: str) -> str:
        """The `quality` or `domains` question. The longer names are those of the paper's prompts."""
        return self._templates[name].render(
            dict.fromkeys(("sentence", "source", "input_sentence"), quote(source))
            | dict.fromkeys(("analogy", "input_analogy"), quote(analogy))
        )

    def clusters(self, analogies: Sequence[str]) -> str:
        lines = "\n".join(f"{n}. {quote(text)}" for n, text in enumerate(analogies, 1))
        return self._templates["clusters"].render(sentences=lines, K=len(analogies))
