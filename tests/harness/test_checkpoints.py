"""Kinds of checkpoint through the real command, against transformers' own greedy text."""

import pytest
import torch
import transformers
from peft import LoraConfig, get_peft_model

from lm_eval_analogy.decoding.int8 import exact_bits
from tests.helpers import metadata, replies, samples
from tests.tiny import family_model, tiny_model

SIZES = {"vocab_size": 49152, "initializer_range": 0.5}


@pytest.fixture
def saved(tiny, tmp_path):
    def save(model, name="model"):
        model.save_pretrained(tmp_path / name)
        transformers.AutoTokenizer.from_pretrained(tiny).save_pretrained(tmp_path / name)
        return tmp_path / name

    return save


@pytest.fixture
def run(cli):
    def call(arguments, *flags, gen="temperature=0"):
        return cli(
            *("run", "--model_args", arguments, "--tasks", "analogy_starter_base", "--limit", 2),
            *("--gen_kwargs", f"max_gen_toks=5,{gen}", "--metadata", "k=2,judge=none", *flags),
        )

    return call


def assert_greedy_text_of(model, folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    for sample, found in zip(samples(), replies(), strict=True):
        ids = tokenizer(sample["arguments"]["gen_args_0"]["arg_0"], return_tensors="pt").input_ids
        answer = model.generate(input_ids=ids, do_sample=False, max_new_tokens=5)[0, -5:]
        assert found == [tokenizer.decode(answer, skip_special_tokens=True)] * 2


@pytest.mark.parametrize("name", ["Mistral3", "Qwen3_5Text"])
def test_multimodal_and_recurrent_checkpoints_run(name, saved, run):
    folder = saved((model := family_model(name, **SIZES)).to(torch.bfloat16))
    run(f"pretrained={folder}").ok()
    assert_greedy_text_of(type(model).from_pretrained(folder, dtype=torch.float32), folder)


def test_looping_a_recurrent_model_is_refused(saved, run):
    folder = saved(family_model("Lfm2", **SIZES))
    run(f"pretrained={folder}", gen="entropy_gate=0.9").refused("no block of it can run twice")


def test_an_adapter_is_applied(saved, run):
    base = saved(tiny_model("Llama", **SIZES).to(torch.bfloat16))
    model = transformers.AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    model = get_peft_model(
        model, LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False, lora_alpha=99)
    )
    run(f"pretrained={base}").ok()
    plain = replies()
    run(f"pretrained={base},peft={saved(model, 'adapter')}").ok()
    assert replies() != plain
    assert_greedy_text_of(model.eval(), base)


def test_a_checkpoint_that_bitsandbytes_quantised_runs(saved, run):
    pytest.importorskip("bitsandbytes")
    base = saved(tiny_model("Llama", hidden_size=64, intermediate_size=128, **SIZES))
    config = transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    load = transformers.AutoModelForCausalLM.from_pretrained
    folder = saved(load(base, quantization_config=config, device_map="cpu"), "quantised")
    run(f"pretrained={folder}", "--device", "cpu").ok()
    assert_greedy_text_of(load(folder, device_map="cpu"), folder)


@pytest.mark.skipif(not exact_bits(), reason="needs an x86 processor")
def test_the_precision_is_recorded(saved, run):
    folder = saved(tiny_model("Llama", **SIZES).to(torch.bfloat16))
    for asked, recorded in (("", "torch.float32"), (",dtype=int8", "torch.int8")):
        run(f"pretrained={folder}{asked}", "--device", "cpu").ok()
        assert metadata()["recipe"]["model"]["dtype"] == recorded
