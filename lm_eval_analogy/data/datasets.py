"""The source sentences of each dataset."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pooch

from lm_eval_analogy.errors import InputError, RunError
from lm_eval_analogy.settings import suggestion
from lm_eval_analogy.storage.folders import cache_folder

PAPER_DATASETS = ("analobench", "ma", "munch")
_MUNCH_SIZE = 1000
_HOST = "https://raw.githubusercontent.com"
_ANALOBENCH = "JHU-CLSP/AnaloBench/bab03715cc6a3679562382b55404d569d343a11d/data"


@dataclass(frozen=True)
class DataFile:
    name: str
    folder: str
    """Repository, commit and path."""
    sha256: str

    def path(self) -> Path:
        """Where it is if `ANALOGY_DATA_DIR` is set, and else where its download goes."""
        return (
            Path(os.environ.get("ANALOGY_DATA_DIR") or cache_folder() / "data").expanduser()
            / self.name
        )

    def fetch(self) -> Path:
        path, url = self.path(), f"{_HOST}/{self.folder}/{self.name}"
        if not os.environ.get("ANALOGY_DATA_DIR"):
            try:
                pooch.retrieve(url, f"sha256:{self.sha256}", self.name, path.parent)
            except (OSError, ValueError) as error:
                raise RunError(
                    f"Cannot download {url}: {error} Fetch it another way, and point "
                    "ANALOGY_DATA_DIR at the folder that holds it."
                ) from None
        elif not path.is_file():
            raise InputError(
                f"{path} is missing. Download it from {url}, or unset ANALOGY_DATA_DIR."
            )
        elif pooch.file_hash(path) != self.sha256:
            raise InputError(
                f"{path} is damaged or of another version: its SHA-256 is not {self.sha256}. "
                f"Download it again from {url}, or unset ANALOGY_DATA_DIR."
            )
        return path

    def read(self) -> pd.DataFrame:
        path = self.fetch()
        separator = "\t" if path.suffix == ".tsv" else ","
        return pd.read_csv(path, sep=separator, dtype=str, keep_default_na=False)


ANALOBENCH = DataFile(
    "AnaloBench-T1-Subset-S1.csv",
    _ANALOBENCH,
    "48183efe4a52c793596be9466177c169c4468bc048c74312d947cd42604f7ca7",
)
HUMAN_GROUPS = DataFile(
    "clusters.tsv", _ANALOBENCH, "8f88dd4ffdd6ad1b2de90944bec8dbf39c484bc5e23db37ad99a4b0c8db30fb4"
)
MA = DataFile(
    "signed-met-1.3.csv",
    "Mionies/metaphoric-analogies-extraction/8c133451782c79ca62cb2d3f2252d836f4dc97dd"
    "/data/signed-met-dataset-v1.3",
    "19400993a87bfe65d4093445f50c6372ed55ecb043e0615a708459df5e740914",
)
MUNCH = DataFile(
    "for_generation.csv",
    "xiaoyuisrain/metaphor-understanding-challenge/5b78a540705661f49fda693e504250d4a1fc4516"
    "/correct_answers",
    "f086f8842c4e781a5dc0a3371a61022cfd5d11085c4295106b558927f1a9cbba",
)
STORY_ANALOGY = DataFile(
    "storyanalogy_multiple_choice.json",
    "loginaway/StoryAnalogy/32ddf0e560d2d52af55e3c43bba6ee5aebdbefc3/src/data",
    "17d17bb054857084f18d3dbec0cad50f89fba44665d3f05e247e1191d0173eef",
)


def collapse(text: str) -> str:
    return " ".join(text.split())


def source_id(source: str) -> str:
    return hashlib.sha256(source.encode()).hexdigest()[:16]


def in_order(sentences: Iterable[str]) -> list[str]:
    """Without repeats, and ordered by hash, so that the first N are a fair sample."""
    return sorted(set(map(collapse, sentences)), key=source_id)


def starter_domains() -> dict[str, list[str]]:
    """Our model-written sentences, under the walk of life that each is from."""
    text = Path(__file__).with_name("starter.json").read_text(encoding="utf-8")
    domains: dict[str, list[str]] = json.loads(text)["sentences"]
    return domains


def human_groups() -> list[list[str]]:
    """AnaloBench's groups of mutual analogies."""
    return [in_order(group) for _, group in HUMAN_GROUPS.read().groupby("cluster")["sentence"]]


DATASETS: dict[str, Callable[[], list[str]]] = {
    "analobench": lambda: in_order(ANALOBENCH.read()["Sentence"]),
    "ma": lambda: in_order(re.sub(r"</?[tm]/?>|<>", "", s) for s in MA.read()["tagged_sentence"]),
    "munch": lambda: in_order(re.sub(r"</?b>", "", s) for s in MUNCH.read()["s0"])[:_MUNCH_SIZE],
    "starter": lambda: in_order(s for of_domain in starter_domains().values() for s in of_domain),
}
CUSTOM = "custom"
"""The dataset that is the user's `data_file`."""


def load_sources(dataset: str) -> list[str]:
    if dataset not in DATASETS:
        hint = suggestion(str(dataset), [*DATASETS, CUSTOM])
        raise InputError(f"There is no dataset named {dataset}. {hint}")
    return DATASETS[dataset]()


def story_questions() -> list[dict[str, Any]]:
    """StoryAnalogy's questions: a `source`, four `choices`, and the `answer` among them."""
    questions: list[dict[str, Any]] = json.loads(STORY_ANALOGY.fetch().read_bytes())
    return questions
