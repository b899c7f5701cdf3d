"""The built-in judge with a random backbone and random heads."""

import torch
from transformers import AutoTokenizer

from lm_eval_analogy.judge.builtin.features import VIEWS
from lm_eval_analogy.judge.builtin.heads import Heads
from lm_eval_analogy.judge.builtin.spec import Spec
from tests.tiny import tiny_model


def write_judge(folder, tokenizer):
    """Returns the heads' file."""
    with torch.random.fork_rng():
        model = tiny_model(
            "Llama", vocab_size=49152, hidden_size=128, intermediate_size=128, initializer_range=0.1
        )
        spec = Spec(
            name="tiny-judge-1",
            backbone=str(folder),
            revision=None,
            layers=(1, 2),
            opening="Is it an analogy?\nSentence:",
            middle="\nCandidate:",
            ending="\nScore:",
            max_tokens=64,
            domains=("food", "sea", "music", "law"),
            download_gb=0.05,
        )
        heads = Heads(torch.Size([len(VIEWS), 2, 128]), 13, 8, len(spec.domains))
        heads.domains.normal_()
    model.save_pretrained(folder, max_shard_size="10MB")
    AutoTokenizer.from_pretrained(tokenizer).save_pretrained(folder)
    heads.save(folder / "heads.safetensors", spec)
    return folder / "heads.safetensors"
