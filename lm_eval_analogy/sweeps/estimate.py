"""`sweep --dry_run`: the cells, and what they will ask for. It loads no model and sends nothing."""

from collections import Counter
from pathlib import Path

from lm_eval_analogy.judge.prompts import Prompts
from lm_eval_analogy.settings import ANSWER_TOKENS, REASONING_TOKENS
from lm_eval_analogy.sweeps.config import Cell, SweepConfig, cells_of

_CHARACTERS_PER_TOKEN = 4
_INSTRUCTION_TOKENS = 45


def _work(cell: Cell, config: SweepConfig, prompts: Prompts) -> Counter[str]:
    settings, sources = config.settings, len(cell.docs)
    k = 1 if "memorization" in cell.task else settings.k
    listed = cell.task.endswith("_listed")
    replies = 1 if listed else k + cell.task.endswith("_planned")
    limit = ANSWER_TOKENS * (k if listed else 1)
    if cell.model.model == "analogy-api":
        limit = max(limit, REASONING_TOKENS)
    source_tokens = sum(len(doc["source"]) for doc in cell.docs) // _CHARACTERS_PER_TOKEN
    work = Counter(
        requests=sources * replies,
        read=replies * (source_tokens + sources * _INSTRUCTION_TOKENS),
        written=sources * replies * cell.gen_kwargs.get("max_gen_toks", limit),
    )
    if (settings.has_judge or config.needs_judge) and "memorization" not in cell.task:
        rubrics = k * sum(len(prompts.pair(name, "", "")) for name in ("quality", "domains"))
        rubrics += len(prompts.clusters([]))
        work["questions"] = sources * (2 * k + (k > 1))
        # An analogy is taken to be as long as its source.
        work["judge_read"] = sources * rubrics // _CHARACTERS_PER_TOKEN + 5 * k * source_tokens
    return work


def estimate(config: SweepConfig, output: Path) -> str:
    prompts, cells = Prompts(config.settings.judge_prompts), cells_of(config)
    total: Counter[str] = Counter()
    lines, done = [], 0
    for cell in cells:
        if cell.folder(output).is_dir():
            done += 1
            lines.append(f"done   {cell}")
        else:
            work = _work(cell, config, prompts)
            total += work
            lines.append(
                f"to do  {cell}: {work['requests']:,} requests, {work['questions']:,} judge questions"
            )
    return "\n".join(
        [
            *lines,
            f"\n{len(cells)} cells, {done} done. Still to do:",
            f"Models: {total['requests']:,} requests, about {total['read']:,} prompt tokens, "
            f"at most {total['written']:,} generated tokens.",
            f"Judge: up to {total['questions']:,} questions, about {total['judge_read']:,} prompt tokens.",
            f"Tokens are estimated at {_CHARACTERS_PER_TOKEN} characters each. Probes, repeated "
            "clustering questions, G2's guides and the gate's drafts come on top.",
        ]
    )
