import json
from pathlib import Path

import pytest

from lm_eval_analogy.data.datasets import human_groups, starter_domains, story_questions
from tests.helpers import ROOT
from tests.scripted import quoted


@pytest.mark.usefixtures("real_data")
@pytest.mark.parametrize("knows", [True, False])
def test_check_judge(cli, server, knows):
    group = {text: n for n, texts in enumerate(human_groups()) for text in texts}
    domain = {text: name for name, texts in starter_domains().items() for text in texts}
    cases = json.loads((ROOT / "lm_eval_analogy/judge/check_cases.json").read_bytes())["cases"]
    right = {(case["source"], case["analogy"]) for case in cases}
    right |= {(q["source"], q["choices"][q["answer"]]) for q in story_questions()}

    def quality(body):
        first, second = quoted(body["messages"][0]["content"])
        grouped = first in group and group[first] == group.get(second)
        return "5" if grouped or (first, second) in right else "1"

    def clusters(body):
        domains = [domain[text] for text in quoted(body["messages"][0]["content"])]
        return json.dumps(
            {name: [n for n, d in enumerate(domains, 1) if d == name] for name in domains}
        )

    if knows:
        server.script(quality=quality, clusters=clusters)
    cli("check-judge", "--metadata", server.judge, "--limit", 60).refused(
        "is fit" if knows else "is unfit", code=not knows
    )
    report = json.loads(Path("results/judge_check.json").read_bytes())
    assert report["fit"] is knows
    assert report["auc"] == pytest.approx(1 if knows else 0.5, abs=0.15)
    assert report["adjusted_rand_index"] == pytest.approx(int(knows), abs=0.2)
    assert 0.6 < report["cosine_auc"] < 0.9
    assert report["usable_rate"] == 1


@pytest.mark.usefixtures("real_data")
def test_a_judge_that_measures_similarity_is_unfit(cli, server):
    def quality(body):
        first, second = (set(t.lower().split()) for t in quoted(body["messages"][0]["content"]))
        return str(min(5, 1 + int(20 * len(first & second) / len(first))))

    server.script(quality=quality)
    outcome = cli("check-judge", "--metadata", server.judge, "--limit", 40)
    outcome.refused("of StoryAnalogy", "of the rewordings good", code=1)


@pytest.mark.usefixtures("real_data")
def test_with_no_arguments_it_checks_the_built_in_judge(cli):
    cli("check-judge", "--limit", 8).refused("tiny-judge-1 is unfit", code=1)
