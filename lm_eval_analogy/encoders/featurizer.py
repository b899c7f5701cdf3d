"""The text features that MAUVE compares."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm
lazy import torch
lazy from transformers import AutoModel, AutoTokenizer

from lm_eval_analogy.errors import InputError
lazy from lm_eval_analogy.decoding.devices import choose_device

_MAX_TOKENS = 1024
_BATCH_TOKENS = 2048


def featurize(texts: Sequence[str], name: str, device: str | None) -> NDArray[np.float32]:
    """The model's last-layer state at each non-empty text's last token."""
    device = choose_device(device)
    try:
        tokenizer = AutoTokenizer.from_pretrained(name)
        model = AutoModel.from_pretrained(name, dtype=torch.float32).to(device).eval()
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load the featuriser {name}. {error}") from error
    tokens = tokenizer(list(texts), truncation=True, max_length=_MAX_TOKENS)["input_ids"]
    by_length: dict[int, list[int]] = {}  # texts of one length need no padding
    for row, ids in enumerate(tokens):
        by_length.setdefault(len(ids), []).append(row)
    features = np.zeros((len(texts), model.config.hidden_size), dtype=np.float32)
    with torch.inference_mode(), tqdm(total=len(texts), desc="Featurising") as progress:
        for length, rows in by_length.items():
            size = _BATCH_TOKENS // length
            for start in range(0, len(rows), size):
                batch = rows[start : start + size]
                ids = torch.tensor([tokens[row] for row in batch], device=device)
                states = model(input_ids=ids, use_cache=False).last_hidden_state
                features[batch] = states[:, -1].cpu().numpy()
                progress.update(len(batch))
    return features
