"""Running a sweep's cells, each model loaded once, and ending in the report."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from tqdm import tqdm

from lm_eval_analogy.analysis import control
from lm_eval_analogy.analysis.compare import compare
from lm_eval_analogy.decoding.devices import choose_device, free_memory
from lm_eval_analogy.errors import InputError, RunError
from lm_eval_analogy.harness import backends
from lm_eval_analogy.harness.catalogue import load_model
from lm_eval_analogy.log import logger
from lm_eval_analogy.pipeline.flow import finish, produce
from lm_eval_analogy.pipeline.preparing import prepare
from lm_eval_analogy.pipeline.recording import Document
from lm_eval_analogy.pipeline.run import Output, Run
from lm_eval_analogy.pipeline.summary import spending
from lm_eval_analogy.pipeline.tools import Tools
from lm_eval_analogy.recipe import Origin
from lm_eval_analogy.report.page import Report, write_report
from lm_eval_analogy.results.reading import read_results
from lm_eval_analogy.storage.folders import writable, write_whole
from lm_eval_analogy.storage.hashing import digest
from lm_eval_analogy.sweeps.cells import IDENTITY_FILE, Cell, cells_of, identity_of, slug
from lm_eval_analogy.sweeps.config import ModelConfig, SweepConfig


class _Sweep:
    def __init__(self, config: SweepConfig, output: Path, device: str | None, cells: int) -> None:
        self.progress = tqdm(
            total=cells, unit="cell", delay=0 if sys.stderr.isatty() else 30, disable=not cells
        )
        self.config, self.output, self.device = config, output, choose_device(device)
        self.failures: dict[str, str] = {}
        self.withheld: list[Path] = []  # these cells are not finished, and stand in the report
        self.identity = identity_of(output)
        write_whole(output / IDENTITY_FILE, self.identity)
        on_cpu = any(backends.scoring_device(m.model, device) == "cpu" for m in config.models)
        self.tools = Tools("cpu" if on_cpu else self.device)

    @contextmanager
    def attempt(self, *names: object) -> Iterator[None]:
        """Whatever goes wrong in here costs these parts of the sweep alone."""
        try:
            yield
        except Exception as error:
            expected = isinstance(error, InputError | RunError)
            logger.error("%s failed: %s", names[0], error, exc_info=not expected)
            for name in names:
                self.failures.setdefault(str(name), str(error) if expected else repr(error))

    def control_file(self, model: ModelConfig) -> Path | None:
        if not (depths := model.depths(self.config.loop_depths)):
            return None
        key = digest(model.name, Origin.of(model.model, model.model_args).model_dump(), depths)
        return self.output / "cells" / slug(model.name) / f"control-{key[:12]}" / control.FILE_NAME

    def run_model(self, model: ModelConfig, cells: Sequence[Cell]) -> None:
        todo = [cell for cell in cells if not cell.folder(self.output).is_dir()]
        control_file = self.control_file(model)
        control_name = (
            [f"{model.name} / loop control"] if control_file and not control_file.is_file() else []
        )
        if not todo and not control_name:
            return
        lm = None
        with self.attempt(*todo, *control_name):
            lm = load_model(model.model, cells[0].model_args, device=self.device)
            if lm.world_size > 1:
                raise InputError("A sweep is one process. Use parallelize=True, or a server.")
        if lm is None or lm.world_size > 1:
            return
        if control_file and control_name:
            with self.attempt(*control_name):
                writable(control_file.parent)
                control.write_control(
                    lm.loop_divergence,
                    model.name,
                    model.depths(self.config.loop_depths),
                    control_file,
                )
        # A user's local judge may need the model's memory, so the model first answers everything.
        deferred = []
        for cell in todo:
            self.progress.set_description(str(cell), refresh=sys.stderr.isatty())
            with self.attempt(cell):
                produced = self.produce(lm, cell)
                if self.config.settings.judge_pretrained:
                    deferred.append((cell, produced))
                else:
                    self.finish(cell, *produced)
            self.progress.update()
        if deferred:
            backends.release(lm)
            for cell, produced in deferred:
                with self.attempt(cell):
                    self.finish(cell, *produced)
            self.tools.close()

    def produce(self, lm: Any, cell: Cell) -> tuple[list[Run], Document, Output]:
        workplace, evaluation = cell.workplace(self.output), cell.evaluation()
        for stale in (*workplace.glob("*/results_*"), *workplace.glob("*/samples_*")):
            stale.unlink()  # the generations stay: a stock backend's are in no store
        output = cell.output(self.output)
        writable(output.folder)
        scope = f"{output.folder}{self.identity}"
        generate = partial(evaluation.generate, lm, cell.model.model_args, self.tools, scope)
        document = produce(evaluation.runs, generate, self.tools, output)
        assert document, "a sweep has one rank"
        return evaluation.runs, document, output

    def finish(self, cell: Cell, runs: list[Run], document: Document, output: Output) -> None:
        finish(runs, document, self.tools, output)
        if reasons := [reason for run in runs for reason in run.withheld]:
            self.withheld.append(cell.workplace(self.output))
            if any(run.unjudged for run in runs):  # which another try may mend
                raise RunError(reasons[0])
            return
        writable(cell.folder(self.output).parent)
        cell.workplace(self.output).rename(cell.folder(self.output))

    def run_mauve(self, folders: Sequence[Path]) -> list[Path]:
        runs = [run for run in read_results(folders) if not run.is_memorization]
        texts = [
            (run.model, run.method, digest([s["filtered_resps"] for s in run.samples()]))
            for run in runs
        ]
        folder = (
            self.output / "cells" / f"mauve-{digest(self.config.featurizer, sorted(texts))[:12]}"
        )
        if not (folder / "mauve.json").is_file():
            compare(runs, folder, self.config.featurizer, device=self.device)
        shutil.copy(folder / "mauve.json", self.output)
        return [folder]

    def report(self, finished: Sequence[Path]) -> Report | None:
        if not (folders := [*finished, *self.withheld]):
            return None
        controls = map(self.control_file, self.config.running)
        extras = [file for file in controls if file and file.is_file()]
        if self.config.mauve:
            with self.attempt("mauve"):
                extras += self.run_mauve(folders)
        notes = [f"The sweep could not finish {name}." for name in self.failures]
        notes += self.config.retirements()
        baseline = None if self.failures else self.config.baseline  # which may be among them
        return write_report([*folders, *extras], self.output, notes, baseline)


def run_sweep(config: SweepConfig, output: Path, device: str | None = None) -> str:
    """Returns what to tell the user. If any part failed, the report is written and then `RunError`
    names them."""
    cells, output = cells_of(config), output.expanduser()
    analogies = [cell for cell in cells if cell.planned.form != "recall"]
    if config.needs_judge and not all(cell.planned.judged for cell in analogies):
        raise InputError(
            "This sweep needs a judge, and the built-in one is off or the sources are not English. "
            "Name one: --metadata judge_model=NAME,judge_base_url=URL"
        )
    if config.mauve and len(config.models) < 2:
        raise InputError("mauve compares models, so it needs at least two.")
    try:
        lock = FileLock(writable(output) / ".sweep.lock").acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another sweep is writing to {output}. Choose another --output_path."
        ) from None
    todo = [cell for cell in cells if not cell.folder(output).is_dir()]
    with lock, closing((sweep := _Sweep(config, output, device, len(todo))).tools):
        # A wrong judge or metric would fail every cell, after each model had loaded.
        for cell in [cell for cell in todo if cell in analogies][:1]:
            prepare(cell.planned, sweep.tools)
        with sweep.progress:
            for _, of_model in groupby(cells, lambda cell: cell.model.name):
                batch = list(of_model)
                sweep.run_model(batch[0].model, batch)
                free_memory()
        report = sweep.report(
            [cell.folder(output) for cell in cells if cell.folder(output).is_dir()]
        )
    said = "\n".join([*spending(sweep.tools.purse.spent), *([str(report)] if report else [])])
    if sweep.failures or not report:
        listed = "".join(f"\n  {name}: {reason}" for name, reason in sweep.failures.items())
        raise RunError(
            f"These parts of the sweep failed:{listed}\nRun it again to retry them alone.\n\n{said}".strip()
        )
    return said
