"""`lm-eval-analogy run`: lm-eval's `run` and its flags, on our stages and with our defaults."""

import argparse
import logging
import os
import tempfile
from collections.abc import Mapping
from contextlib import closing
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from lm_eval import loggers
from lm_eval.config.evaluate_config import EvaluatorConfig
from lm_eval.utils import simple_parse_args_string

from lm_eval_analogy.errors import InputError
from lm_eval_analogy.harness import backends
from lm_eval_analogy.harness.catalogue import check_model, load_model, select
from lm_eval_analogy.harness.evaluation import Evaluation
from lm_eval_analogy.hosted.keys import refuse_secrets
from lm_eval_analogy.log import logger
from lm_eval_analogy.pipeline.flow import execute
from lm_eval_analogy.pipeline.recording import Document, as_json
from lm_eval_analogy.pipeline.run import Output, Run
from lm_eval_analogy.pipeline.tools import Tools
from lm_eval_analogy.recipe import Origin
from lm_eval_analogy.settings import TaskSettings, check_limit, refuse_misspelt_settings
from lm_eval_analogy.storage.folders import model_folder, writable
lazy from lm_eval_analogy.harness.forecast import Forecaster

_DEFAULTS = {"model": "analogy-hf", "output_path": "results", "log_samples": True}
_PASSED_ON = """
    apply_chat_template batch_size check_integrity confirm_run_unsafe_code device
    fewshot_as_multiturn gen_kwargs limit log_samples max_batch_size num_fewshot predict_only
    samples system_instruction use_cache write_out
""".split()  # noqa: SIM905
_SEEDS = ("random_seed", "numpy_random_seed", "torch_random_seed", "fewshot_random_seed")


def _configured(args: argparse.Namespace, chat_template: bool) -> tuple[Any, dict[str, Any]]:
    """lm-eval's own reading of the flags, and the task settings without the model's arguments."""
    try:
        given = EvaluatorConfig.load_yaml_config(args.config) if args.config else {}
        given |= {name: value for name, value in vars(args).items() if value or value == 0}
        for name in ("model_args", "metadata", "gen_kwargs", "hf_hub_log_args"):
            if isinstance(given.get(name), str):  # as a config file may give them
                given[name] = simple_parse_args_string(given[name])
        refuse_secrets(given)
        if not given.get("tasks"):
            raise InputError(
                "Name the tasks, as in --tasks analogy_starter_base. `lm-eval-analogy ls` lists them."
            )
        check_limit(given.get("limit"))
        defaults = _DEFAULTS | {"apply_chat_template": True}
        vars(args).update({name: value for name, value in defaults.items() if name not in given})
        if not chat_template:
            args.apply_chat_template = False
        return EvaluatorConfig.from_cli(args), dict(given.get("metadata") or {})
    except (OSError, TypeError, ValueError) as error:
        raise InputError(str(error)) from None


def _evaluation(config: Any, settings: Mapping[str, Any]) -> Evaluation:
    """Finds all that can be wrong before a model is loaded."""
    check_model(config.model)
    tasks = [config.tasks] if isinstance(config.tasks, str) else config.tasks
    names = [name for task in tasks for name in task.split(",")]
    options = {name: getattr(config, name) for name in _PASSED_ON} | config.cache_requests
    options |= dict(zip(_SEEDS, config.seed or [None] * 4, strict=True))
    selection = select(names, config.metadata, config.include_path)
    evaluation = Evaluation(selection, Origin.of(config.model, config.model_args), options)
    if len(evaluation.runs) == len(selection.tasks):
        TaskSettings.parse(settings, "--metadata")
        if config.num_fewshot:
            raise InputError("The analogy tasks are zero-shot. Leave --num_fewshot out.")
    else:  # the other tasks may have settings of their own
        refuse_misspelt_settings(set(settings))
        harness = logging.getLogger("lm_eval")  # and warnings that matter
        harness.setLevel(min(harness.getEffectiveLevel(), logging.WARNING))
    return evaluation


def forecast_command(args: argparse.Namespace, chat_template: bool) -> str:
    config, settings = _configured(args, chat_template)
    evaluation, forecaster = _evaluation(config, settings), Forecaster()
    if len(evaluation.runs) < len(evaluation.selection.tasks):
        raise InputError("--dry_run can forecast the analogy tasks alone.")
    folder = model_folder(Path(config.output_path), evaluation.model.name)
    forecaster.add(evaluation, config.model_args, str(folder))
    return str(forecaster)


def run_command(args: argparse.Namespace, chat_template: bool) -> tuple[list[Run], Document | None]:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    config, settings = _configured(args, chat_template)
    evaluation, path = _evaluation(config, settings), Path(config.output_path)
    output = Output(path, writable(model_folder(path, evaluation.model.name)))
    hub = _hub_tracker(config)
    tools = Tools(
        backends.scoring_device(config.model, config.model_args.get("device", config.device))
    )

    def generate() -> Document | None:
        sizes = {"batch_size": config.batch_size, "max_batch_size": config.max_batch_size}
        lm = load_model(config.model, config.model_args, device=config.device, **sizes)
        document = evaluation.generate(lm, config.model_args, tools, str(output.folder))
        _part_from_other_ranks()
        if any(run.judged_here for run in evaluation.runs):
            backends.release(lm)
        return document

    with closing(tools):
        document = execute(evaluation.runs, generate, tools, output)
    if document:
        _publish(config, hub, document)
        if config.show_config:
            print(as_json(document.results, indent=2))
    return evaluation.runs, document


def _part_from_other_ranks() -> None:
    """A rank that exits with its group open may abort, and the launcher then kills the first."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()


def _hub_tracker(config: Any) -> Any:
    try:
        return loggers.EvaluationTracker(
            **config.hf_hub_log_args, token=os.environ.get("HF_TOKEN", "")
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"In --hf_hub_log_args: {error}") from None


def _publish(config: Any, hub: Any, document: Document) -> None:
    """To the services that lm-eval's flags name. The files are safe on disk by now."""
    services = [
        (
            config.wandb_args,
            lambda: loggers.WandbLogger(config.wandb_args, config.wandb_config_args),
        ),
        (config.trackio_args, lambda: loggers.TrackioLogger(config.trackio_args)),
    ]
    for connect in (connect for asked, connect in services if asked):
        try:
            service = connect()
            service.post_init(document.results)
            service.log_eval_result()
            if document.samples:
                service.log_eval_samples(document.samples)
            (service if hasattr(service, "finish") else service.run).finish()
        except Exception as error:  # as lm-eval has it, a service cannot fail the run
            logger.warning("Logging to a service failed: %s", error)
    if hub.push_results_to_hub or hub.push_samples_to_hub:
        facts = vars(hub.general_config_tracker)
        names = hub.general_config_tracker.__dataclass_fields__
        facts.update({name: document.results[name] for name in names})
        with tempfile.TemporaryDirectory() as hub.output_path:  # it uploads what it has written
            hub.save_results_aggregated(deepcopy(document.results), document.samples)
            for task, samples in deepcopy(document.samples or {}).items():
                hub.save_results_samples(task, samples)
            hub.recreate_metadata_card()
