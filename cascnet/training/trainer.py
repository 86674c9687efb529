"""The `trainer` section of a config, and the Lightning `Trainer` that it describes."""

import inspect
import json
import logging
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Checkpoint, ProgressBar
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.environments import (
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from cascnet.models.requirements import PRECISIONS
from cascnet.training.distributed import get_launched_rank
from cascnet.utils.config import (
    NonNegativeFloat,
    PositiveInt,
    get_parameter_defaults,
    parse_option_values,
)
from cascnet.utils.devices import resolve_device
from cascnet.utils.errors import CascnetError, create_unknown_name_error

_LOG_LEVELS = {
    "pytorch_lightning": logging.ERROR,
    "lightning_fabric": logging.ERROR,
    "pytorch_lightning.profilers": logging.INFO,  # The report of `trainer.profiler`.
}
# Lightning's advice on settings that a run chooses deliberately.
_IGNORED_WARNINGS = (
    r"GPU available but not used",
    r"The number of training batches .* is smaller than the logging interval",
    r"The `srun` command is available on your system but is not used",
    r"Found \d+ module\(s\) in eval mode at the start of training",
    r"Precision .* is not supported by the model summary",
    r"`isinstance\(treespec, LeafSpec\)` is deprecated",
    r"There is a wandb run already in progress",
)
# The options of `Trainer` that a run sets itself.
_RESERVED_OPTIONS = (
    "barebones",
    "callbacks",
    "default_root_dir",
    "enable_checkpointing",
    "enable_progress_bar",
    "logger",
    "num_sanity_val_steps",
    "overfit_batches",
    "reload_dataloaders_every_n_epochs",
    "use_distributed_sampler",
)
# PyTorch 2.15 renamed this option.
_BUFFER_SYNC_OPTION = next(
    name
    for name in ("forward_sync_buffers", "broadcast_buffers")
    if name in inspect.signature(torch.nn.parallel.DistributedDataParallel).parameters
)


def _declare_defaults(
    *,
    accelerator: Literal["auto", "cpu", "cuda", "gpu"] = "auto",
    devices: Any = 1,
    max_epochs: PositiveInt = 200,
    gradient_clip_val: NonNegativeFloat | None = 5.0,
    accumulate_grad_batches: PositiveInt = 1,
    check_val_every_n_epoch: PositiveInt | None = 1,
    precision: Any = "32-true",
    deterministic: bool = False,
) -> None:
    """Declare cascnet's defaults for Lightning's options, and types that it checks too late."""


def resolve_trainer_options(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Add the defaults to `overrides`, and raise for anything that Lightning would reject."""
    parameters = inspect.signature(Trainer).parameters
    valid_names = [name for name in parameters if name not in _RESERVED_OPTIONS]
    for name in overrides:
        if name in ("callbacks", "logger"):
            raise CascnetError(f"There is no trainer.{name}. Set `{name}` at the top level.")
        if name not in valid_names:
            raise create_unknown_name_error("trainer option", name, valid_names)
    defaults = get_parameter_defaults(_declare_defaults)
    options = defaults | dict(overrides)
    options |= parse_option_values(
        _declare_defaults, {name: options[name] for name in defaults}, "trainer"
    )
    try:
        json.dumps(options)
    except TypeError as error:
        raise CascnetError(f"trainer options must be plain values, to be stored: {error}") from None
    if str(options["precision"]) not in ("32", *PRECISIONS):
        raise create_unknown_name_error("precision", options["precision"], PRECISIONS)
    if options["precision"] == "16-mixed" and resolve_accelerator(options).type == "cpu":
        raise CascnetError("trainer.precision=16-mixed needs a GPU. On the CPU, use bf16-mixed.")
    with isolate_trainer_state():
        trainer = create_trainer(options)
    if get_launched_rank() is None and trainer.num_nodes > 1:
        raise CascnetError("For several machines, start the command on each by torchrun or srun.")
    if get_launched_rank() is not None and trainer.world_size == 1:
        raise CascnetError("This is one of several processes. Set trainer.devices to their number.")
    return options


def resolve_accelerator(options: Mapping[str, Any]) -> torch.device:
    """Return the type of device that the trainer `options` select."""
    # Lightning's own "auto" would select Apple's MPS, which lacks float64 and sparse gradients.
    return resolve_device(options["accelerator"].replace("gpu", "cuda"))


def create_trainer(
    options: Mapping[str, Any], callbacks: Sequence[Callback] = (), loggers: Sequence[Logger] = ()
) -> Trainer:
    """Create a `Trainer` that writes only what `callbacks` and `loggers` write."""
    arguments: dict[str, Any] = {
        "enable_model_summary": False,
        "enable_autolog_hparams": False,
        "plugins": _select_cluster_environment(),
        **options,
        "accelerator": resolve_accelerator(options).type,
    }
    if get_launched_rank() is not None and arguments.get("strategy", "auto") in ("auto", "ddp"):
        # Buffers are not synchronized, because processes validate unequal numbers of batches.
        strategy_options: dict[str, Any] = {_BUFFER_SYNC_OPTION: False}
        arguments["strategy"] = DDPStrategy(**strategy_options)
    try:
        return Trainer(
            **arguments,
            callbacks=list(callbacks),
            logger=list(loggers) or False,
            # Under Slurm, Lightning resumes from any hpc_ckpt_*.ckpt that it finds here.
            default_root_dir=Path(os.devnull) / "absent",
            enable_checkpointing=any(isinstance(callback, Checkpoint) for callback in callbacks),
            enable_progress_bar=any(isinstance(callback, ProgressBar) for callback in callbacks),
        )
    except (MisconfigurationException, TypeError, ValueError, RuntimeError) as error:
        reason = " ".join(str(error).split())
        raise CascnetError(f"Lightning refuses the trainer options: {reason}") from None


@contextmanager
def isolate_trainer_state() -> Iterator[None]:
    """Silence Lightning's advice, and restore the determinism flag that a `Trainer` sets."""
    previous_levels = {name: logging.getLogger(name).level for name in _LOG_LEVELS}
    was_deterministic = torch.are_deterministic_algorithms_enabled()
    try:
        with warnings.catch_warnings():
            for message in _IGNORED_WARNINGS:
                warnings.filterwarnings("ignore", message)
            for name, level in _LOG_LEVELS.items():
                logging.getLogger(name).setLevel(level)
            yield
    finally:
        for name, level in previous_levels.items():
            logging.getLogger(name).setLevel(level)
        if torch.are_deterministic_algorithms_enabled() != was_deterministic:
            torch.use_deterministic_algorithms(was_deterministic)


def _select_cluster_environment() -> list[Any]:
    """Return the plugins that keep Lightning from taking every Slurm job for its own launch."""
    if TorchElasticEnvironment.detect():
        return []
    is_srun_task = get_launched_rank() is not None and "RANK" not in os.environ
    return [SLURMEnvironment(auto_requeue=False) if is_srun_task else LightningEnvironment()]
