import json
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from torch.utils.collect_env import get_pretty_env_info

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "lm_eval_analogy"]
describe_environment = cache(get_pretty_env_info)


@dataclass
class Outcome:
    code: int
    text: str

    def ok(self):
        assert self.code == 0, self.text[-3000:]
        return self

    def refused(self, *phrases, code=2):
        assert self.code == code, self.text[-3000:]
        assert all(phrase in self.text for phrase in phrases), self.text[-1500:]


def newest(pattern, folder="results"):
    return max(Path(folder).rglob(pattern), key=lambda path: path.stat().st_mtime_ns)


def results(folder="results"):
    return json.loads(newest("results_*.json", folder).read_bytes())


def figures(folder="results", task=None):
    """A task's figures in the newest results, without the filter's name."""
    by_task = results(folder)["results"]
    found = by_task[task] if task else next(iter(by_task.values()))
    return {
        key.removesuffix(",clean"): value for key, value in found.items() if key.endswith(",clean")
    }


def metadata(folder="results"):
    return next(iter(results(folder)["configs"].values()))["metadata"]


def samples(folder="results", task="*"):
    lines = newest(f"samples_{task}_2*.jsonl", folder).read_bytes().splitlines()
    return sorted(map(json.loads, lines), key=lambda sample: sample["doc_id"])


def replies(folder="results"):
    return [sample["resps"][0] for sample in samples(folder)]


def write_jsonl(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return Path(path)


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def reply_cases(*kinds):
    cases = read_jsonl(ROOT / "tests/cases/replies.jsonl")
    return [(case["reply"], case["right"]) for case in cases if case["kind"] in kinds]
