"""The report's tables, as data frames with their captions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from lm_eval_analogy.analysis import analyses
from lm_eval_analogy.analysis.humans import human_table
from lm_eval_analogy.analysis.leaderboard import WITH_INTERVALS, Board
from lm_eval_analogy.data.datasets import HUMAN_GROUPS
from lm_eval_analogy.errors import InputError, RunError
from lm_eval_analogy.log import logger
from lm_eval_analogy.results.reading import Result

_TABLE_1 = ("d_total", "quality", "linkage_average", "n_clusters")
_TOP_DOMAINS = 8


@dataclass
class Table:
    name: str
    """Its files' name."""
    title: str
    caption: str
    frame: pd.DataFrame
    """A column `x_low` or `x_high` holds a bound of the interval of `x`."""

    def main_columns(self) -> dict[str, bool]:
        """The columns that get a cell on the page, and whether each is numeric."""
        return {
            name: pd.api.types.is_numeric_dtype(kind)
            for name, kind in zip(self.frame.columns, self.frame.dtypes, strict=True)
            if not name.endswith(("_low", "_high", "_stderr"))
        }


def leaderboard(board: Board, number: int, first: Board) -> Table:
    numbers = {entry: n for n, entry in enumerate(board.entries, 1)}
    differing, rows = board.differences(), []
    figures = (
        ["good_domains", "quality", "d_total", "score"]
        if board.judged
        else ["d_total", "d_cos", "vendi"]
    ) + board.own_metrics
    ranks = [entry.rank for entry in board.entries if entry.rank]
    shared_ranks = len(set(ranks)) < len(ranks)
    for entry in board.entries:
        row: dict[str, object] = {
            "rank" if board.judged else "row": entry.rank if board.judged else numbers[entry]
        }
        if shared_ranks:  # tied_with counts rows
            row["row"] = numbers[entry]
        row |= {"model": entry.model, "method": entry.method}
        for name in figures:
            row[name] = entry.figure(name)
            if name in ("score", *WITH_INTERVALS, *board.own_metrics):
                row[f"{name}_low"], row[f"{name}_high"] = entry.intervals.get(
                    name, (math.nan, math.nan)
                )
            if name == figures[0]:
                row["tied_with"] = _ranges([numbers[other] for other in entry.tied_with])
        row |= {
            name: entry.figure(name)
            for name in ("valid_rate", "copy_rate", "refusal_rate", "judged_rate", "tokens")
        }
        row |= {name: values[numbers[entry] - 1] for name, values in differing.items()}
        faults = entry.faults()
        row["not_ranked"] = "; ".join(faults if board.judged else ["no judge", *faults]) or None
        rows.append(row)
    frame = pd.DataFrame(rows)
    optional = ["refusal_rate", "judged_rate", "tokens", "not_ranked"]
    frame = frame.drop(columns=[name for name in optional if frame[name].isna().all()])
    frame[frame.columns[0]] = frame[frame.columns[0]].astype("Int64")
    if "max_gen_toks" in frame:
        frame["max_gen_toks"] = frame["max_gen_toks"].astype("Int64")

    signature = board.signature
    caption = (
        "Ranked by good_domains: how many different domains a source's analogies reach with a "
        "good analogy. score is the paper's quality x d_total, which junk can raise. "
        if board.judged
        else "No judge, so nothing here is ranked. Rows are sorted by d_total, which cannot show "
        "whether the texts are analogies at all: gibberish scores highest. "
    )
    caption += (
        "Intervals are 95% bootstrap intervals over sources. tied_with lists the rows that a paired "
        "test, with Holm's correction, cannot tell from this one. Signature: "
        + "; ".join(f"{name} {value}" for name, value in signature.items() if value is not None)
        + "."
    )
    if board is not first:
        changed = [name for name, value in signature.items() if value != first.signature.get(name)]
        caption += f" Not comparable with the first table: it differs in {', '.join(changed)}."
    suffix = f" {number}" if number > 1 else ""
    return Table(f"leaderboard{suffix.replace(' ', '_')}", f"Leaderboard{suffix}", caption, frame)


def _ranges(numbers: Sequence[int]) -> str:
    """`1 to 3, 5`. A spreadsheet would read `1-3` as a date."""
    starts = [n for n in numbers if n - 1 not in numbers]
    ends = [n for n in numbers if n + 1 not in numbers]
    return ", ".join(str(a) if a == b else f"{a} to {b}" for a, b in zip(starts, ends, strict=True))


def table_1(boards: Sequence[Board]) -> Table:
    rows = [
        {
            "leaderboard": number,
            "model": run.model,
            "method": run.method,
            "dataset": run.dataset,
            "sources": run.sources,
        }
        | {
            key: run.figures.get(key, math.nan)
            for name in _TABLE_1
            for key in (name, f"{name}_stderr")
        }
        for number, board in enumerate(boards, 1)
        for entry in board.entries
        for run in entry.runs
    ]
    frame = (
        pd.DataFrame(rows)
        .sort_values(["leaderboard", "model", "method"], kind="stable")
        .dropna(axis=1, how="all")
    )
    caption = "Each dataset's figures with their standard errors, as in the paper's Table 1."
    return Table(
        "table1",
        "Table 1: by dataset",
        caption,
        frame if len(boards) > 1 else frame.drop(columns="leaderboard"),
    )


def top_domains(shares: pd.DataFrame, methods: Sequence[str]) -> Table:
    rows = []
    for model, row in shares.iterrows():
        top = row[row > 0].nlargest(_TOP_DOMAINS)
        listed = ", ".join(f"{domain} {share:.0%}" for domain, share in top.items())
        rows.append(
            {
                "model": model,
                "domains": int((row > 0).sum()),
                "top_share": top.sum(),
                "most_used": listed,
            }
        )
    caption = (
        f"The judge's target-domain labels under {', '.join(methods)}. top_share is the share of a "
        f"model's analogies that its {_TOP_DOMAINS} most used domains hold."
    )
    return Table("domains", "Domains that models return to", caption, pd.DataFrame(rows))


def memorization(frame: pd.DataFrame) -> Table:
    caption = (
        "Recall of AnaloBench from a sentence's first words. The control does not name the dataset."
    )
    return Table("memorization", "Memorisation", caption, frame)


def fragile(shares: pd.DataFrame, controls: pd.DataFrame) -> Table:
    frame = pd.concat(
        {"share": shares.stack(), "control_kl": controls.stack() if len(controls) else None}, axis=1
    )
    caption = (
        "Each depth's share of the sources' votes, and its KL divergence on other text, in nats."
    )
    return Table(
        "fragile_region",
        "Fragile region",
        caption,
        frame.rename_axis(["model", "depth"]).reset_index(),
    )


def humans(runs: Sequence[Result], board: Board | None) -> Table:
    """Downloads AnaloBench only for a study that used it."""
    caption = (
        "AnaloBench's groups of human analogies (Ye et al. 2024), each with one sentence as the source "
        "and K others as its analogies. They were written to differ, so they mark a ceiling and not "
        "typical human output. Compare at the same K."
    )
    frame = pd.DataFrame()
    if board and (
        HUMAN_GROUPS.path().is_file() or any(run.dataset == "analobench" for run in runs)
    ):
        try:
            frame = human_table([board.signature["k"]], board.signature["embedding_model"])
        except (InputError, RunError) as error:
            logger.warning("The report has no human figures. %s", error)
    if frame.empty:
        caption += (
            " They need clusters.tsv, which a report fetches once it includes an analobench run."
        )
    return Table("humans", "Human analogies", caption, frame)


def published() -> list[Table]:
    table = analyses.paper_table()
    overall = analyses.over_datasets(table)
    overall["operating_point"] = [
        "yes" if i in analyses.operating_points(overall).index else "" for i in overall.index
    ]
    caption = (
        "As published in arXiv 2608.03233, under another judge (gpt-4o-mini) and another "
        "implementation. It is not comparable with the tables above."
    )
    return [
        Table("paper_means", "The paper's Table 1: mean of its three datasets", caption, overall),
        Table("paper_table1", "The paper's Table 1: by dataset", caption, table),
    ]
