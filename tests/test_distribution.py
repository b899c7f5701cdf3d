"""The wheel, and the steps that put the tasks into lm-eval itself."""

import os
import re
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.helpers import ROOT


def call(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_a_wheel_built_from_the_sdist_holds_every_file(tmp_path):
    built = call(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info" not in name}
    files = (path for path in (ROOT / "lm_eval_analogy").rglob("*") if path.is_file())
    assert packed == {
        path.relative_to(ROOT).as_posix() for path in files if "__pycache__" not in path.parts
    }


@pytest.mark.usefixtures("real_data")
def test_the_upstream_steps_pass_lm_evals_own_task_tests(tmp_path):
    if not (sdist := os.environ.get("LM_EVAL_SDIST")):
        pytest.skip("needs lm-eval's source distribution: name its file in LM_EVAL_SDIST")
    with tarfile.open(sdist) as archive:  # its thousands of other tasks would only be indexed
        wanted = [m for m in archive if not re.search(r"/lm_eval/tasks/[^/]+/", m.name)]
        archive.extractall(tmp_path, wanted, filter="data")
    source = next(tmp_path.glob("lm_eval-*"))
    page = (ROOT / "docs/contributing.md").read_text(encoding="utf-8")
    steps = re.search(r"## Upstream.*?```sh\n(.*?)```", page, re.S)[1]
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = call("bash", "-ec", steps, cwd=source, env=env)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) > 33 * 10
    assert 'analogy = ["lm_eval_analogy' in (source / "pyproject.toml").read_text()

    load = "from lm_eval.tasks import TaskManager; TaskManager().load(['analogy_starter_base'])"
    without_us = call(
        sys.executable,
        "-c",
        f"import sys; sys.modules['lm_eval_analogy'] = None; {load}",
        cwd=source,
    )
    assert "pip install 'lm_eval[analogy]'" in without_us.stderr
