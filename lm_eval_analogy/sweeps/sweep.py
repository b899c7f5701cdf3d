"""Running a sweep's cells, each model loaded once, and ending in the report."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from lm_eval.api.registry import get_model

from lm_eval_analogy.storage.folders import writable
from lm_eval_analogy.storage.store import digest
from lm_eval_analogy.decoding.engine import free_memory
from lm_eval_analogy.errors import InputError, RunError
from lm_eval_analogy.records import Backend
from lm_eval_analogy.judge.judge import Judge
from lm_eval_analogy.log import logger
from lm_eval_analogy.analysis import control
from lm_eval_analogy.analysis.compare import compare
from lm_eval_analogy.study.harness import evaluate
from lm_eval_analogy.report.page import write_report
from lm_eval_analogy.results.reading import load_runs
from lm_eval_analogy.sweeps.config import (
    Cell,
    ModelConfig,
    SweepConfig,
    cells_of,
    fingerprint,
    slug,
)


class _Sweep:
    def __init__(self, config: SweepConfig, output: Path, device: str | None) -> None:
        self.config, self.output, self.device = config, output, device
        self.failures: dict[str, str] = {}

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
        return (
            self.output
            / "cells"
            / slug(model.name)
            / f"control-{fingerprint(model, depths)}"
            / control.FILE_NAME
        )

    def run_model(self, model: ModelConfig, cells: Sequence[Cell]) -> None:
        todo = [cell for cell in cells if not cell.folder(self.output).is_dir()]
        control_file = self.control_file(model)
        control_name = (
            [f"{model.name} / loop control"] if control_file and not control_file.is_file() else []
        )
        logger.info("%s: %d of %d cells to do.", model.name, len(todo), len(cells))
        if not todo and not control_name:
            return
        lm = None
        with self.attempt(*todo, *control_name):
            ours = {"resume": True} if model.model.startswith("analogy-") else {}
            device = {"device": self.device or ("cuda" if torch.cuda.is_available() else "cpu")}
            lm = get_model(model.model).create_from_arg_obj(device | model.model_args | ours)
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
        # A local judge takes the model's place, so the model first answers everything.
        two_passes = (
            self.config.settings.judge_pretrained and isinstance(lm, Backend) and len(todo) > 1
        )
        for predict_only in (True, False) if two_passes else (False,):
            for number, cell in enumerate(todo, 1):
                if str(cell) not in self.failures:
                    logger.info("Cell %d of %d: %s", number, len(todo), cell)
                    with self.attempt(cell):
                        self.run_cell(lm, cell, predict_only)

    def run_cell(self, lm: Any, cell: Cell, predict_only: bool) -> None:
        workplace, model = cell.workplace(self.output), cell.model
        for stale in (*workplace.glob("*/results_*"), *workplace.glob("*/samples_*")):
            stale.unlink()
        evaluate(
            lm,
            [cell.task],
            workplace,
            # lm-eval names the folder after `model` where it finds no other name, and else at random.
            {"model": slug(model.name)} | model.model_args,
            model.model,
            model.model_args | cell.metadata,
            limit=self.config.limit,
            gen_kwargs=cell.gen_kwargs,
            apply_chat_template=model.apply_chat_template,
            torch_random_seed=self.config.seed,
            predict_only=predict_only,
        )
        if predict_only:
            shutil.rmtree(workplace)  # the replies are in the store
        else:
            writable(cell.folder(self.output).parent)
            workplace.rename(cell.folder(self.output))

    def run_mauve(self, folders: Sequence[Path]) -> list[Path]:
        runs = [run for run in load_runs(folders) if not run.is_memorization]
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


def run_sweep(config: SweepConfig, output: Path, device: str | None = None) -> Path:
    """Returns the report's page. If any part failed, it is written and then `RunError` names them."""
    if config.needs_judge and not config.settings.has_judge:
        raise InputError("This sweep needs a judge: --metadata judge_model=NAME,judge_base_url=URL")
    if config.mauve and len(config.models) < 2:
        raise InputError("mauve compares models, so it needs at least two.")
    sweep, cells = _Sweep(config, writable(output), device), cells_of(config)
    try:
        lock = FileLock(output / ".sweep.lock").acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another sweep is writing to {output}. Choose another --output_path."
        ) from None
    with lock:
        if config.settings.has_judge and not all(cell.folder(output).is_dir() for cell in cells):
            Judge(
                config.settings, device
            )  # a wrong judge would fail every cell, after each model had loaded
        for _, of_model in groupby(cells, lambda cell: cell.model.name):
            batch = list(of_model)
            sweep.run_model(batch[0].model, batch)
            free_memory()

        page = None
        if folders := [cell.folder(output) for cell in cells if cell.folder(output).is_dir()]:
            extras = [
                file
                for model in config.models
                if (file := sweep.control_file(model)) and file.is_file()
            ]
            if config.mauve:
                with sweep.attempt("mauve"):
                    extras += sweep.run_mauve(folders)
            notes = [f"The sweep could not finish {name}." for name in sweep.failures]
            page = write_report([*folders, *extras], output, notes)
    if sweep.failures or page is None:
        listed = "".join(f"\n  {name}: {reason}" for name, reason in sweep.failures.items())
        report = f"\nThe report on the rest is {page}." if page else ""
        raise RunError(
            f"These parts of the sweep failed:{listed}\nRun it again to retry them alone.{report}"
        )
    return page
