"""The `logger` section of a config, and the Lightning loggers that it selects."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pytorch_lightning.loggers import CSVLogger, Logger, TensorBoardLogger, WandbLogger

from cascnet.utils.config import Config
from cascnet.utils.errors import CascnetError
from cascnet.utils.logging import log


@dataclass(frozen=True)
class LoggerConfig(Config):
    """Where a run is logged, in addition to its `logs/metrics.csv`.

    Attributes:
        name: `csv` and `tensorboard` write under `logs/` in the run directory.
        project: The wandb project.
        entity: The wandb user or team.
        group: The wandb group.
        offline: Whether wandb stays offline. By default its own settings decide, and it is offline
            unless you are logged in.
    """

    section = "logger"

    name: Literal["csv", "tensorboard", "wandb"] = "csv"
    project: str = "cascnet"
    entity: str | None = None
    group: str | None = None
    offline: bool | None = None


@contextmanager
def open_loggers(
    config: LoggerConfig, settings: dict[str, Any], directory: Path | None
) -> Iterator[list[Logger]]:
    """Yield the loggers of a run that has the resolved `settings` and the run `directory`."""
    if config.name == "wandb":
        with _start_wandb_run(config, settings, directory) as wandb_run:
            yield [WandbLogger(experiment=wandb_run)]
    elif config.name == "tensorboard":
        options: dict[str, Any] = {"save_dir": "."}  # Lightning's default, `lightning_logs`.
        if directory is not None:
            options = {"save_dir": directory / "logs", "name": "tensorboard", "version": ""}
        yield [TensorBoardLogger(**options, default_hp_metric=False)]
    else:
        yield [] if directory is None else [CSVLogger(directory / "logs", name="csv")]


def _start_wandb_run(config: LoggerConfig, settings: dict[str, Any], directory: Path | None) -> Any:
    # `WandbLogger` alone would reuse one run for all jobs, and set the mode for the whole process.
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    try:
        run = wandb.init(
            project=config.project,
            entity=config.entity,
            group=config.group,
            name=directory.name if directory else None,
            config=settings,
            dir=directory,
            mode=select_wandb_mode(config),
            reinit="create_new",
            settings=wandb.Settings(silent=True, console="off"),
        )
    except wandb.Error as error:
        raise CascnetError(
            f"wandb: {error} With logger.offline=true it needs no account."
        ) from None
    log.info("wandb: %s", f"offline, in {Path(run.dir).parent}" if run.offline else run.url)
    return run


def select_wandb_mode(config: LoggerConfig) -> Any:
    """Return None where wandb's own settings decide, so that it resolves host and mode itself."""
    import wandb

    if config.offline is not None:
        return "offline" if config.offline else "online"
    if wandb.setup().settings.mode != "online" or wandb.login(prompt=False, verify=False):
        return None
    return "offline"
