"""What is fixed before training: the backbone, the prompt and the domains."""

from pathlib import Path

from lm_eval_analogy.judge.builtin.spec import Spec

DOMAINS = """
    food plants animals weather earth sea space science medicine sport games music art writing
    theatre education business finance law politics war religion relationships mind computing
    machines building travel crafts home other
""".split()  # noqa: SIM905

SPEC = Spec(
    name="analogy-judge-2",
    backbone="HuggingFaceTB/SmolLM3-3B",
    revision="fcdab600285a1a9288ed2b08a38e2499bb9cca79",
    layers=(8, 18, 22),
    opening=Path(__file__).with_name("opening.txt").read_text(encoding="utf-8").rstrip(),
    middle="\nCandidate:",
    ending="\nVerdict:",
    max_tokens=256,
    domains=tuple(DOMAINS),
    download_gb=5,
)
