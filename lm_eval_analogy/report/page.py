"""Putting the report together."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import jinja2
import matplotlib
import pandas as pd
from tqdm import tqdm

from lm_eval_analogy.analysis import differences
from lm_eval_analogy.analysis.leaderboard import WITH_INTERVALS
from lm_eval_analogy.analysis.study import Study
from lm_eval_analogy.report import glossary, plates, tables
from lm_eval_analogy.report.browser import browser_data
from lm_eval_analogy.report.drawing import STYLE
from lm_eval_analogy.report.exports import Table, shown, spread, write_table
from lm_eval_analogy.report.text import overview
from lm_eval_analogy.storage.folders import writable, write_whole

_OCCASIONAL = ("leaderboard_[0-9]*", "differences*", "reference", "curves", "agreement")


class Report(NamedTuple):
    page: Path
    overview: str

    def __str__(self) -> str:
        return f"{self.overview}\n\nReport: {self.page}".lstrip()


def _details(study: Study, found: plates.Experiments) -> Iterator[Table]:
    if study.boards:
        yield tables.table_1(study.boards)
    if not found.domains.empty:
        yield tables.top_domains(found.domains, found.domain_methods)
    if not found.recall.empty:
        yield tables.memorization(found.recall)
    if not found.fragile.empty:
        yield tables.fragile(found.fragile, found.controls)


def _differences(study: Study, baseline: str | None) -> Iterator[Table]:
    for number, board in enumerate(study.boards, 1):
        frame, main = (
            differences.differences(board, baseline),
            [*WITH_INTERVALS, *board.own_metrics],
        )
        yield from (t for t in tables.against_baseline(frame, main, number) if len(t.frame))


def write_report(
    paths: Sequence[Path],
    output: Path,
    notes: Sequence[str] = (),
    baseline: str | None = None,
    ratings: Sequence[Path] = (),
) -> Report:
    """Write `index.html`, `tables/` and `figures/`."""
    study = Study(*paths)
    boards, found = study.boards, plates.Experiments(study)
    differences.check_baseline(boards, baseline)
    agreement = study.agreement(*ratings)
    table_folder, figure_folder = writable(output / "tables"), writable(output / "figures")
    points = study.curves() if boards else pd.DataFrame()
    sections = {
        "boards": [tables.leaderboard(board, n, boards[0]) for n, board in enumerate(boards, 1)],
        "known": [tables.among_known(study.known)] if study.known else [],
        "differences": list(_differences(study, baseline)),
        "points": [tables.curve_points(points)] if len(points) else [],
        "agreement": [tables.agreement(agreement)] if len(agreement) else [],
        "details": list(_details(study, found)),
        "scale": [tables.humans(study.runs, boards[0] if boards else None), *tables.published()],
    }
    extremes = tables.extremes(study.extremes())
    for stale in [file for name in _OCCASIONAL for file in table_folder.glob(f"{name}.*")]:
        stale.unlink()
    for table in (extremes, *chain(*sections.values())):
        if not table.frame.empty:
            write_table(table, table_folder)
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        curves, figures = plates.curves(points), plates.plates(found)
        for plate in tqdm([curves, *figures], desc="Drawing", delay=2):
            plate.save(figure_folder)

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {}  # keys keep their order
    environment.filters |= {"shown": shown, "spread": spread}
    finding = differences.finding(boards[0], baseline) if boards else ""
    page = environment.get_template("page.html.jinja").render(
        **sections,
        lead=boards[0] if boards else None,
        finding=finding,
        extremes=extremes,
        curves=curves,
        plates=figures,
        glossary=glossary,
        notes=[*notes, *study.notes],
        browser=browser_data(study),
    )
    write_whole(output / "index.html", page)
    return Report(output / "index.html", overview(boards[0], finding) if boards else "")
