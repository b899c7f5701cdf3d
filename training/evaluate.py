"""The figures of the model card. Settings are chosen on `dev`, and `test` is for reporting."""

from collections.abc import Sequence
from statistics import fmean, mode

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from lm_eval_analogy.encoders.embedder import load_embedder
from lm_eval_analogy.encoders.language import ENGLISH_EMBEDDER
from lm_eval_analogy.judge.builtin.clusters import clusters_of
from lm_eval_analogy.judge.builtin.heads import Heads, Reading
from lm_eval_analogy.judge.judge import Pair
from lm_eval_analogy.metrics.evidence import GOOD_SCORE, Evidence
from lm_eval_analogy.metrics.judged import good_domains
from lm_eval_analogy.records import Item, Verdicts
from training.corpus import Example, read_examples, read_sets
from training.design import SPEC
from training.states import states_of


def _verdicts(heads: Heads, pairs: Sequence[Pair]) -> dict[Pair, Reading]:
    return dict(zip(pairs, heads.verdicts(states_of(pairs)), strict=True))


def _scores(examples: Sequence[Example], verdicts: dict[Pair, Reading]) -> None:
    """The labellers' figures set the last labelling against the others."""
    table = pd.DataFrame(
        {
            "origin": e.origin,
            "real": e.is_real,
            "label": e.score,
            "judged": verdicts[e.pair].score,
            "same domain": SPEC.domains[verdicts[e.pair].domain] == e.domain,
            "last": e.scores[-1],
            "others": fmean(e.scores[:-1] or [np.nan]),
            "labellers' domain": e.domains[-1] == mode(e.domains[:-1] or e.domains),
        }
        for e in examples
    )
    table = table.assign(good=table["label"] >= GOOD_SCORE, called=table["judged"] >= GOOD_SCORE)
    model = table["origin"].str.split().str[0]
    parts = {"small models": table["real"], "and frontier": table["real"] | (model == "frontier")}
    parts |= {name: model == name for name in sorted(set(model[table["real"]]))}
    rows = {}
    for name, chosen in parts.items():
        part = table[chosen]
        mixed = part["good"].nunique() == 2
        rows[name] = {
            "pairs": len(part),
            "Spearman": part["judged"].corr(part["label"], "spearman"),
            "AUC": roc_auc_score(part["good"], part["judged"]) if mixed else np.nan,
            "same domain": part["same domain"].mean(),
            "labellers' Spearman": part["last"].corr(part["others"], "spearman"),
            "labellers' domain": part["labellers' domain"].mean(),
        }
    print(pd.DataFrame(rows).T.round(3).to_string(), end="\n\n")
    rates = table.groupby("origin").agg(
        pairs=("good", "size"), labelled=("good", "mean"), called=("called", "mean")
    )
    print(rates.round(2).to_string(), end="\n\n")


def _sets(split: str, examples: Sequence[Example], verdicts: dict[Pair, Reading]) -> None:
    labels, embed, rows = {e.pair: e.score for e in examples}, load_embedder(ENGLISH_EMBEDDER), []
    for found in read_sets(split):
        source, texts = found["source"], [text for text in found["texts"] if text]
        scores, _, _, profiles = zip(*(verdicts[source, text] for text in texts), strict=True)
        clusters = clusters_of(dict(enumerate(profiles)))
        own = [n for _, n in sorted((i, n) for n, cluster in enumerate(clusters) for i in cluster)]
        item = Item(
            {"source": source}, analogies=texts, verdicts=Verdicts(list(scores), [], [], clusters)
        )
        parts = good_domains(Evidence(item, embed, embed.rewording_cosine))
        labelled = [labels[source, text] >= GOOD_SCORE for text in texts]
        rows.append(
            {
                "system": found["system"],
                "good_domains": np.sum(parts),
                "labelled": fmean(len(set(np.compress(labelled, c))) for c in found["clusters"]),
                "ARI": fmean(adjusted_rand_score(c, own) for c in found["clusters"]),
                "labellers' ARI": adjusted_rand_score(*found["clusters"]),
            }
        )
    table = pd.DataFrame(rows).set_index("system")
    means = table.groupby("system").mean()
    means.loc["all"] = table.mean()
    print(means.round(2).to_string(), end="\n\n")


def evaluate(heads: Heads, split: str) -> None:
    examples = read_examples(split)
    verdicts = _verdicts(heads, [example.pair for example in examples])
    _scores(examples, verdicts)
    _sets(split, examples, verdicts)
