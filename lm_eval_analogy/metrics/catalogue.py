"""Every built-in metric. One entry here is all that a new one needs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal

from lm_eval_analogy.metrics import judged
from lm_eval_analogy.metrics.aggregation import Statistic, mean, median, std
from lm_eval_analogy.metrics.evidence import Evidence
from lm_eval_analogy.metrics.memorization import RECALL
from lm_eval_analogy.metrics.parts import Parts
from lm_eval_analogy.metrics.semantic import vendi

Need = Literal["analogies", "verdicts", "counts", "gate", "recall", "nothing"]


@dataclass(frozen=True)
class Metric:
    compute: Callable[[Evidence], float | Parts | None]
    """One source's value, or what each of the K adds to it, or None where it is undefined."""
    needs: Need = "analogies"
    """What a run must have for the metric to apply."""
    rests_on: tuple[str, ...] = ("replies",)
    """The replies, or kinds of verdict, without most of which the figure is withheld."""
    higher_is_better: bool = True
    extras: dict[str, Statistic] = field(default_factory=dict)

    def figures(self, name: str) -> dict[str, Statistic]:
        return {name: mean} | {f"{name}_{suffix}": how for suffix, how in self.extras.items()}


def _rate(flags: Callable[[Evidence], Iterable[object]], needs: Need, good: bool = False) -> Metric:
    return Metric(lambda e: fmean(map(bool, flags(e))), needs, (), higher_is_better=good)


def _judged(compute: Callable[[Evidence], float | Parts | None], *kinds: str) -> Metric:
    return Metric(compute, "verdicts", ("replies", *kinds))


def _recall(name: str) -> Metric:
    return Metric(lambda e: e.recall[name], "recall", higher_is_better=False)


def _tokens(evidence: Evidence) -> float | None:
    counts = [reply.tokens for reply in evidence.item.replies]
    return None if None in counts else sum(filter(None, counts))


def _gated(evidence: Evidence) -> list[bool]:
    notes = (reply.steering or {} for reply in evidence.item.replies)
    return [note.get("gate_position") is not None for note in notes]


METRICS = {
    "d_total": Metric(lambda e: e.diversity["d_total"], extras={"median": median, "std": std}),
    "d_cos": Metric(lambda e: e.diversity["d_cos"]),
    "d_bleu": Metric(lambda e: e.diversity["d_bleu"]),
    "d_ead": Metric(lambda e: e.diversity["d_ead"]),
    "vendi": Metric(lambda e: vendi(e.embeddings)),
    "valid_rate": _rate(lambda e: e.item.analogies, "nothing", good=True),
    "copy_rate": _rate(lambda e: e.copies, "analogies"),
    "wrapped_rate": _rate(lambda e: (x.wrapped for x in e.item.extractions), "analogies"),
    "refusal_rate": _rate(lambda e: (x.refused for x in e.item.extractions), "analogies"),
    "truncated_rate": _rate(lambda e: (reply.truncated for reply in e.item.replies), "counts"),
    "tokens": Metric(_tokens, "counts", (), higher_is_better=False),
    "gate_rate": _rate(_gated, "gate", good=True),
    "quality": Metric(judged.quality, "verdicts", ("replies", "quality"), extras={"std": std}),
    "domain_d_cos": _judged(lambda e: e.domain_diversity.get("d_cos"), "domains"),
    "domain_d_total": _judged(lambda e: e.domain_diversity.get("d_total"), "domains"),
    "n_clusters": _judged(judged.n_clusters, "clusters"),
    "linkage_single": _judged(lambda e: e.linkages.get("linkage_single"), "clusters"),
    "linkage_complete": _judged(lambda e: e.linkages.get("linkage_complete"), "clusters"),
    "linkage_average": _judged(lambda e: e.linkages.get("linkage_average"), "clusters"),
    "good_domains": _judged(judged.good_domains, "quality", "clusters"),
    "judged_rate": Metric(judged.judged_rate, "verdicts", ()),
    **{name: _recall(name) for name in RECALL},
}
