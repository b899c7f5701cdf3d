import pytest

from lm_eval_analogy.report.page import write_report
from tests.fabricate import fabricate

HOSTILE = "=SUM(A1) </script><img src=x onerror=alert(1)> %_&$\\x{$ |"
MODELS = ["alpha", "beta", "meta-llama/Llama-3.1-8B-Instruct", "mistralai/Mistral-7B-v0.3", HOSTILE]
METHODS = ["base", "diverse", "min_p", "top_n_sigma", "entropy_gate"]


def report_on(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ANALOGY_DATA_DIR", str(folder))
        return write_report([folder / "in"], folder / "out").page


@pytest.fixture(scope="session")
def report(tmp_path_factory):
    """25 ranked rows and one that is not, and a second leaderboard under another judge."""
    folder = tmp_path_factory.mktemp("report")
    shared = {"dataset": "ma", "text": f"Don’t {HOSTILE}"}
    for n, model in enumerate(MODELS):
        for m, method in enumerate(METHODS):
            figures = {"d_total": 0.3 + 0.1 * n + 0.02 * m, "quality": 4.5 - 0.2 * n}
            more = {"good_domains": 1 + n + 2 * (m == 1), "max_gen_toks": 100 + n}
            fabricate(folder / "in", model, method, **figures, **more, **shared)
    fabricate(folder / "in", "silent", valid_rate=0.5, **shared)
    fabricate(folder / "in", "alpha", judge="second", **shared)
    return report_on(folder)
