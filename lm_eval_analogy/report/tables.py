"""The report's tables, as data frames with their captions."""

import math
from collections.abc import Sequence

import pandas as pd

from lm_eval_analogy.analysis import analyses
from lm_eval_analogy.analysis.humans import human_table
from lm_eval_analogy.analysis.leaderboard import Board
from lm_eval_analogy.analysis.standings import standings
from lm_eval_analogy.data.datasets import HUMAN_GROUPS
from lm_eval_analogy.errors import InputError, RunError
from lm_eval_analogy.log import logger
from lm_eval_analogy.report.exports import Table
from lm_eval_analogy.results.reading import Result

_TABLE_1 = ("d_total", "quality", "linkage_average", "n_clusters")
_TOP_DOMAINS = 8


def leaderboard(board: Board, number: int, first: Board) -> Table:
    caption = (
        "Ranked by good_domains: how many different domains a source's analogies reach with a "
        "good analogy."
        if board.judged
        else "No judge, so nothing here is ranked. Rows are sorted by d_total, which cannot show "
        "whether the texts are analogies at all: gibberish scores highest."
    )
    caption += f" Brackets hold 95% intervals. {board.scope()}"
    signature, theirs = board.signature, first.signature
    if changed := [name for name, value in signature.items() if value != theirs.get(name)]:
        caption += f" Not comparable with the first table: it differs in {', '.join(changed)}."
    suffix = f" {number}" if number > 1 else ""
    return Table(
        f"leaderboard{suffix.replace(' ', '_')}",
        f"Leaderboard{suffix}",
        caption,
        standings(board),
        [entry.key for entry in board.entries],
        f"Signature: {'; '.join(f'{n} {v}' for n, v in signature.items() if v is not None)}.",
        [run.dataset for run in board.entries[0].runs],
    )


def among_known(board: Board) -> Table:
    caption = (
        "These runs beside those of our reference study, which ship with the package without "
        f"their texts. {board.scope()}"
    )
    keys = ["" if entry.reference else entry.key for entry in board.entries]
    return Table("reference", "Among known models", caption, standings(board), keys)


def against_baseline(frame: pd.DataFrame, main: Sequence[str], number: int) -> list[Table]:
    caption = (
        "Each row less its baseline, source by source, with a 95% interval. p is from a paired t "
        "test, with Holm's correction for the number of rows."
    )
    name, title = "differences", "Against the baseline"
    if number > 1:
        name, title = f"{name}_{number}", f"{title}, in leaderboard {number}"
    chief = frame["metric"].isin(main)
    return [
        Table(name, title, caption, frame[chief]),
        Table(f"{name}_other", f"{title}: the other metrics", caption, frame[~chief]),
    ]


def curve_points(frame: pd.DataFrame) -> Table:
    return Table("curves", "The curves' points", "Brackets hold 95% intervals.", frame)


def agreement(frame: pd.DataFrame) -> Table:
    caption = "Each two judges or raters, on the analogies that both scored."
    return Table("agreement", "Agreement", caption, frame.dropna(axis=1, how="all"))


def extremes(frame: pd.DataFrame) -> Table:
    caption = "Each run's most and least diverse sources, by good_domains and then by d_total."
    if not frame.empty:
        frame = frame.assign(analogies=frame["analogies"].map(" | ".join))
    return Table("extremes", "Most and least diverse sources", caption, frame)


def table_1(boards: Sequence[Board]) -> Table:
    numbers: dict[Result, int] = {}
    for number, board in enumerate(boards, 1):
        numbers = {run: number for entry in board.entries for run in entry.runs} | numbers
    rows = [
        {
            "leaderboard": number,
            "model": run.model,
            "method": run.method,
            "dataset": run.dataset,
            "seed": run.recipe.sampling.seed,
            "sources": run.sources,
        }
        | {
            key: run.figures.get(key, math.nan)
            for name in _TABLE_1
            for key in (name, f"{name}_stderr")
        }
        for run, number in numbers.items()
    ]
    frame = (
        pd.DataFrame(rows)
        .astype({"seed": "Int64"})
        .sort_values(["leaderboard", "model", "method"], kind="stable")
        .dropna(axis=1, how="all")
    )
    if "seed" in frame and frame["seed"].nunique() == 1:
        frame = frame.drop(columns="seed")
    caption = "Each run's figures on all its sources, with their standard errors, as in the paper's Table 1."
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
