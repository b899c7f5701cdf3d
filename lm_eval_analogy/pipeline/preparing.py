"""The `prepare` stage: settle how a run will be scored, and see that it can be."""

import os

from lm_eval_analogy import plugins
from lm_eval_analogy.encoders.language import default_embedder, language_of
from lm_eval_analogy.judge.choice import planned_signature, wants_judge
from lm_eval_analogy.metrics.catalogue import METRICS
from lm_eval_analogy.metrics.own import name_of, own_metrics
from lm_eval_analogy.pipeline.run import Run
from lm_eval_analogy.pipeline.tools import Tools
from lm_eval_analogy.recipe import Scoring
from lm_eval_analogy.settings import TASK_VERSION
from lm_eval_analogy.storage.hashing import digest, local_weights


def planned_scoring(run: Run) -> Scoring:
    """As far as it is known with no model loaded and nothing sent."""
    sources = digest([item.doc["id"] for item in run.items])[:16]
    if run.form == "recall":
        return Scoring(version=TASK_VERSION, sources=sources, k=run.k)
    settings, language = run.settings, language_of([item.source for item in run.items])
    embedder = settings.embedding_model or default_embedder(language)
    return Scoring(
        version=TASK_VERSION,
        sources=sources,
        k=run.k,
        embedding_model=embedder,
        embedding_weights=local_weights(embedder),
        metrics={name_of(p): plugins.source_hash(p, "metrics") or "" for p in settings.metrics},
        **planned_signature(settings) if run.scored and wants_judge(settings, language) else {},
    )


def prepare(run: Run, tools: Tools) -> None:
    tools.purse.limit = run.settings.max_cost or tools.purse.limit
    run.metrics = METRICS | own_metrics(() if run.form == "recall" else run.settings.metrics)
    run.scoring = scoring = planned_scoring(run)
    # Only the first rank scores, and a rank is not known otherwise before the model loads.
    if not run.scored or not scoring.embedding_model or int(os.environ.get("RANK", 0)):
        return
    if scoring.judge:
        judge = tools.judge(run.settings)
        judge.check(run.k, run.k * len(run.items))
        run.scoring = scoring.model_copy(update=judge.signature)
    elif run.settings.judge == "builtin":
        tools.say_once(
            "The built-in judge is off: it reads English, and these sources are not English. For "
            "quality and domains, name a judge in judge_model or judge_pretrained."
        )
    tools.embedder(scoring.embedding_model)
