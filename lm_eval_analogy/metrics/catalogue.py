"""Every per-source metric: its direction, what it rests on, and its figures beside the mean."""

from dataclasses import dataclass, field

from lm_eval_analogy.metrics import memorization
from lm_eval_analogy.metrics.aggregation import Statistic, mean, median, std


@dataclass(frozen=True)
class Metric:
    higher_is_better: bool = True
    rests_on: tuple[str, ...] = ()
    """The replies, or kinds of verdict, without most of which the figure is withheld."""
    extras: dict[str, Statistic] = field(default_factory=dict)

    def figures(self, name: str) -> dict[str, Statistic]:
        return {name: mean} | {f"{name}_{suffix}": how for suffix, how in self.extras.items()}


_ON_REPLIES = Metric(rests_on=("replies",))
_ON_DOMAINS = Metric(rests_on=("replies", "domains"))
_ON_CLUSTERS = Metric(rests_on=("replies", "clusters"))

METRICS = {
    "d_total": Metric(rests_on=("replies",), extras={"median": median, "std": std}),
    **dict.fromkeys(("d_cos", "d_bleu", "d_ead", "vendi"), _ON_REPLIES),
    "valid_rate": Metric(),
    **dict.fromkeys(("copy_rate", "truncated_rate", "tokens"), Metric(higher_is_better=False)),
    "gate_rate": Metric(),
    "quality": Metric(rests_on=("replies", "quality"), extras={"std": std}),
    **dict.fromkeys(("domain_d_cos", "domain_d_total"), _ON_DOMAINS),
    "n_clusters": _ON_CLUSTERS,
    **dict.fromkeys(("linkage_single", "linkage_complete", "linkage_average"), _ON_CLUSTERS),
    "good_domains": Metric(rests_on=("replies", "quality", "clusters")),
    "judged_rate": Metric(),
    **dict.fromkeys(memorization.METRICS, Metric(higher_is_better=False, rests_on=("replies",))),
}
