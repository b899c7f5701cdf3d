import re

from lm_eval_analogy.decoding.loading import hub_commit
from lm_eval_analogy.harness.hf import AnalogyHF
from lm_eval_analogy.judge.local import LocalOracle
from tests.conftest import SMOL


def test_stored_work_of_a_hub_model_or_judge_is_keyed_by_its_commit():
    commit = LocalOracle(SMOL, "cpu").identity[1]
    assert re.fullmatch("[0-9a-f]{40}", commit)
    assert AnalogyHF(SMOL, device="cpu")._former_identity({})[:2] == [SMOL, commit]


def test_a_folder_has_no_commit(tmp_path):
    assert hub_commit(str(tmp_path), {}) is None


def test_the_commit_is_found_in_another_cache_and_a_subfolder(tmp_path):
    repository, commit = tmp_path / "models--lab--model", "c" * 40
    for path, text in (("refs/step-1", commit), (f"snapshots/{commit}/a/b/config.json", "{}")):
        (repository / path).parent.mkdir(parents=True)
        (repository / path).write_text(text)
    arguments = {"cache_dir": tmp_path, "revision": "step-1", "subfolder": "a/b"}
    assert hub_commit("lab/model", arguments) == commit
