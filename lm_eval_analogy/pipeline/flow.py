"""A run from start to end. `run`, `score`, `sweep` and the Python API all go through here."""

from collections.abc import Callable, Sequence

from lm_eval_analogy.pipeline.cleaning import clean
from lm_eval_analogy.pipeline.measuring import aggregate, judge, measure
from lm_eval_analogy.pipeline.preparing import prepare
from lm_eval_analogy.pipeline.recording import Document, record
from lm_eval_analogy.pipeline.run import Output, Run
from lm_eval_analogy.pipeline.saving import naming_the_remedy, save
from lm_eval_analogy.pipeline.tools import Tools

Generate = Callable[[], Document | None]
"""Puts the replies into the runs' items. Only the first of several ranks gets a document."""


def execute(
    runs: Sequence[Run], generate: Generate, tools: Tools, output: Output
) -> Document | None:
    document = produce(runs, generate, tools, output)
    return document and finish(runs, document, tools, output)


def produce(
    runs: Sequence[Run], generate: Generate, tools: Tools, output: Output
) -> Document | None:
    """All that can be wrong shows before any reply is paid for, and no reply is then lost."""
    tools.purse.statement()  # what came before is not this run's
    for run in runs:
        prepare(run, tools)
    if document := generate():
        document.charge(tools.purse.statement())
        for run in runs:
            save(run, output)
    return document


def finish(runs: Sequence[Run], document: Document, tools: Tools, output: Output) -> Document:
    with naming_the_remedy(runs, output):
        for run in runs:
            score(run, tools)
            aggregate(run)
        document.charge(tools.purse.statement())
        record(runs, document, output)
    if not any(run.unjudged for run in runs):
        document.finished()
    return document


def score(run: Run, tools: Tools) -> None:
    """From each source's replies to its metrics."""
    clean(run)
    if run.scored:
        judge(run, tools)
        measure(run, tools)
