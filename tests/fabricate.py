"""Result folders with made-up figures, in the form that a run writes."""

import itertools
import json
import random
from pathlib import Path
from statistics import fmean, stdev

from lm_eval_analogy.data.datasets import source_id
from lm_eval_analogy.presets import PRESETS
from tests.scripted import TOPICS

_clock = itertools.count()


def fabricate(
    folder,
    model,
    method="base",
    *,
    dataset="starter",
    sources=30,
    d_total=0.4,
    quality=4.0,
    good_domains=3,
    text="",
    valid_rate=1.0,
    judge="judge",
    seed=1234,
    decoding=None,
    **metadata,
):
    rng, preset, tick = (
        random.Random(f"{model}{method}{dataset}{seed}"),
        PRESETS[method],
        next(_clock),
    )
    task, date = f"analogy_{dataset}_{preset.prompt}", f"2027-01-01T00-00-00.{tick:06}"
    rows, lines = [], []
    for n in range(sources):
        source = f"Source {n} of {dataset} is about as long as most of the real sentences are. {text}".strip()
        topics = rng.choices(TOPICS[: 3 + len(model) % 5], k=10)
        analogies = [
            f"The {topic} waited {rng.randrange(999)} days for the right moment, "
            f"and then let it pass without noticing. {text}"
            for topic in topics
        ]
        analogies[-2:] = [analogies[0], source]
        row = dict.fromkeys(("d_total", "d_cos", "vendi"), d_total + rng.gauss(0, 0.03)) | {
            "valid_rate": valid_rate,
            "copy_rate": 0.0,
        }
        analysis = {}
        if judge:
            clusters = [
                [i for i, t in enumerate(topics) if t == topic] for topic in sorted(set(topics))
            ]
            analysis = {
                "scores": rng.choices(range(1, 6), k=10),
                "target_domains": [text or t for t in topics],
                "clusters": clusters,
                "good": [any(c[0] == i for c in clusters[: int(good_domains)]) for i in range(10)],
            }
            row |= dict.fromkeys(
                ("domain_d_cos", "domain_d_total", "linkage_average"), d_total + rng.gauss(0.1, 0.1)
            )
            row |= {
                "quality": quality + rng.gauss(0, 0.1),
                "n_clusters": len(clusters),
                "good_domains": good_domains + rng.choice([-1, 0, 1]),
                "judged_rate": 1.0,
            }
        doc = {"id": source_id(source), "source": source, "analysis": analysis}
        rows.append(row)
        lines.append(
            json.dumps(
                {
                    "doc_id": n,
                    "doc": doc,
                    "arguments": {"prompt": source * 6},
                    "resps": [analogies],
                    "filtered_resps": [analogies],
                    **row,
                }
            )
            + "\n"
        )
    figures = {f"{name},clean": fmean(row[name] for row in rows) for name in rows[0]}
    figures |= {
        f"{name}_stderr,clean": stdev(row[name] for row in rows) / sources**0.5
        for name in ("d_total",)
    }
    signature = {
        "version": 1,
        "sources": source_id(f"{dataset}{sources}{text}"),
        "k": 10,
        "judge": judge,
        "judge_prompts": None,
    }
    signature["embedding_model"] = "sentence-transformers/all-MiniLM-L6-v2"
    recorded = {
        "signature": signature,
        "dataset": dataset,
        "prompt": preset.prompt,
        "decoding": preset.decoding().as_kwargs() | (decoding or {}),
        "max_gen_toks": 100,
    }
    results = {
        "results": {task: figures},
        "configs": {task: {"metadata": recorded | metadata}},
        "n-samples": {task: {"effective": sources}},
        "config": {"model": "analogy-hf", "torch_seed": seed, "limit": None},
        "model_name": model,
        "date": tick,
    }
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, f"results_{date}.json").write_text(json.dumps(results))
    Path(folder, f"samples_{task}_{date}.jsonl").write_text("".join(lines))
    return Path(folder, f"samples_{task}_{date}.jsonl")
