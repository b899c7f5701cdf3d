"""The `save` stage: the raw replies go to disk before anything can go wrong with scoring."""

import json
import shlex
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from lm_eval_analogy.errors import InputError, RunError
from lm_eval_analogy.log import logger
from lm_eval_analogy.pipeline.run import Output, Run
from lm_eval_analogy.records import Item
from lm_eval_analogy.storage.folders import cache_folder, now, writable, write_whole


def _line(item: Item, run: Run, about: dict[str, Any]) -> str:
    fields = {
        "source": item.source,
        "generations": item.replies,
        "details": [vars(reply) for reply in item.replies],
        "run": about,
    }
    if run.form == "listed":
        fields["reply"] = item.replies[0]
    return json.dumps(fields, ensure_ascii=False, default=str) + "\n"


def save(run: Run, output: Output) -> None:
    if run.generations_file or run.form == "recall" or not run.keep_replies:
        return
    about = run.labels() | run.recipe.model_dump(mode="json", include={"model", "sampling"})
    about |= {"dataset": run.dataset, "k": run.k}
    lines = [_line(item, run, about) for item in run.items]
    name = f"generations_{run.task}_{now()}.jsonl"
    for place in (lambda: output.folder, lambda: cache_folder() / "generations", tempfile.mkdtemp):
        with suppress(InputError, RunError, OSError):
            write_whole(path := writable(Path(place())) / name, lines)
            run.generations_file = path
            say = logger.debug if path.parent == output.folder and output.path else logger.info
            say("Saved the raw replies to %s", path)
            break
    else:
        logger.error("No folder has room for the raw replies, so they go to standard output.")
        sys.stdout.writelines(lines)

    sampled = run.sampling.decoding.get("temperature") and len(run.items[0].replies) > 1
    stuck = all(len(set(item.replies)) == 1 and item.replies[0] for item in run.items)
    if sampled and stuck and len(run.items) > 1:
        logger.warning("%s: each source got one text K times. Does the backend sample?", run.task)


def _score_command(run: Run, output: Output) -> str:
    of_the_file = {"k", "data_file", "data_column", "prompt_file", "model_defaults"}
    settings = run.settings.model_dump(exclude_defaults=True, exclude=of_the_file)
    words = ["lm-eval-analogy", "score", str(run.generations_file)]
    words += ["--metadata", json.dumps(settings)] if settings else []
    return shlex.join(words + (["--output_path", str(output.path)] if output.path else []))


@contextmanager
def naming_the_remedy(runs: Sequence[Run], output: Output) -> Iterator[None]:
    """A failure in here says how to finish the job from the saved replies."""
    try:
        yield
    except (RunError, InputError) as error:
        commands = [_score_command(run, output) for run in runs if run.generations_file]
        if not commands:
            raise
        raise RunError(
            f"{error}\nThe generations, and the verdicts so far, are saved. To finish the job:\n"
            + "\n".join(dict.fromkeys(commands))
        ) from None
