"""Asking the three questions about many sources at once."""

from collections.abc import Callable, Sequence

from lm_eval_analogy.judge.oracle import Messages, Oracle
from lm_eval_analogy.judge.parsing import parse_clusters, parse_domains, parse_score
from lm_eval_analogy.judge.prompts import Prompts
from lm_eval_analogy.metrics.judged import Verdicts
from lm_eval_analogy.settings import TaskSettings
from lm_eval_analogy.filters.reasoning import after_thinking

Pair = tuple[str, str]
_SCORE_TOKENS = 16
_DOMAIN_TOKENS = 96
_PROBE = ("A seed needs time before it bears fruit.", "A student needs years to master a craft.")


def _user(text: str) -> Messages:
    return [{"role": "user", "content": text}]


class Judge:
    def __init__(
        self,
        settings: TaskSettings,
        device: str | None = None,
        make_room: Callable[[], None] = lambda: None,
    ) -> None:
        """Checks the prompts and probes the judge. A local one calls `make_room` before it loads."""
        self._prompts = Prompts(settings.judge_prompts)
        self._oracle: Oracle
        if settings.judge_pretrained:
            from lm_eval_analogy.judge.local import LocalOracle

            self._oracle = LocalOracle(settings.judge_pretrained, device, make_room)
        else:
            from lm_eval_analogy.judge.hosted import HostedOracle

            self._oracle = HostedOracle(settings, self._prompts.pair("quality", *_PROBE))
        self.signature = {"judge": self._oracle.name, "judge_prompts": self._prompts.fingerprint}

    def scores(self, pairs: Sequence[Pair]) -> list[int | None]:
        questions = [_user(self._prompts.pair("quality", *pair)) for pair in pairs]
        return list(map(parse_score, self._oracle.ask(questions, _SCORE_TOKENS, "quality")))

    def domains(self, pairs: Sequence[Pair]) -> list[Pair | None]:
        questions = [_user(self._prompts.pair("domains", *pair)) for pair in pairs]
        return list(map(parse_domains, self._oracle.ask(questions, _DOMAIN_TOKENS, "domains")))

    def clusters(self, sets: Sequence[Sequence[str]], k: int) -> list[list[list[int]] | None]:
        """A partition of each set of at most `k` texts. A faulty one is asked for once more."""
        results: list[list[list[int]] | None] = [[[0]] if len(s) == 1 else None for s in sets]
        talks = {i: _user(self._prompts.clusters(s)) for i, s in enumerate(sets) if len(s) > 1}
        for label in ("clusters", "clusters again"):
            replies = self._oracle.ask(list(talks.values()), 64 + 20 * k, label)
            again = {}
            for (i, talk), reply in zip(talks.items(), replies, strict=True):
                parsed = parse_clusters(reply, len(sets[i]))
                if isinstance(parsed, list):
                    results[i] = parsed
                elif reply is not None:
                    again[i] = [
                        *talk,
                        {"role": "assistant", "content": after_thinking(reply) or "(no answer)"},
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
        """All three verdicts on each source's K analogies. Empty ones are not asked about."""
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

    def close(self) -> None:
        self._oracle.close()
