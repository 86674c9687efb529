"""One run: select, split, fit, evaluate and store."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback
from pytorch_lightning.loggers import Logger

from cascnet.analysis.run_report import run_report
from cascnet.data.cascades import Cascades
from cascnet.models.base import Model
from cascnet.models.factory import load
from cascnet.models.neural.base import NeuralModel
from cascnet.models.registry import get_model_class
from cascnet.orchestration.migration import restore_released_settings
from cascnet.orchestration.prepared_run import PreparedRun
from cascnet.orchestration.results import evaluate_run, log_result
from cascnet.runs.directory import MODEL_DIRECTORY, REPORT_FILE, RESUME_FILE, RunDirectory
from cascnet.runs.result import RunResult, write_curve
from cascnet.tasks.splits import SplitConfig
from cascnet.tasks.task import Task
from cascnet.training.config import RunConfig, build_config
from cascnet.training.datamodule import CascadeDataModule
from cascnet.training.distributed import get_launched_rank
from cascnet.training.fitting import fit_model
from cascnet.training.loggers import open_loggers
from cascnet.training.resume import ResumeCheckpoint
from cascnet.training.side_inputs import check_side_inputs_read
from cascnet.training.trainer import isolate_trainer_state, resolve_accelerator
from cascnet.utils.logging import log


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Run(RunResult):
    """A finished run, with its fitted `model`."""

    model: Model


def train(
    cascades: Any = None,
    model: str | type[Model] | Mapping[str, Any] | None = None,
    *,
    task: Task | Mapping[str, Any] | None = None,
    split: SplitConfig | str | os.PathLike[str] | Mapping[str, Any] | None = None,
    fit: Mapping[str, Any] | None = None,
    optimizer: str | Mapping[str, Any] | None = None,
    scheduler: str | Mapping[str, Any] | None = None,
    trainer: Mapping[str, Any] | None = None,
    callbacks: Sequence[str | Callback] | Mapping[str, Any] | None = None,
    logger: str | Mapping[str, Any] | Logger | Sequence[Logger] | None = None,
    init: str | os.PathLike[str] | None = None,
    seed: int | None = None,
    output: str | os.PathLike[str] | None = None,
    **task_options: Any,
) -> Run:
    """Fit a model, select its weights on the validation split, and evaluate it on the test split.

    The arguments are the sections of the command's config, with the same defaults.

    Args:
        cascades: `Cascades`, or a path or frame for `cascnet.read`. The default is simulated data.
        model: A name or a class, or a mapping of `name` and the model's options.
        task: A `Task` or its options.
        split: The options of `SplitConfig`, or the path of a split file.
        fit: The options of `FitConfig`.
        optimizer: A name, or the options of `OptimizerConfig`.
        scheduler: A name, or the options of `SchedulerConfig`.
        trainer: The options of Lightning's `Trainer`.
        callbacks: Lightning callbacks or their names, or a mapping from names to options.
        logger: A name, the options of `LoggerConfig`, or Lightning loggers.
        init: A checkpoint to fine-tune. Its model, options, window and horizon are the defaults.
        seed: The seed of the initial weights, of shuffling and of dropout. The default is 0.
        output: The run directory. Without it, nothing is written.
        **task_options: Further options of `Task`, such as `observe="1h"`.
    """
    config = RunConfig.from_dict(
        build_config(
            model=model,
            task=task,
            split=split,
            fit=fit,
            optimizer=optimizer,
            scheduler=scheduler,
            trainer=trainer,
            callbacks=callbacks,
            logger=logger,
            init=init,
            seed=seed,
            **task_options,
        )
    )
    cascades = CascadeDataModule(cascades).cascades
    check_side_inputs_read([config.build_untrained_model()], cascades)
    output_path = None if output is None else Path(output)
    return execute_run(*prepare_run(config, cascades, output_path))


def prepare_run(
    config: RunConfig, cascades: Cascades, output: Path | None
) -> tuple[PreparedRun, Path | None]:
    """Split the data, and resolve `{run}` in `output` to get the run directory."""
    if output is None:
        return PreparedRun.from_config(config, cascades), None
    run = PreparedRun.from_config(*restore_released_settings(config, cascades, output.expanduser()))
    return run, run.resolve_output(output)


def execute_run(run: PreparedRun, path: Path | None) -> Run:
    """Fit and evaluate `run` in the run directory `path`, or load it if it is finished there."""
    if path is None:
        return _fit_and_evaluate(run, None)
    directory = RunDirectory(path, run.identity)
    is_writer = not get_launched_rank()  # Of several processes, only the first writes.
    with directory.acquire_lock() if is_writer else nullcontext():
        stored_result = directory.read_finished_result()
        if stored_result is not None:
            log.info("%s already holds this run, finished.", path)
            model = load(path, resolve_accelerator(run.config.trainer).type)
            return replace(Run(**vars(stored_result), model=model), config=run.settings)
        if not is_writer:
            return _fit_and_evaluate(run, path)
        directory.mark_running(run.settings)
        try:
            result = _fit_and_evaluate(run, path)
            result.model.save(path / MODEL_DIRECTORY)
            run_report(result).save(path / REPORT_FILE)
            directory.mark_finished(result)
        except BaseException as error:
            directory.mark_failed(error)
            raise
    return result


def _fit_and_evaluate(run: PreparedRun, path: Path | None) -> Run:
    config = run.config
    callbacks = []
    if issubclass(get_model_class(config.model), NeuralModel):
        callbacks = config.callbacks.create_callbacks(path)
        if path is not None:
            callbacks.append(ResumeCheckpoint(path / RESUME_FILE, partial(write_curve, path)))
    if get_launched_rank() or config.logger_objects:
        logger_context: Any = nullcontext(config.logger_objects)
    else:
        logger_context = open_loggers(config.logger, run.settings, path)
    with isolate_trainer_state(), logger_context as loggers:
        model, report = fit_model(config, run.datamodule, callbacks, loggers)
        metrics, predictions = evaluate_run(run, model, report)
        metrics["timings"]["total_seconds"] = time.perf_counter() - run.start_time
        result = Run(run.settings, metrics, predictions, report.curve, path, model=model)
        log_result(result, loggers)
    return result
