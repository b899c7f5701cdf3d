"""Putting the report together."""

import base64
import io
import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure
from tqdm import tqdm

from lm_eval_analogy.analysis import analyses, control
from lm_eval_analogy.analysis.compare import matrices
from lm_eval_analogy.analysis.leaderboard import Board, latest, make_boards
from lm_eval_analogy.report import figures, tables
from lm_eval_analogy.report.browser import browser_data, sources_to_keep
from lm_eval_analogy.report.drawing import STYLE
from lm_eval_analogy.report.exports import shown, write_table
from lm_eval_analogy.results.reading import Result, Samples, find, read_results
from lm_eval_analogy.storage.folders import writable, write_whole

_RUN = "lm-eval-analogy run --model_args pretrained=MODEL --tasks"
_JUDGED = f"{_RUN} analogy"


@dataclass
class Plate:
    """A figure on the page, or the command that would make its runs."""

    name: str
    title: str
    caption: str
    command: str
    figure: Figure | None
    image: str = ""


@dataclass
class _Study:
    paths: Sequence[Path]
    runs: list[Result]
    samples: Mapping[Result, Samples]
    boards: list[Board]

    def __post_init__(self) -> None:
        self.recall = analyses.memorization_table(self.runs)
        self.controls = control.read_controls(find(self.paths, control.FILE_NAME))
        regions = (analyses.fragile_regions(board, self.samples) for board in self.boards)
        self.fragile = next((region for region in regions if not region.empty), pd.DataFrame())
        self.domains, self.domain_methods = (
            analyses.domain_shares(self.boards[0], self.samples)
            if self.boards
            else (pd.DataFrame(), [])
        )

    def tables(self) -> Iterator[tables.Table]:
        if self.boards:
            yield tables.table_1(self.boards)
        if not self.domains.empty:
            yield tables.top_domains(self.domains, self.domain_methods)
        if not self.recall.empty:
            yield tables.memorization(self.recall)
        if not self.fragile.empty:
            yield tables.fragile(self.fragile, self.controls)

    def plates(self) -> list[Plate]:
        board = self.boards[0] if self.boards else Board([])
        table = board.frame()
        table = table[
            ~table["method"].isin([e.method for e in board.entries if analyses.depth_of(e)])
        ]
        files = sorted(find(self.paths, "mauve.json"), key=lambda file: file.stat().st_mtime)
        mauve = (
            json.loads(files[-1].read_bytes())
            if files
            else {"scores": [], "warnings": [], "featurizer": "gpt2-large"}
        )
        overlap = (
            {"Overlap in target domains": analyses.domain_overlap(self.domains)}
            if len(self.domains) > 1
            else {}
        )
        return [
            Plate(
                "figure3a_prompts",
                "Figure 3a: prompts",
                "Diversity and quality under each prompt.",
                _JUDGED,
                figures.prompts(table),
            ),
            Plate(
                "figure3b_clusters",
                "Figure 3b: clusters and linkage",
                "How many domains the judge finds among K analogies, and how far apart they lie.",
                _JUDGED,
                figures.clusters(table),
            ),
            Plate(
                "figure4_mauve",
                "Figure 4: MAUVE between models",
                " ".join(
                    [
                        "Higher is more alike. The diagonal sets a model against its own other "
                        f"samples. Features: {mauve['featurizer']}.",
                        *mauve["warnings"],
                    ]
                ),
                "lm-eval-analogy compare RESULTS --output_path RESULTS",
                figures.similarities(matrices(mauve)),
            ),
            Plate(
                "figure5_memorization",
                "Figure 5: memorisation",
                "Recall of AnaloBench sentences from their first words.",
                f"{_RUN} analogy_memorization",
                figures.memorization(self.recall),
            ),
            Plate(
                "figure6_radar",
                "Figure 6: methods on four measures",
                "Each spoke runs over the range that is written beside it.",
                _JUDGED,
                figures.radar(table),
            ),
            Plate(
                "figure7a_8_pareto",
                "Figures 7a and 8: quality against diversity",
                "The operating point has the largest quality x d_total.",
                _JUDGED,
                figures.pareto(table),
            ),
            Plate(
                "figure7b_fragile_region",
                "Figure 7b: fragile region",
                "The looped depth that costs the most quality for its diversity. A depth "
                "with a large control value harms any text, and not analogies alone.",
                "lm-eval-analogy sweep CONFIG  # with loop_depths",
                figures.fragile_region(self.fragile, self.controls),
            ),
            Plate(
                "figure9_domains",
                "Figure 9: domain against sentence diversity",
                "A point for each model and method.",
                _JUDGED,
                figures.domain_against_sentence(table),
            ),
            Plate(
                "domain_overlap",
                "Overlap in target domains",
                "The part that two models' distributions over domains have in common.",
                f"{_JUDGED}  # for two models or more",
                figures.similarities(overlap),
            ),
        ]


def _save(plate: Plate, folder: Path) -> None:
    path = folder / f"{plate.name}.pdf"
    path.unlink(missing_ok=True)  # an earlier report's figure must not pass for this one's
    if plate.figure:
        png = io.BytesIO()
        plate.figure.savefig(png, format="png", dpi=130)
        plate.image = base64.b64encode(png.getvalue()).decode()
        plate.figure.savefig(path)


def write_report(paths: Sequence[Path], output: Path, notes: Sequence[str] = ()) -> Path:
    """Write `index.html`, `tables/` and `figures/`. Returns the page."""
    remarks = list(notes)
    runs = latest(read_results(paths, remarks), remarks)
    analogy_runs = [run for run in runs if not run.is_memorization]
    keep = sources_to_keep(runs)
    table_folder, figure_folder = writable(output / "tables"), writable(output / "figures")
    samples = {
        run: Samples.read(run, keep) for run in tqdm(analogy_runs, desc="Reading samples", delay=2)
    }
    boards = make_boards(analogy_runs, samples)
    study = _Study(paths, runs, samples, boards)

    sections = {
        "boards": [tables.leaderboard(board, n, boards[0]) for n, board in enumerate(boards, 1)],
        "details": list(study.tables()),
        "scale": [tables.humans(runs, boards[0] if boards else None), *tables.published()],
    }
    for stale in table_folder.glob("leaderboard_[0-9]*.*"):
        stale.unlink()
    for table in (table for section in sections.values() for table in section):
        if not table.frame.empty:
            write_table(table.frame, table_folder / table.name, table.caption)
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        plates = study.plates()
        for plate in tqdm(plates, desc="Drawing", delay=2):
            _save(plate, figure_folder)

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["shown"] = shown
    page = environment.get_template("page.html.jinja").render(
        **sections, plates=plates, notes=remarks, browser=browser_data(boards, samples)
    )
    write_whole(output / "index.html", page)
    return output / "index.html"
