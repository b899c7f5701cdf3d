import random
import re

import lm_eval
import numpy as np
import pytest
import torch
from lm_eval.models.huggingface import HFLM
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

import lm_eval_analogy as analogy
from lm_eval_analogy.harness.catalogue import task_manager
from tests.conftest import SMOL
from tests.helpers import ROOT, figures, samples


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
    assert by_source["analogies"].tolist() == [sample["filtered_resps"][0] for sample in samples()]


def test_simple_evaluate_knows_our_models_and_tasks(run_tiny, tiny):
    run_tiny().ok()
    results = lm_eval.simple_evaluate(
        model="analogy-hf", model_args=f"pretrained={tiny}", tasks=["analogy_starter_base"], limit=3,
        task_manager=task_manager({"k": 3, "judge": "none"}), gen_kwargs="max_gen_toks=6",
        apply_chat_template=True,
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


SMALL = {"limit": 2, "k": 2, "gen_kwargs": {"max_gen_toks": 4}}


def test_the_callers_random_state_is_kept(tiny):
    def state():
        return (
            random.getstate(),
            np.random.get_state()[1].tolist(),
            torch.get_rng_state().tolist(),
            torch.initial_seed(),
        )

    model = AutoModelForCausalLM.from_pretrained(tiny)
    torch.manual_seed(5)
    before = state()
    analogy.score(["A cat."], [["A dog.", "A hen."]])
    analogy.Scorer()(["A cat."], [["A dog.", "A hen."]])
    analogy.run(model, "analogy_starter_base", **SMALL)
    assert state() == before


@pytest.mark.parametrize("kind", [analogy.AnalogyHF, HFLM])
def test_an_lm_eval_model_of_the_callers_is_left_as_it_was(tiny, kind):
    lm = kind(str(tiny), device="cpu")
    lm.model.train().generation_config.max_new_tokens = 7
    weights = lm.model.lm_head.weight.clone()
    analogy.run(lm, "analogy_starter_base", judge_pretrained=tiny, **SMALL)
    lm_eval.simple_evaluate(
        lm, tasks=["analogy_starter_base"], limit=1, gen_kwargs="max_gen_toks=2",
        task_manager=task_manager({"k": 2, "judge_pretrained": str(tiny)}),
    )  # fmt: skip
    assert lm.model.lm_head.weight.equal(weights)
    assert (lm.model.training, lm.model.generation_config.max_new_tokens) == (True, 7)


def test_an_adapter_has_its_own_name_and_each_step_is_another_run(tiny):
    model = AutoModelForCausalLM.from_pretrained(tiny)
    analogy.run(model, "analogy_starter_base", **SMALL)
    adapted = get_peft_model(model, LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False))
    for step in (0, 0, 1):
        with torch.no_grad():
            next(p for p in adapted.parameters() if p.requires_grad).add_(step)
        analogy.run(adapted, "analogy_starter_base", **SMALL)
    table = analogy.load_results("results")
    assert table["model"].tolist() == [str(tiny)] + [f"{tiny}+peft"] * 3
    assert table["run"].factorize()[0].tolist() == [0, 1, 1, 2]
