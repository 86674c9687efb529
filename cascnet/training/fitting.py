"""Fitting of the model that a `RunConfig` describes, through Lightning's `Trainer`."""

import gc
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, override

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import EarlyStopping
from pytorch_lightning.loggers import Logger
from pytorch_lightning.loggers.logger import DummyLogger
from pytorch_lightning.strategies import SingleDeviceStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from torch import Tensor

from cascnet.models.base import Model
from cascnet.models.neural.base import NeuralModel
from cascnet.training.callbacks import (
    BestWeightsCallback,
    Curve,
    LearningCurveCallback,
    ProgressCallback,
    RankSeedCallback,
    SignalHandlerCallback,
    create_callbacks,
)
from cascnet.training.config import RunConfig
from cascnet.training.cuda_graphs import CudaGraphs
from cascnet.training.datamodule import CascadeDataModule
from cascnet.training.distributed import get_launched_rank, run_distributed
from cascnet.training.gpu_sharing import WaitForStream
from cascnet.training.resume import ResumeCheckpoint
from cascnet.training.trainer import create_trainer, isolate_trainer_state, resolve_accelerator
from cascnet.utils.devices import fork_rng, set_tf32
from cascnet.utils.errors import CascnetError
from cascnet.utils.logging import track_progress


@dataclass(frozen=True)
class FitReport:
    """A description of one fit.

    Attributes:
        details: The section `fit` of a run's metrics.
        timings: Durations in seconds.
        curve: The values that a neural model logged, by epoch.
    """

    details: dict[str, Any] = field(default_factory=dict)
    timings: dict[str, float] = field(default_factory=dict)
    curve: Curve = field(default_factory=list)


class FitResult(NamedTuple):
    """A fitted model in evaluation mode, and the report of its fit."""

    model: Model
    report: FitReport


def fit_model(
    config: RunConfig,
    datamodule: CascadeDataModule,
    callbacks: Sequence[Callback] = (),
    loggers: Sequence[Logger] = (),
) -> FitResult:
    """Build the model of `config` and fit it, leaving torch's generators as they were.

    Args:
        config: The settings. Its own `callbacks` and `logger` sections are not instantiated here.
        datamodule: The data.
        callbacks: Further callbacks of a neural model. It resumes from a `ResumeCheckpoint`.
        loggers: The loggers of a neural model.
    """
    with isolate_trainer_state():
        trainer = create_trainer(config.trainer)
        device = trainer.strategy.root_device
        with fork_rng(device, config.seed):
            model = config.build_model()
            if not isinstance(model, NeuralModel):
                report = _fit_without_gradients(model, datamodule, config, device)
            elif trainer.world_size > 1 and get_launched_rank() is None:
                report = _train_in_workers(
                    model.to(device), datamodule, config, callbacks, trainer.world_size
                )
                _log_curve(report.curve, loggers)
            else:
                report = _train_network(model, datamodule, config, callbacks, loggers)
    # The trainer holds the data and the optimizer's state, which the model must not keep alive.
    model.trainer = None
    datamodule.trainer = None
    model.zero_grad()
    device_name = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
    details = report.details | {"device": device_name} | model.report()
    return FitResult(model.to(device).eval(), replace(report, details=details))


class _PreparationTimer(Callback):
    """Records when the features are ready, which is just before the first batch."""

    end_time: float | None = None

    @override
    def on_sanity_check_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.end_time = time.perf_counter()

    @override
    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.end_time = self.end_time or time.perf_counter()


def _fit_without_gradients(
    model: Model, datamodule: CascadeDataModule, config: RunConfig, device: torch.device
) -> FitReport:
    start_time = time.perf_counter()
    options = {
        "accelerator": device.type,
        "devices": [device.index] if device.type == "cuda" else 1,
        "strategy": SingleDeviceStrategy(device),
        "deterministic": config.trainer["deterministic"],
        "max_epochs": 1,
        "limit_val_batches": 0,
    }
    with track_progress(f"Fitting {model.name}"), _translate_lightning_errors():
        create_trainer(options, _create_signal_callbacks()).fit(model, datamodule=datamodule)
    return FitReport(timings={"fit_seconds": time.perf_counter() - start_time})


def _train_network(
    model: NeuralModel,
    datamodule: CascadeDataModule,
    config: RunConfig,
    extra_callbacks: Sequence[Callback],
    loggers: Sequence[Logger],
) -> FitReport:
    start_time = time.perf_counter()
    is_cuda = resolve_accelerator(config.trainer).type == "cuda"
    timer = _PreparationTimer()
    learning_curve = LearningCurveCallback()
    callbacks = [timer, *create_callbacks(model), learning_curve, *_create_signal_callbacks()]
    if any(isinstance(callback, EarlyStopping) for callback in extra_callbacks):
        callbacks = [callback for callback in callbacks if not isinstance(callback, EarlyStopping)]
    if is_cuda:
        callbacks.insert(0, WaitForStream())
    if get_launched_rank() is not None:
        callbacks.append(RankSeedCallback())
    callbacks += extra_callbacks
    best_weights = _find_callback(callbacks, BestWeightsCallback)
    resume_checkpoint = _find_callback(callbacks, ResumeCheckpoint)
    resume_path = resume_checkpoint.find_checkpoint() if resume_checkpoint else None
    validates_first = config.initial_checkpoint is not None and resume_path is None
    options = config.trainer | {"num_sanity_val_steps": -1 if validates_first else 0}
    if extra_callbacks and not loggers:  # Some callbacks, such as LearningRateMonitor, need one.
        loggers = [DummyLogger()]

    with (
        track_progress(f"Training {model.name}") as advance,
        set_tf32(is_cuda),
        _freeze_garbage_collector(),
        _translate_lightning_errors(),
    ):
        trainer = create_trainer(
            options, [*callbacks, ProgressCallback(advance, best_weights)], loggers
        )
        trainer.fit(model, datamodule=datamodule, ckpt_path=resume_path, weights_only=True)

    end_time = time.perf_counter()
    preparation_end_time = timer.end_time or end_time
    cuda_graphs = _find_callback(callbacks, CudaGraphs)
    eager_reason = cuda_graphs.eager_reason if cuda_graphs else "fit.cuda_graphs is false"
    details = {
        "epochs": len(learning_curve.curve),
        "best_epoch": best_weights.best_epoch,
        "devices": trainer.world_size,
        "step_mode": "eager" if eager_reason else "cuda_graph",
        "eager_reason": eager_reason,
        "cuda_graph_count": cuda_graphs.graph_count if cuda_graphs else 0,
        "feature_memory": datamodule.feature_memory,
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
    }
    timings = {
        "prepare_seconds": preparation_end_time - start_time,
        "fit_seconds": end_time - preparation_end_time,
    }
    return FitReport(details, timings, learning_curve.curve)


def _train_in_workers(
    model: NeuralModel,
    datamodule: CascadeDataModule,
    config: RunConfig,
    callbacks: Sequence[Callback],
    world_size: int,
) -> FitReport:
    """Prepare the features once, train in one process per device, and load the final state."""
    start_time = time.perf_counter()
    with track_progress(f"Preparing {model.name}"):
        datamodule.get_datasets(model.initialize(datamodule))
    prepare_seconds = time.perf_counter() - start_time
    worker_config = replace(config, logger_objects=())
    train_shard = partial(_train_in_worker, model.cpu(), datamodule, worker_config, callbacks)
    state, report = run_distributed(train_shard, world_size)
    model.load_state_dict(state)
    return replace(report, timings=report.timings | {"prepare_seconds": prepare_seconds})


def _train_in_worker(
    model: NeuralModel,
    datamodule: CascadeDataModule,
    config: RunConfig,
    callbacks: Sequence[Callback],
) -> tuple[dict[str, Tensor], FitReport]:
    rank = get_launched_rank()  # Lightning's teardown removes the variables that hold it.
    with isolate_trainer_state():
        report = _train_network(model, datamodule, config, callbacks, loggers=())
    state = model.cpu().state_dict() if rank == 0 else {}
    return state, report


def _log_curve(curve: Curve, loggers: Sequence[Logger]) -> None:
    for logger in loggers:
        for step, values in enumerate(curve):
            logger.log_metrics(values, step)
        logger.save()


def _create_signal_callbacks() -> list[Callback]:
    handler = signal.getsignal(signal.SIGTERM)
    return [SignalHandlerCallback(handler)] if callable(handler) else []


def _find_callback(callbacks: Sequence[Callback], callback_class: type) -> Any:
    return next((callback for callback in callbacks if isinstance(callback, callback_class)), None)


@contextmanager
def _freeze_garbage_collector() -> Iterator[None]:
    """A step creates thousands of views, for which the collector would rescan all of torch."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


@contextmanager
def _translate_lightning_errors() -> Iterator[None]:
    try:
        yield
    except SystemExit:  # Lightning exits on Ctrl-C, which would end a notebook's kernel.
        raise KeyboardInterrupt from None
    except MisconfigurationException as error:
        raise CascnetError(f"Lightning refuses the trainer options: {error}") from None
