"""The few lines with which a command ends, for a reader who has not seen the paper."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, mode

from lm_eval_analogy.hosted.money import Tally, in_dollars
from lm_eval_analogy.pipeline.recording import Document
from lm_eval_analogy.pipeline.run import Run
from lm_eval_analogy.records import Item

_WIDTH = 150
_MOST_SHOWN = 12
_MEANINGS = {
    "good_domains": "different domains with a good analogy, of {k} at most. Models rank by this",
    "quality": "the judge's mean score, from 1 (junk) through 2 (a rewording) to 5",
    "d_total": "how much the wording varies, from 0 to 1, whether or not it makes sense",
}


def short(text: str, width: int = _WIDTH) -> str:
    """On one line, and with nothing that a terminal would act on."""
    text = "".join(c if c.isprintable() else " " for c in text[: 2 * width])
    return text if len(text) <= width else f"{text[: width - 1]}…"


def _figures(run: Run) -> list[str]:
    lines = [
        f"{short(run.model.label())} on {run.task}: {len(run.items)} sources, {run.k} answers each"
    ]
    for name, meaning in _MEANINGS.items():
        if name in run.figures:
            value, error = float(run.figures[name]), run.figures[f"{name}_stderr"]
            shown = f"{value:.2f}" + ("" if isinstance(error, str) else f" ± {error:.2f}")
            shown = "withheld" if math.isnan(value) else shown
            lines.append(f"  {name:<13}{shown:<13}{meaning.format(k=run.k)}")
    if run.sampling.own_temperature:
        lines.append("  The model took no temperature, and ran at its own.")
    return lines + [f"  {reason}" for reason in run.withheld]


def _by_domain(item: Item) -> list[str]:
    """Each cluster under its commonest domain, so that the starred groups are `good_domains`."""
    assert item.verdicts
    scores, domains = item.verdicts.scores, item.verdicts.target_domains
    good = item.analysis["good"]
    clusters = item.verdicts.clusters or [[i] for i, text in enumerate(item.analogies) if text]
    named = [
        (not any(good[i] for i in cluster), mode(domains[i] or "?" for i in cluster), cluster)
        for cluster in clusters
    ]
    lines = []
    for _, domain, cluster in sorted(named):
        for n, i in enumerate(sorted(cluster, key=lambda i: -(scores[i] or 0))):
            score = f"{scores[i]:.2f}" if scores[i] else "?"
            mark, name = "*" if good[i] else " ", "" if n else short(domain)[:14]
            lines.append(f"  {name:<15}{score:>4}{mark} {short(item.analogies[i])}")
    return lines[:_MOST_SHOWN]


def summary(runs: Sequence[Run], document: Document, remark: str = "") -> str:
    shown = [run for run in runs if run.scored and run.form != "recall"]
    lines = [line for run in shown for line in _figures(run)]
    items = [
        item
        for run in shown[:1]
        for item in run.items
        if item.metrics.get("good_domains") is not None
    ]
    if items:
        counts = {id(item): item.metrics["good_domains"] or 0 for item in items}
        wanted = math.ceil(fmean(counts.values()))
        typical = min(items, key=lambda item: abs(counts[id(item)] - wanted))
        lines += ["", "One source's answers by domain, with their scores. * marks a good analogy."]
        lines += [f"  {short(typical.source)}", *_by_domain(typical)]
    elif shown and not shown[0].judged:
        lines.append("With no judge, nothing here shows whether the answers are analogies at all.")
    return "\n".join(
        [
            *lines,
            "",
            *filter(None, [remark]),
            *spending(document.spent),
            f"Results: {document.file}",
        ]
    )


def spending(spent: Mapping[str, Tally]) -> list[str]:
    return [
        f"The {role} cost {in_dollars(tally.dollars)}, for {tally.requests:,} requests with "
        f"{tally.prompt_tokens:,} tokens read and {tally.completion_tokens:,} written."
        for role, tally in spent.items()
        if tally.requests
    ]
