"""The figures of the model card. Settings are chosen on `dev`, and `test` is for reporting."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from lm_eval_analogy.data.datasets import human_groups, story_questions
from lm_eval_analogy.encoders.embedder import load_embedder
from lm_eval_analogy.encoders.language import ENGLISH_EMBEDDER
from lm_eval_analogy.judge.builtin.heads import Heads
from lm_eval_analogy.judge.check import auc, make_pairs, story_accuracy
from lm_eval_analogy.judge.judge import Pair
from lm_eval_analogy.metrics.evidence import GOOD_SCORE, Evidence
from lm_eval_analogy.records import Item, Verdicts
from training.corpus import Example, read_examples, read_sets
from training.design import SPEC
from training.states import states_of

Verdict = tuple[float, int, int]


def _verdicts(heads: Heads, pairs: Sequence[Pair]) -> dict[Pair, Verdict]:
    return dict(zip(pairs, heads.verdicts(states_of(pairs)), strict=True))


def _scores(examples: Sequence[Example], verdicts: dict[Pair, Verdict]) -> None:
    table = pd.DataFrame(examples).assign(
        judged=[verdicts[e.pair][0] for e in examples],
        same_domain=[SPEC.domains[verdicts[e.pair][1]] == e.domain for e in examples],
        real=[e.is_real for e in examples],
    )
    model = table["origin"].str.split().str[0]
    parts = {"small models": table["real"], "and frontier": table["real"] | (model == "frontier")}
    parts |= {name: model == name for name in sorted(set(model))}
    rows = {}
    for name, chosen in parts.items():
        part, twice = table[chosen], table[chosen].dropna(subset="second_score")
        mixed = part["score"].ge(4).nunique() == 2
        rows[name] = {
            "pairs": len(part),
            "Spearman": spearmanr(part["judged"], part["score"])[0],
            "AUC": roc_auc_score(part["score"] >= 4, part["judged"]) if mixed else np.nan,
            "same domain": part["same_domain"].mean(),
            "labelled twice": len(twice),
            "labellers' Spearman": twice["score"].corr(
                twice["second_score"].astype(float), "spearman"
            ),
            "labellers' domain": (twice["domain"] == twice["second_domain"]).mean(),
        }
    print(pd.DataFrame(rows).T.round(3).to_string(), end="\n\n")
    good = table.assign(labelled=table["score"] >= 4, called=table["judged"] >= GOOD_SCORE)
    print(good.groupby("origin")[["labelled", "called"]].mean().round(2).to_string(), end="\n\n")


def _sets(split: str, examples: Sequence[Example], verdicts: dict[Pair, Verdict]) -> None:
    labels, embed, rows = {e.pair: e.score for e in examples}, load_embedder(ENGLISH_EMBEDDER), []
    for found in read_sets(split):
        source, texts = found["source"], [text for text in found["texts"] if text]
        scores, domains, _ = zip(*(verdicts[source, text] for text in texts), strict=True)
        item = Item(
            {"source": source}, analogies=texts, verdicts=Verdicts(list(scores), [], [], None)
        )
        good = Evidence(item, embed, embed.rewording_cosine).good
        labelled = [labels[source, text] >= 4 for text in texts]
        rows.append(
            {
                "system": found["system"],
                "good_domains": len(set(np.compress(good, domains))),
                "labelled": fmean(len(set(np.compress(labelled, c))) for c in found["clusters"]),
                "ARI": fmean(adjusted_rand_score(c, domains) for c in found["clusters"]),
                "labellers' ARI": adjusted_rand_score(*found["clusters"]),
            }
        )
    table = pd.DataFrame(rows).set_index("system")
    means = table.groupby("system").mean()
    means.loc["all"] = table.mean()
    print(means.round(2).to_string(), end="\n\n")


def _public(heads: Heads) -> None:
    questions = story_questions()
    pairs = [(q["source"], choice) for q in questions for choice in q["choices"]]
    scores = [verdict[0] for verdict in heads.verdicts(states_of(pairs))]
    print(f"StoryAnalogy: {story_accuracy(questions, scores):.1%}")
    kinds = make_pairs(human_groups(), 200)
    high, low = (
        [verdict[0] for verdict in heads.verdicts(states_of(kinds[kind]))]
        for kind in ("analogous", "unrelated")
    )
    print(f"AnaloBench groups, AUC: {auc(high, low):.3f}")


def evaluate(heads: Heads, split: str) -> None:
    examples = read_examples(split)
    verdicts = _verdicts(heads, [example.pair for example in examples])
    _scores(examples, verdicts)
    _sets(split, examples, verdicts)
    if split == "test":
        _public(heads)
