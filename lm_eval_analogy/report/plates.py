"""Which figures a report has, and saving them."""

import base64
import io
import json
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from lm_eval_analogy.analysis import analyses, control
from lm_eval_analogy.analysis.compare import matrices
from lm_eval_analogy.analysis.leaderboard import Board
from lm_eval_analogy.analysis.study import Study
from lm_eval_analogy.report import charts, figures
from lm_eval_analogy.results.reading import find

_RUN = "lm-eval-analogy run --model_args pretrained=MODEL --tasks"
_JUDGED = f"{_RUN} analogy"


@dataclass
class Plate:
    """Figures on the page, or the command that would make their runs."""

    name: str
    title: str
    caption: str
    figures: list[Figure]
    command: str = _JUDGED
    images: dict[str, str] = field(default_factory=dict)
    """Each PDF's name, and the same as a PNG in base 64."""

    def save(self, folder: Path) -> None:
        for stale in (*folder.glob(f"{self.name}.pdf"), *folder.glob(f"{self.name}_[0-9]*.pdf")):
            stale.unlink()  # an earlier report's figure must not pass for this one's
        for number, figure in enumerate(self.figures, 1):
            name, png = f"{self.name}{f'_{number}' if number > 1 else ''}.pdf", io.BytesIO()
            figure.savefig(png, format="png", dpi=150)
            figure.set_layout_engine("none")  # it is laid out, which takes most of the time
            figure.savefig(folder / name)
            self.images[name] = base64.b64encode(png.getvalue()).decode()


class Experiments:
    """What the paper's further experiments found, for both tables and figures."""

    def __init__(self, study: Study) -> None:
        self.recall = analyses.memorization_table(study.all_runs)
        self.controls = control.read_controls(find(study.paths, control.FILE_NAME))
        regions = map(analyses.fragile_regions, study.boards)
        self.fragile = next((region for region in regions if not region.empty), pd.DataFrame())
        self.board = study.boards[0] if study.boards else Board([])
        self.domains, self.domain_methods = analyses.domain_shares(self.board, study.samples)
        files = sorted(find(study.paths, "mauve.json"), key=lambda file: file.stat().st_mtime)
        none = {"scores": [], "warnings": [], "featurizer": "gpt2-large"}
        self.mauve = json.loads(files[-1].read_bytes()) if files else none


def curves(points: pd.DataFrame) -> Plate:
    caption = (
        "Bands are 95% intervals. A curve over K shows what fewer of a run's own samples would "
        "reach, for the ten leading rows."
    )
    return Plate("curves", "Curves", caption, charts.curves(points) if len(points) else [])


def plates(found: Experiments) -> list[Plate]:
    board, table = found.board, found.board.frame()
    unlooped = table[
        ~table["method"].isin([e.method for e in board.entries if analyses.depth_of(e)])
    ]
    overlap = {"Overlap in target domains": analyses.domain_overlap(found.domains)}
    return [
        Plate(
            "leaderboard",
            "The leaderboard",
            "Up to 25 leading rows, with 95% intervals.",
            charts.ranking(board) if board.entries else [],
        ),
        Plate(
            "figure3a_prompts",
            "Figure 3a: prompts",
            "Diversity and quality under each prompt.",
            figures.prompts(table),
        ),
        Plate(
            "figure3b_clusters",
            "Figure 3b: clusters and linkage",
            "How many domains the judge finds under each prompt, and how far apart they lie.",
            figures.clusters(table),
        ),
        Plate(
            "figure4_mauve",
            "Figure 4: MAUVE between models",
            "Higher is more alike. The diagonal sets a model against its own other samples. "
            f"Features: {found.mauve['featurizer']}. {' '.join(found.mauve['warnings'])}",
            figures.similarities(matrices(found.mauve)),
            "lm-eval-analogy compare RESULTS --output_path RESULTS",
        ),
        Plate(
            "figure5_memorization",
            "Figure 5: memorisation",
            "Recall of AnaloBench sentences from their first words.",
            figures.memorization(found.recall),
            f"{_RUN} analogy_memorization",
        ),
        Plate(
            "figure6_radar",
            "Figure 6: methods on four measures",
            "Each spoke runs over the range that is written beside it."
            + (" The looped depths are in Figures 7 to 9." if len(unlooped) < len(table) else ""),
            figures.radar(unlooped),
        ),
        Plate(
            "figure7a_8_pareto",
            "Figures 7a and 8: quality against diversity",
            "No row beats those on the front in one measure without losing in the other. Bars are "
            "95% intervals. The operating point has the largest quality x d_total.",
            figures.pareto(table),
        ),
        Plate(
            "figure7b_fragile_region",
            "Figure 7b: fragile region",
            "The looped depth that costs the most quality for its diversity. A depth with a large "
            "control value harms any text, and not analogies alone.",
            figures.fragile_region(found.fragile, found.controls),
            "lm-eval-analogy sweep CONFIG  # with loop_depths",
        ),
        Plate(
            "figure9_domains",
            "Figure 9: domain against sentence diversity",
            "A point for each model and method.",
            figures.domain_against_sentence(table),
        ),
        Plate(
            "domain_overlap",
            "Overlap in target domains",
            "The part that two models' distributions over domains have in common.",
            figures.similarities(overlap if len(found.domains) > 1 else {}),
            f"{_JUDGED}  # for two models or more",
        ),
    ]
