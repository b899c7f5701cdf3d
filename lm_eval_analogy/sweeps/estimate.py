"""`sweep --dry_run`: the cells, and what they will ask for. It loads no model and sends nothing."""

from collections import Counter
from pathlib import Path

from lm_eval_analogy.judge.prompts import Prompts
from lm_eval_analogy.settings import ANSWER_TOKENS, REASONING_TOKENS
from lm_eval_analogy.sweeps.cells import Cell, cells_of
from lm_eval_analogy.sweeps.config import SweepConfig

_CHARACTERS_PER_TOKEN = 4
_INSTRUCTION_TOKENS = 45


def _work(cell: Cell, config: SweepConfig, prompts: Prompts) -> Counter[str]:
    run = cell.planned
    sources, k, listed = len(run.items), run.k, run.form == "listed"
    replies = 1 if listed else k + cell.plans
    limit = ANSWER_TOKENS * (k if listed else 1)
    if cell.model.model == "analogy-api":
        limit = max(limit, REASONING_TOKENS)
    source_tokens = sum(len(item.source) for item in run.items) // _CHARACTERS_PER_TOKEN
    work = Counter(
        requests=sources * replies,
        read=replies * (source_tokens + sources * _INSTRUCTION_TOKENS),
        written=sources * replies * (run.sampling.max_gen_toks or limit),
    )
    if run.judged and not config.settings.named_judge:
        work["passes"] = sources * k
    elif run.judged:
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
            asked = f", {work['questions']:,} judge questions" if work["questions"] else ""
            lines.append(f"to do  {cell}: {work['requests']:,} requests{asked}")
    return "\n".join(
        [
            *lines,
            f"\n{len(cells)} cells, {done} done. Still to do:",
            f"Models: {total['requests']:,} requests, about {total['read']:,} prompt tokens, "
            f"at most {total['written']:,} generated tokens.",
            f"Built-in judge: {total['passes']:,} analogies."
            if total["passes"]
            else f"Judge: up to {total['questions']:,} questions, about "
            f"{total['judge_read']:,} prompt tokens.",
            f"Tokens are estimated at {_CHARACTERS_PER_TOKEN} characters each. Probes, repeated "
            "clustering questions, G2's guides and the gate's drafts come on top.",
        ]
    )
