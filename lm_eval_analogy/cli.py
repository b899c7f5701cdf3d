"""The `lm-eval-analogy` command. Heavy imports wait until a command needs them."""

import argparse
import errno
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path

from lm_eval_analogy import TASKS_DIR, terminal
from lm_eval_analogy.errors import InputError, RunError
from lm_eval_analogy.harness import arguments
lazy from lm_eval_analogy.analysis import compare
lazy from lm_eval_analogy.analysis.study import Study
lazy from lm_eval_analogy.harness.command import forecast_command, run_command
lazy from lm_eval_analogy.judge import check_command
lazy from lm_eval_analogy.pipeline.recording import Document
lazy from lm_eval_analogy.pipeline.rescoring import runs_in_file, score_runs, scoring_settings
lazy from lm_eval_analogy.pipeline.run import Run
lazy from lm_eval_analogy.pipeline.summary import summary
lazy from lm_eval_analogy.report.page import write_report
lazy from lm_eval_analogy.report.text import among_known
lazy from lm_eval_analogy.results.reading import read_results
lazy from lm_eval_analogy.sweeps.config import load_config
lazy from lm_eval_analogy.sweeps.estimate import estimate
lazy from lm_eval_analogy.sweeps.sweep import run_sweep

Command = Callable[[argparse.Namespace], int | None]

_SHARED: dict[str, dict[str, object]] = {
    "--output_path": {
        "type": Path,
        "default": Path("results"),
        "help": "folder to write to (results)",
    },
    "--metadata": {
        "nargs": "+",
        "action": arguments.Pairs,
        "default": {},
        "help": "task settings, as key=value pairs or JSON",
    },
    "--limit": {"type": float, "help": "use only this many sources"},
    "--device": {"help": "cpu, cuda, cuda:1 and so on (a GPU if there is one)"},
}
_SWITCHES = {
    "--dry_run": {"action": "store_true", "help": "send nothing, and say what it would cost"},
    "--verbose": {"action": "store_true", "help": "show lm-eval's messages too"},
}


def _run(args: argparse.Namespace) -> None:
    chat_template = not vars(args).pop("no_chat_template")
    if vars(args).pop("dry_run"):
        print(forecast_command(args, chat_template))
        return
    runs, document = run_command(args, chat_template)
    if document:
        _show(runs, document)


def _show(runs: Sequence[Run], document: Document) -> None:
    placed = document.samples and any(run.judged for run in runs)
    known = among_known([document.file]) if placed and document.file else ""
    print(arguments.tables(document.results), summary(runs, document, known), sep="\n")


def _ls(args: argparse.Namespace) -> None:
    print(arguments.task_list(args.what, args.include_path))


def _path(args: argparse.Namespace) -> None:
    print(TASKS_DIR)


def _score(args: argparse.Namespace) -> None:
    settings = scoring_settings(args.metadata, "--metadata")
    runs = runs_in_file(args.file, settings, args.model_name, args.limit)
    documents = score_runs(runs, args.output_path, args.device, args.limit)
    for run, document in zip(runs, documents, strict=True):
        _show([run], document)


def _check_judge(args: argparse.Namespace) -> int:
    report = check_command.run_check(args.metadata, args.output_path, args.limit, args.device)
    print(check_command.describe(report))
    return 0 if report["fit"] else 1


def _sweep(args: argparse.Namespace) -> None:
    config = load_config(args.config, args.metadata, args.limit)
    if args.dry_run:
        print(estimate(config, args.output_path))
    else:
        print(run_sweep(config, args.output_path, args.device))


def _compare(args: argparse.Namespace) -> None:
    runs = read_results(args.results)
    found = compare.compare(runs, args.output_path, args.featurizer, args.limit, args.device)
    print(compare.describe(found))


def _report(args: argparse.Namespace) -> None:
    print(write_report(args.results, args.output_path, (), args.baseline, args.ratings))


def _sheet(args: argparse.Namespace) -> None:
    count = Study(*args.results).write_sheet(args.file, args.count)
    print(f"{args.file} holds {count} analogies. Once they are rated, give it to report --ratings.")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lm-eval-analogy",
        description="How diverse, and how good, are a language model's analogies?",
        epilog="Exit codes: 0 success, 1 failure or an unfit judge, 2 bad input.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    theirs = arguments.add_commands(commands, parser.prog)
    run = theirs["run"]
    run.description = (
        "lm-eval's run, with the analogy tasks and models. By default it uses --model analogy-hf, "
        "applies the chat template, logs samples and writes to results/."
    )
    run.add_argument(
        "--no_chat_template", action="store_true", help="give the prompts as plain text"
    )
    for flag in ("--dry_run", "--verbose"):
        run.add_argument(flag, **_SWITCHES[flag])  # type: ignore[arg-type]
    run.set_defaults(func=_run)
    theirs["ls"].set_defaults(func=_ls)

    def add(name: str, command: Command, purpose: str, *flags: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=purpose, description=purpose)
        subparser.set_defaults(func=command)
        subparser.add_argument("--verbose", **_SWITCHES["--verbose"])  # type: ignore[arg-type]
        for flag in flags:
            subparser.add_argument(flag, **_SHARED[flag])  # type: ignore[arg-type]
        return subparser

    add("path", _path, "Print the task folder, for lm-eval's --include_path")
    score = add("score", _score, "Score generations that already exist", *_SHARED)
    score.add_argument("file", type=Path, help="JSON Lines, logged samples, or a table")
    score.add_argument("--model_name", help="the name to write the results under")
    add("check-judge", _check_judge, "Test whether a judge is fit", *_SHARED)
    sweep = add("sweep", _sweep, "Run models x presets x datasets, and write the report", *_SHARED)
    sweep.add_argument("config", help="a YAML file, or demo, smol or paper")
    sweep.add_argument("--dry_run", **_SWITCHES["--dry_run"])  # type: ignore[arg-type]
    compare = add(
        "compare", _compare, "MAUVE between models", "--output_path", "--limit", "--device"
    )
    compare.add_argument("--featurizer", help="the model that gives the features (gpt2-large)")
    report = add(
        "report", _report, "Write the leaderboard page, tables and figures", "--output_path"
    )
    report.add_argument("--baseline", help="a method, a model or MODEL/METHOD (base)")
    report.add_argument(
        "--ratings",
        type=Path,
        action="append",
        default=[],
        help="a filled-in sheet; may be repeated",
    )
    sheet = add("sheet", _sheet, "Write a blind spreadsheet for people to rate")
    sheet.add_argument("--file", type=Path, default=Path("ratings.xlsx"), help="(ratings.xlsx)")
    sheet.add_argument("--count", type=int, default=200, help="how many analogies (200)")
    for reader in (compare, report, sheet):
        reader.add_argument("results", type=Path, nargs="+", help="lm-eval result folders")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    try:
        args = _parser().parse_args(argv)
    except ValueError:  # its message quotes the whole argument too
        print(
            "lm-eval-analogy: an argument with braces must be valid JSON as a whole.",
            file=sys.stderr,
        )
        return 2
    # oneDNN keeps a kernel for every batch size that it has seen, and decoding passes through many.
    for variable in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
        os.environ.setdefault(variable, "64")
    asked = vars(args).pop("verbose", False), vars(args).get("verbosity")
    if verbose := any((*asked, os.environ.get("LMEVAL_LOG_LEVEL"))):
        arguments.start_logging()
    try:
        with terminal.terminable(), nullcontext() if verbose else terminal.calm():
            return args.func(args) or 0
    except (InputError, RunError) as error:
        print(f"lm-eval-analogy: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.ENAMETOOLONG):
            raise
        print(f"lm-eval-analogy: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as stop:
        print("lm-eval-analogy: stopped. Run the same command to go on from here.", file=sys.stderr)
        return 143 if isinstance(stop, terminal.TerminatedError) else 130
