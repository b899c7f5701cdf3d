"""The `record` stage: results and samples, in the form that lm-eval writes them."""

import hashlib
import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from lm_eval_analogy.hosted.money import Tally
from lm_eval_analogy.pipeline.run import Output, Run
from lm_eval_analogy.records import Item
from lm_eval_analogy.settings import TASK_VERSION
from lm_eval_analogy.storage.folders import now, write_whole

FILTER = "clean"
"""Figures are keyed `d_total,clean`."""


@dataclass
class Document:
    """A command's results. They may hold lm-eval's own tasks and groups too."""

    results: dict[str, Any]
    samples: dict[str, list[dict[str, Any]]] | None = field(default_factory=dict)
    """None if they are not to be logged."""
    add_groups: Callable[[], None] = lambda: None
    """Aggregates the groups, once their tasks have figures."""
    finished: Callable[[], None] = lambda: None
    """Tells the store that the same command is now to generate anew."""
    spent: dict[str, Tally] = field(default_factory=dict)
    file: Path | None = None

    def charge(self, statement: Mapping[str, Tally]) -> None:
        for role, tally in statement.items():
            self.spent[role] = self.spent.get(role, Tally()) + tally

    @classmethod
    def blank(cls, model_name: str, config: dict[str, Any]) -> Document:
        head = {"config": config, "model_name": model_name, "model_source": config["model"]}
        return cls({"results": {}, "group_subtasks": {}, "date": time.time()} | head)


def metadata_of(run: Run) -> dict[str, Any]:
    """What the results say about how a run was made. `recipe` holds all of it."""
    recipe = run.recipe
    shown = {"prompt", "decoding", "chat_template", "max_gen_toks", "model_defaults"}
    shown |= {"own_temperature"} if run.sampling.own_temperature else set()
    return {
        "signature": recipe.signature(),
        "dataset": run.dataset,
        **recipe.sampling.model_dump(mode="json", include={*shown, "system_instruction"}),
        **run.labels(),
        **run.facts,
        **({"withheld": run.withheld} if run.withheld else {}),
        "recipe": recipe.model_dump(mode="json"),
    }


def cost_of(spent: Mapping[str, Tally]) -> dict[str, Any]:
    parts = {role: asdict(tally) for role, tally in spent.items()}
    return {"cost": {"dollars": sum(spent.values(), Tally()).dollars, **parts}} if spent else {}


def figures_of(run: Run) -> dict[str, float | str]:
    unscored: dict[str, float | str] = {"bypass": 999, "bypass_stderr": "N/A"}
    figures = run.figures if run.scored else unscored
    return {f"{name},{FILTER}": value for name, value in figures.items()}


def directions_of(run: Run) -> dict[str, bool]:
    return {name: run.metrics[name].higher_is_better for name in run.items[0].metrics}


def _hash(text: object) -> str:
    return hashlib.sha256(str(text).encode(errors="replace")).hexdigest()


def _sample(item: Item, run: Run) -> dict[str, Any]:
    target = item.doc.get("rest", "")
    return {
        "doc_id": item.number,
        "doc": item.doc | {"analysis": item.analysis},
        "target": target,
        "arguments": [(item.prompt, run.request)],
        "resps": [item.replies],
        "filtered_resps": [item.analogies],
        "filter": FILTER,
        "metrics": list(item.metrics),
        "doc_hash": _hash(json.dumps(item.doc, indent=2, ensure_ascii=False)),
        "prompt_hash": _hash(item.prompt),
        "target_hash": _hash(target),
        **item.metrics,
    }


def record(runs: Sequence[Run], document: Document, output: Output) -> None:
    results = document.results
    for run in runs:
        config = results.get("configs", {}).get(run.task) or {"task": run.task}
        given = config.get("metadata") or run.settings.model_dump(exclude_unset=True)
        head = {"name": run.task, "alias": config.get("task_alias", run.task)}
        entries = {
            "results": head | {"sample_len": len(run.items)} | figures_of(run),
            "configs": config | {"metadata": given | metadata_of(run)},
            "versions": TASK_VERSION,
            "n-shot": 0,
            "higher_is_better": directions_of(run),
            "n-samples": {"original": run.available, "effective": len(run.items)},
        }
        for section, entry in entries.items():
            results.setdefault(section, {})[run.task] = entry
        if document.samples is not None:
            document.samples[run.task] = [_sample(item, run) for item in run.items]
    document.add_groups()
    results |= cost_of(document.spent)
    _write(document, output)


def _plain(value: Any) -> Any:
    """What JSON lacks: NumPy's numbers, sets, and whatever else a task's config holds."""
    if isinstance(value, set):
        return list(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def as_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, default=_plain, ensure_ascii=False)


def _texts(value: Any) -> Any:
    return [_texts(member) for member in value] if isinstance(value, list | tuple) else str(value)


def _line(sample: dict[str, Any]) -> str:
    """With one type in each column, so that the `datasets` library can load the file."""
    arguments = {
        f"gen_args_{i}": {f"arg_{j}": value for j, value in enumerate(of_request)}
        for i, of_request in enumerate(sample["arguments"])
    }
    texts = {name: _texts(sample[name]) for name in ("resps", "filtered_resps")}
    return (
        as_json(sample | texts | {"arguments": arguments, "target": str(sample["target"])}) + "\n"
    )


def _write(document: Document, output: Output) -> None:
    """The results come last, so that they never stand without their samples."""
    date, hashes = now(), {}
    for task, samples in (document.samples or {}).items():
        write_whole(output.folder / f"samples_{task}_{date}.jsonl", map(_line, samples))
        parts = (s[f"{name}_hash"] for s in samples for name in ("doc", "prompt", "target"))
        hashes[task] = _hash("".join(parts))
    document.results["task_hashes"] = hashes
    stem = output.path.stem if output.path and output.path.suffix == ".json" else "results"
    document.file = output.folder / f"{stem}_{date}.json"
    write_whole(document.file, as_json(document.results, indent=2))
