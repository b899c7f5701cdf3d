"""The `judge` and `measure` stages, and the step from each source's metrics to a run's figures."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from statistics import fmean

import numpy as np
from tqdm import tqdm

from lm_eval_analogy.errors import InputError, RunError
from lm_eval_analogy.log import logger
from lm_eval_analogy.metrics import aggregation
from lm_eval_analogy.metrics.catalogue import Need
from lm_eval_analogy.metrics.evidence import Evidence
from lm_eval_analogy.metrics.parts import total
from lm_eval_analogy.metrics.semantic import Embeddings
from lm_eval_analogy.pipeline.run import Run
from lm_eval_analogy.pipeline.tools import Tools

_FEW_REPLIES = (
    "replies are not empty. A reasoning model needs a larger max_gen_toks or thinking off, a chat "
    "model needs its chat template, a list or a plan needs a model that gives K items, and a "
    "refusal counts as empty"
)
_FEW_VERDICTS = "verdicts on {} are usable. Try the judge with `lm-eval-analogy check-judge`"


def judge(run: Run, tools: Tools) -> None:
    if not run.judged:
        return
    sources, analogies = [i.source for i in run.items], [i.analogies for i in run.items]
    try:
        verdicts = tools.judge(run.settings).verdicts(sources, analogies)
    except (RunError, InputError) as error:
        raise RunError(f"The judge failed: {error}") from None
    for item, of_item in zip(run.items, verdicts, strict=True):
        item.verdicts = of_item
        item.analysis |= asdict(of_item)


def measure(run: Run, tools: Tools) -> None:
    vectors, rewording_cosine = _embedded(run, tools)
    has = _what_it_has(run)
    metrics = {name: metric for name, metric in run.metrics.items() if metric.needs in has}
    for item in run.items if tools.quiet else tqdm(run.items, desc="Scoring", delay=5):
        evidence = Evidence(item, vectors, rewording_cosine)
        for name, metric in metrics.items():
            value = metric.compute(evidence)
            if isinstance(value, np.ndarray):
                item.parts[name], value = value.tolist(), total(value)
            item.metrics[name] = None if value is None else float(value)
        if run.judged:
            item.analysis["good"] = evidence.good


def _what_it_has(run: Run) -> set[Need]:
    replies = [reply for item in run.items for reply in item.replies]
    has: dict[Need, bool] = {
        "nothing": True,
        "recall": run.form == "recall",
        "analogies": run.form != "recall",
        "verdicts": run.judged,
        "counts": "truncated" in run.items[0].analysis,
        "gate": any("gate_position" in (reply.steering or ()) for reply in replies),
    }
    return {need for need, present in has.items() if present}


def _embedded(run: Run, tools: Tools) -> tuple[Callable[[Sequence[str]], Embeddings], float]:
    """Embeds all the run's texts at once. Returns their lookup, and the rewording cosine."""
    if not (run.scoring and run.scoring.embedding_model):
        return lambda texts: np.zeros((len(texts), 1), np.float32), 1.0
    embedder = tools.embedder(run.scoring.embedding_model)
    analogies = [text for item in run.items for text in item.analogies if text]
    others = [t for i in run.items if i.verdicts for t in (i.source, *i.verdicts.target_domains)]
    rows = {text: n for n, text in enumerate(dict.fromkeys([*analogies, *filter(None, others)]))}
    # In two batches, so that a judge does not move the other figures, even by rounding.
    own = len(set(analogies))
    batches = filter(None, (list(rows)[:own], list(rows)[own:]))
    table = np.concatenate([embedder(batch, tools.quiet) for batch in batches] or [embedder([])])
    cut, limit = embedder.cuts(analogies)
    if cut:
        run.facts["cut_by_embedder"] = cut
        tools.say_once(
            f"{run.task}: {cut} of {len(analogies)} analogies are longer than the {limit} tokens "
            "that the embedder reads, so d_cos and vendi see only their start."
        )
    return (
        lambda texts: table[np.array([rows[text] for text in texts], dtype=np.int64)],
        embedder.rewording_cosine if run.judged else 1.0,
    )


def aggregate(run: Run) -> None:
    """A figure that rests on mostly missing replies or verdicts is withheld."""
    names, withheld = list(run.items[0].metrics), set[str]()
    for kind, share in _usable_shares(run).items():
        affected = [name for name in names if kind in run.metrics[name].rests_on]
        if share < 0.5 and affected:
            withheld.update(affected)
            run.unjudged |= kind != "replies"
            cause = _FEW_REPLIES if kind == "replies" else _FEW_VERDICTS.format(kind)
            run.withheld.append(f"{', '.join(affected)} withheld: only {share:.0%} of the {cause}.")
            logger.warning("%s: %s", run.task, run.withheld[-1])
    for name in names:
        values = [] if name in withheld else [item.metrics[name] for item in run.items]
        for figure, statistic in run.metrics[name].figures(name).items():
            run.figures[figure] = aggregation.figure(statistic, values)
            error = math.nan if name in withheld else aggregation.stderr(statistic, values)
            run.figures[f"{figure}_stderr"] = error


def _usable_shares(run: Run) -> dict[str, float]:
    usable, asked = Counter[str](), Counter[str]()
    for item in run.items:
        for kind, (good, count) in (
            (item.verdicts and item.verdicts.usable(item.analogies)) or {}
        ).items():
            usable[kind] += good
            asked[kind] += count
    shares = {kind: usable[kind] / count for kind, count in asked.items() if count}
    if 2 * usable.total() < asked.total():  # such a judge's few readable answers are luck
        shares = {
            kind: min(share, usable.total() / asked.total()) for kind, share in shares.items()
        }
    return shares | {"replies": fmean(bool(text) for i in run.items for text in i.analogies)}
