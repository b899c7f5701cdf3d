"""Chat templates as real models have them."""

import json
import math
import shutil
from importlib.resources import files

import pytest
import torch
from transformers import AutoTokenizer

from lm_eval_analogy import AnalogyHF
from tests.conftest import SMOL
from tests.helpers import figures, metadata, replies, samples
from tests.tiny import tiny_model

BACKENDS = ["analogy-hf", "hf"]
TURNS = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"


@pytest.fixture
def with_template(tiny, tmp_path):
    def write(template):
        folder = shutil.copytree(tiny, tmp_path / "model")
        (folder / "chat_template.jinja").write_text(template)
        return f"pretrained={folder}"

    return write


@pytest.mark.parametrize("model", BACKENDS)
def test_the_templates_end_of_turn_stops_a_reply_though_no_config_names_it(
    run_tiny, tmp_path, model
):
    tokenizer = AutoTokenizer.from_pretrained(SMOL, eos_token="<|endoftext|>")
    speaker = tiny_model("Llama", vocab_size=49152, eos_token_id=0)
    word, end = tokenizer.encode(" cat")[0], tokenizer.convert_tokens_to_ids("<|im_end|>")
    with torch.no_grad():  # it says " cat" and ends its turn, for ever
        for parameter in speaker.parameters():
            parameter.zero_()
        speaker.model.norm.weight.fill_(1)
        speaker.model.embed_tokens.weight[:, 0] = 1
        speaker.model.embed_tokens.weight[word] = torch.eye(32)[1]
        speaker.lm_head.weight[word, 0] = speaker.lm_head.weight[end, 1] = 50
    for part in (speaker, tokenizer):
        part.save_pretrained(tmp_path / "speaker")
    run_tiny(model=model, args=f"pretrained={tmp_path / 'speaker'}").ok()
    assert {reply for row in replies() for reply in row} == {" cat"}


@pytest.mark.parametrize("model", BACKENDS)
def test_reasoning_that_the_template_opens_and_the_limit_cuts_off_is_empty(
    run_tiny, with_template, model
):
    args = with_template(
        TURNS + "{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n{% endif %}"
    )
    run_tiny(model=model, args=args).refused("withheld", "max_gen_toks", code=0)
    assert figures()["valid_rate"] == 0
    assert math.isnan(figures()["d_total"])


def test_a_model_that_can_only_think_gets_room_by_default(cli, with_template):
    args = with_template(
        TURNS + "{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n{% endif %}"
    )
    flags = "--tasks analogy_starter_base --limit 1 --metadata k=1,judge=none --gen_kwargs until=e"
    cli("run", "--model_args", args, *flags.split()).ok()
    assert 700 < metadata()["max_gen_toks"] < 1024  # all that its context has


@pytest.mark.parametrize("model", BACKENDS)
@pytest.mark.parametrize(
    ("template", "kept"),
    [
        (TURNS, True),
        ("{{ messages[-1].content }}", False),
        (
            "{{ raise_exception('no') if messages[0].role == 'system' }}{{ messages[0].content }}",
            False,
        ),
    ],
)
def test_a_system_instruction_is_recorded_only_if_it_was_kept(
    run_tiny, with_template, model, template, kept
):
    run_tiny("--system_instruction", "Be brief.", model=model, args=with_template(template)).ok()
    assert ("Be brief." in samples()[0]["arguments"]["gen_args_0"]["arg_0"]) is kept
    assert metadata()["system_instruction"] == ("Be brief." if kept else None)


def test_a_mistral_model_keeps_its_template_beside_mistral_common(run_tiny, tmp_path):
    folder = tmp_path / "mistral"
    tiny_model("Mistral", vocab_size=49152).save_pretrained(folder)
    AutoTokenizer.from_pretrained(SMOL).save_pretrained(folder)
    shutil.copy(files("mistral_common") / "data/tekken_240911.json", folder / "tekken.json")
    config = json.loads((folder / "tokenizer_config.json").read_bytes())
    config.pop("tokenizer_class")
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    assert "MistralCommon" in type(AutoTokenizer.from_pretrained(folder)).__name__
    run_tiny(args=f"pretrained={folder}").ok()
    assert metadata()["chat_template"] is True
    assert samples()[0]["arguments"]["gen_args_0"]["arg_0"].endswith("assistant\n")
    assert AnalogyHF(str(folder)).tokenizer.chat_template
