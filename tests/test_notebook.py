import re

import lm_eval
import pytest
from transformers import AutoModelForCausalLM, AutoTokenizer

import lm_eval_analogy as analogy
from lm_eval_analogy.harness.catalogue import task_manager
from tests.conftest import SMOL
from tests.helpers import ROOT, figures, replies


def test_a_loaded_model_gives_the_commands_figures_and_stays_usable(run_tiny, tiny):
    run_tiny().ok()
    model = AutoModelForCausalLM.from_pretrained(tiny).train()
    weights = model.lm_head.weight.clone()
    options = {
        "tokenizer": AutoTokenizer.from_pretrained(tiny),
        "limit": 3,
        "gen_kwargs": {"max_gen_toks": 6},
    }
    table = analogy.run(
        model, "analogy_starter_base", output_path="api", k=3, judge_pretrained=tiny, **options
    )
    assert table["d_total"].item() == figures()["d_total"]
    assert model.training
    assert model.lm_head.weight.equal(weights)
    by_source = analogy.load_results("api", per_source=True)
    assert by_source["analogies"].tolist() == [[text.strip() for text in row] for row in replies()]


def test_simple_evaluate_knows_our_models_and_tasks(run_tiny, tiny):
    run_tiny().ok()
    results = lm_eval.simple_evaluate(
        model="analogy-hf", model_args=f"pretrained={tiny}", tasks=["analogy_starter_base"], limit=3,
        task_manager=task_manager({"k": 3}), gen_kwargs="max_gen_toks=6", apply_chat_template=True,
    )  # fmt: skip
    assert results["results"]["analogy_starter_base"]["d_total,clean"] == figures()["d_total"]


@pytest.mark.parametrize(
    ("sources", "generations", "settings"),
    [
        ("A.", ["B.", "C."], {}),
        (["A."], ["B."], {}),
        (["A.", "B."], [["C."]], {}),
        ([], [], {}),
        (["A."], [["B."]], {"judge": "x"}),
        (["A."], [["B."]], {"k": 5}),
    ],
)
def test_score_refuses_what_it_would_misread(sources, generations, settings):
    with pytest.raises(analogy.InputError):
        analogy.score(sources, generations, **settings)


def test_the_documented_examples_run(tiny, capsys):
    page = (ROOT / "docs/python.md").read_text(encoding="utf-8").replace(SMOL, str(tiny))
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.S):
        exec(example, names)
    assert 0 < names["results"]["results"]["analogy_starter_base"]["d_total,clean"] <= 1
    assert "d_total" in capsys.readouterr().out
