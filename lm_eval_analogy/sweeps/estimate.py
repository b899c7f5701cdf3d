"""`sweep --dry_run`: the cells, and what those that are not done would cost."""

from pathlib import Path

from lm_eval_analogy.errors import InputError
from lm_eval_analogy.harness.forecast import Forecaster
from lm_eval_analogy.sweeps.cells import cells_of, identity_of
from lm_eval_analogy.sweeps.config import SweepConfig


def estimate(config: SweepConfig, output: Path) -> str:
    cells, output = cells_of(config), output.expanduser()
    forecaster, identity = Forecaster(), identity_of(output)
    lines, done = config.retirements(), 0
    for cell in cells:
        if cell.folder(output).is_dir():
            done += 1
            lines.append(f"done   {cell}")
            continue
        try:
            scope = f"{cell.output(output).folder}{identity}"
            forecaster.add(cell.evaluation(cell.selection), cell.model_args, scope)
            lines.append(f"to do  {cell}")
        except InputError as error:
            lines.append(f"fails  {cell}: {error}")
    return "\n".join([*lines, f"\n{len(cells)} cells, {done} done.", str(forecaster)])
