import re

import pytest

from lm_eval_analogy.data.datasets import load_sources
from tests.helpers import figures


@pytest.mark.usefixtures("real_data")
@pytest.mark.parametrize("recites", [True, False])
def test_memorisation_of_a_reciter_and_of_an_echo(run_api, server, recites):
    sources = load_sources("analobench")

    def reply(body):
        prefix = re.findall(r"Beginning: (.*)", body["messages"][0]["content"])[-1]
        matches = [source for source in sources if source.startswith(f"{prefix} ")]
        return matches[0] if recites else prefix

    server.script(generation=reply)
    run_api(task="analogy_memorization_80", limit=340).ok()
    names = ("token_accuracy", "char_accuracy", "exact_match", "contains")
    assert [figures()[name] for name in names] == [recites] * 4
    assert {body["temperature"] for body in server.requests} == {0}
