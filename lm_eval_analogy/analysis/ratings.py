"""A blind spreadsheet for people to rate, and reading it back."""

import hashlib
import heapq
from collections.abc import Iterator, Sequence
from pathlib import Path

from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.styles import Alignment, Font
from openpyxl.worksheet.datavalidation import DataValidation

from lm_eval_analogy.data.tables import read_table
from lm_eval_analogy.errors import InputError
from lm_eval_analogy.results.reading import Result
from lm_eval_analogy.storage.folders import writable

_WIDTHS = {"id": 16, "source": 60, "analogy": 60, "score": 8}
_GUIDE = (
    "Read each analogy against its source, and give it a score. Leave the other columns as they are.",
    "5: other things in another domain, in the same relations and with the same point.",
    "4: the same with a small flaw, or in a neighbouring domain.",
    "3: only some of the relations carry over, or it is partly incoherent.",
    "2: a rewording about the same things, or the same topic with other relations.",
    "1: a copy, unrelated, no analogy at all, or incoherent.",
)


def pair_id(source: str, analogy: str) -> str:
    """It shows no origin, and starts with a letter so that no spreadsheet takes it for a number."""
    return "p" + hashlib.blake2b(f"{source}\0{analogy}".encode(), digest_size=6).hexdigest()


def judged_pairs(run: Result) -> Iterator[tuple[str, str, str, float | None]]:
    """The id, source, text and score of each analogy."""
    for sample in run.samples():
        source, texts = sample["doc"]["source"], sample["filtered_resps"][0]
        scores = sample["doc"].get("analysis", {}).get("scores") or [None] * len(texts)
        for text, score in zip(texts, scores, strict=True):
            if text:
                yield pair_id(source, text), source, text, score


def write_sheet(runs: Sequence[Result], path: Path, count: int) -> int:
    """The order of the ids is a shuffle, so the first are a fair sample. Returns how many it holds."""
    if path.suffix.lower() != ".xlsx" or path.exists():
        why = "exists, and may hold ratings" if path.exists() else "must end in .xlsx"
        raise InputError(f"{path} {why}. Choose another name.")
    rows: list[tuple[str, ...]] = []
    for run in runs:
        rows = heapq.nsmallest(count, {*rows, *(pair[:3] for pair in judged_pairs(run))})
    if not rows:
        raise InputError("These results have no logged analogies. Run again with --log_samples.")
    book = Workbook()
    sheet, guide = book.worksheets[0], book.create_sheet("How to rate")
    sheet.title, sheet.freeze_panes = "Ratings", "A2"
    for number, row in enumerate([tuple(_WIDTHS), *rows], 1):
        for column, text in enumerate(row, 1):
            cell = sheet.cell(number, column, ILLEGAL_CHARACTERS_RE.sub(" ", text))
            cell.data_type, cell.font = "s", Font(bold=number == 1)  # never a formula
            cell.alignment = Alignment(wrap_text=True, vertical="top")
    for letter, width in zip("ABCD", _WIDTHS.values(), strict=True):
        sheet.column_dimensions[letter].width = width
    scale = DataValidation("whole", "1", "5", showErrorMessage=True, sqref=f"D2:D{len(rows) + 1}")
    sheet.add_data_validation(scale)
    for line in _GUIDE:
        guide.append([line])
    writable(path.parent)
    book.save(path)
    return len(rows)


def read_ratings(path: Path) -> dict[str, float]:
    """Scores by id. A row with no score is not yet rated."""
    ratings: dict[str, float] = {}
    for row in read_table(path, {"id", "score"}):
        place, cells = row.place, row.cells
        if "id" not in cells:
            raise InputError(f"{path} needs the columns id and score, as `sheet` wrote them.")
        if not (given := "" if cells.get("score") is None else str(cells["score"]).strip()):
            continue
        key = str(cells["id"]).strip().lower()
        try:
            score = float(given.replace(",", "."))
        except ValueError:
            score = 0
        if not 1 <= score <= 5:
            raise InputError(f"In {path}, {place}: the score {given!r} is not from 1 to 5.")
        if ratings.setdefault(key, score) != score:
            raise InputError(f"In {path}, {place}: {key} has two scores. Give each rater a file.")
    if not ratings:
        raise InputError(f"{path} has nothing in a column named score.")
    return ratings
