"""Writes the YAML of each dataset and prompt, after either was added: run it as a module."""

from lm_eval_analogy import TASKS_DIR
from lm_eval_analogy.data.datasets import CUSTOM, DATASETS, PAPER_DATASETS
from lm_eval_analogy.presets import PROMPTS


def task_files() -> dict[str, str]:
    files = {}
    for prompt in PROMPTS:
        for dataset in (*DATASETS, CUSTOM):
            task = f"analogy_{dataset}_{prompt}"
            files[f"{task}.yaml"] = (
                f"include: _{prompt}_yaml\ntask: {task}\ndataset_name: {dataset}\n"
            )
        members = "".join(f"  - analogy_{dataset}_{prompt}\n" for dataset in PAPER_DATASETS)
        files[f"analogy_{prompt}.yaml"] = (
            f"include: _group_yaml\ngroup: analogy_{prompt}\ntask:\n{members}"
        )
    return files


if __name__ == "__main__":
    for name, text in task_files().items():
        (TASKS_DIR / name).write_text(text, encoding="utf-8")
