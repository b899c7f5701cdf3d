"""A judge that is a chat model, and is asked three questions."""

from collections.abc import Mapping, Sequence
from typing import Any

from lm_eval_analogy.errors import InputError
from lm_eval_analogy.filters.reasoning import after_thinking
from lm_eval_analogy.judge.judge import Judge, Ledger, Pair
from lm_eval_analogy.judge.oracle import Oracle
from lm_eval_analogy.judge.parsing import SCHEMAS, parse_clusters, parse_domains, parse_score
from lm_eval_analogy.judge.prompts import Prompts
from lm_eval_analogy.records import Deliver, Messages, Reply, Verdicts
from lm_eval_analogy.storage.hashing import digest

PROBE = ("A seed needs time before it bears fruit.", "A student needs years to master a craft.")
MAX_CLUSTERED = 100
_SCORE_TOKENS = 16
_DOMAIN_TOKENS = 96
_CLUSTERING_TOKENS, _TOKENS_PER_ANALOGY = 500, 70
"""What the clustering question and its answer take, and what a usual analogy adds to them."""


def _user(text: str) -> Messages:
    return [{"role": "user", "content": text}]


def _says_something(answer: Mapping[str, Any]) -> bool:
    return bool(after_thinking(answer["text"]))


def _cluster_tokens(k: int) -> int:
    return 64 + 20 * k


class PromptedJudge(Judge):
    def __init__(
        self, oracle: Oracle, prompts: Prompts, ledger: Ledger, signature: dict[str, Any]
    ) -> None:
        self.oracle, self._prompts, self._ledger = oracle, prompts, ledger
        self.signature = signature | {"judge": oracle.name}

    def check(self, k: int, analogies: int) -> None:
        most = MAX_CLUSTERED
        if self.oracle.context:
            most = min(most, (self.oracle.context - _CLUSTERING_TOKENS) // _TOKENS_PER_ANALOGY)
        if k > max(most, 1):
            raise InputError(
                f"The clustering question holds all K analogies, and for {self.oracle.name} it "
                f"has room for {max(most, 1)}, not {k}. Lower k, or use the built-in judge."
            )

    def _ask(self, questions: Sequence[Messages], max_tokens: int, kind: str) -> list[Reply | None]:
        """Each question's reply, or None if it got no answer. A later run then asks again."""
        keys = [digest("judge", self.oracle.identity, talk, max_tokens) for talk in questions]

        def ask(new: dict[str, Messages], deliver: Deliver[str, dict[str, Any]]) -> None:
            self.oracle.answer(
                new,
                max_tokens,
                SCHEMAS[kind],
                lambda batch: deliver({k: Reply.of(text).as_json() for k, text in batch.items()}),
            )

        found = self._ledger.answers(
            dict(zip(keys, questions, strict=True)), ask, kind, _says_something
        )
        return [Reply.from_json(found[key]) if key in found else None for key in keys]

    def scores(self, pairs: Sequence[Pair]) -> list[int | None]:
        questions = [_user(self._prompts.pair("quality", *pair)) for pair in pairs]
        return list(map(parse_score, self._ask(questions, _SCORE_TOKENS, "quality")))

    def domains(self, pairs: Sequence[Pair]) -> list[Pair | None]:
        questions = [_user(self._prompts.pair("domains", *pair)) for pair in pairs]
        return list(map(parse_domains, self._ask(questions, _DOMAIN_TOKENS, "domains")))

    def clusters(self, sets: Sequence[Sequence[str]], k: int) -> list[list[list[int]] | None]:
        """A faulty partition is asked for once more."""
        results: list[list[list[int]] | None] = [[[0]] if len(s) == 1 else None for s in sets]
        talks = {i: _user(self._prompts.clusters(s)) for i, s in enumerate(sets) if len(s) > 1}
        for _ in range(2):
            replies = self._ask(list(talks.values()), _cluster_tokens(k), "clusters")
            again = {}
            for (i, talk), reply in zip(talks.items(), replies, strict=True):
                parsed = parse_clusters(reply, len(sets[i]))
                if isinstance(parsed, list):
                    results[i] = parsed
                elif reply is not None:
                    again[i] = [
                        *talk,
                        {"role": "assistant", "content": after_thinking(reply)},
                        *_user(
                            f"That answer cannot be used: {parsed}. Reply with the JSON object "
                            f"alone, with each number from 1 to {len(sets[i])} exactly once."
                        ),
                    ]
            talks = again
        return results

    def verdicts(
        self, sources: Sequence[str], analogies: Sequence[Sequence[str]]
    ) -> list[Verdicts]:
        rows = [[(s, a) for a in texts] for s, texts in zip(sources, analogies, strict=True)]
        pairs = [pair for row in rows for pair in row if pair[1]]
        scores = dict(zip(pairs, self.scores(pairs), strict=True))
        domains = dict(zip(pairs, self.domains(pairs), strict=True))
        sets = [[text for text in texts if text] for texts in analogies]
        verdicts = []
        for row, groups in zip(rows, self.clusters(sets, max(map(len, rows))), strict=True):
            valid = [i for i, (_, text) in enumerate(row) if text]
            labels = [domains.get(pair) or (None, None) for pair in row]
            verdicts.append(
                Verdicts(
                    scores=[scores.get(pair) for pair in row],
                    source_domains=[source for source, _ in labels],
                    target_domains=[target for _, target in labels],
                    clusters=groups and [[valid[n] for n in group] for group in groups],
                )
            )
        return verdicts

    def usual_questions(self, text: str, k: int) -> list[tuple[Messages, int, int]]:
        """For a forecast, with `text` as the source and each analogy: each kind of question, its
        token limit, and how often it is asked."""
        return [
            (_user(self._prompts.pair("quality", text, text)), _SCORE_TOKENS, k),
            (_user(self._prompts.pair("domains", text, text)), _DOMAIN_TOKENS, k),
            (_user(self._prompts.clusters([text] * k)), _cluster_tokens(k), int(k > 1)),
        ]

    def close(self) -> None:
        self.oracle.close()
