"""Tasks on a model that the caller has loaded, and keeps."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from lm_eval.api.model import LM

from lm_eval_analogy.caller import evaluating
from lm_eval_analogy.harness import backends
from lm_eval_analogy.harness.catalogue import select
from lm_eval_analogy.harness.evaluation import Evaluation
from lm_eval_analogy.harness.hf import AnalogyHF
from lm_eval_analogy.harness.requests import OurModel
from lm_eval_analogy.pipeline.flow import execute
from lm_eval_analogy.pipeline.recording import Document
from lm_eval_analogy.pipeline.run import Output
from lm_eval_analogy.pipeline.tools import Tools
from lm_eval_analogy.recipe import Origin
from lm_eval_analogy.storage.folders import model_folder, writable


def _origin(lm: Any) -> Origin:
    if isinstance(lm, OurModel):
        return lm.origin()
    stated = {name: getattr(lm, name, None) for name in ("peft", "pretrained", "model", "base_url")}
    arguments = {name: value for name, value in stated.items() if isinstance(value, str)}
    return backends.loaded_origin(lm, Origin.of(type(lm).__name__, arguments))


def run_loaded(
    model: Any,
    tokenizer: Any,
    name: str | None,
    tasks: Sequence[str],
    settings: Mapping[str, Any],
    path: Path,
    options: dict[str, Any],
) -> Document | None:
    selection = select(tasks, settings)
    lm = model if isinstance(model, LM) else AnalogyHF(model, tokenizer=tokenizer)
    origin = _origin(lm)
    origin = origin.model_copy(update={"name": name or origin.name})
    evaluation = Evaluation(selection, origin, options)
    output = Output(path, writable(model_folder(path, origin.name)))
    tools = Tools(backends.scoring_device(type(lm).__name__, getattr(lm, "device", None)))

    def generate() -> Document | None:
        with evaluating(getattr(lm, "model", None)):
            return evaluation.generate(lm, {"model": origin.name}, tools, str(output.folder))

    with closing(tools):
        return execute(evaluation.runs, generate, tools, output)
