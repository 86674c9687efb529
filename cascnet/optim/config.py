"""The `optimizer` and `scheduler` sections of a config."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, Self, override

from torch.optim import SGD, Adam, Optimizer
from torch.optim.lr_scheduler import CosineAnnealingLR, OneCycleLR, ReduceLROnPlateau

from cascnet.optim.lazy_adamw import LazyAdamW
from cascnet.utils.config import Config, NonNegativeFloat, NonNegativeInt, PositiveFloat, Proportion
from cascnet.utils.errors import CascnetError

_OPTIMIZER_CLASSES: dict[str, Any] = {"adamw": LazyAdamW, "adam": Adam, "sgd": SGD}
_OPTIMIZER_OPTIONS = {
    "adamw": ("betas", "eps"),
    "adam": ("betas", "eps"),
    "sgd": ("momentum", "nesterov"),
}
_SCHEDULER_OPTIONS = {
    "auto": (),
    "none": (),
    "cosine": ("min_lr",),
    "one_cycle": ("warmup_fraction",),
    "plateau": ("factor", "patience", "min_lr"),
}


@dataclass(frozen=True)
class OptimizerConfig(Config):
    """The optimizer of a neural model. Its learning rate and weight decay are in `FitConfig`.

    Attributes:
        name: `adamw` updates only the user embeddings that a step reads. `adam` and `sgd` are
            torch's classes, which update all of them and apply weight decay as an L2 penalty.
        betas: The decay rates of the moment estimates of `adamw` and `adam`.
        eps: The term that `adamw` and `adam` add to the denominator.
        momentum: The momentum of `sgd`.
        nesterov: Whether `sgd` uses Nesterov momentum.
    """

    section = "optimizer"

    name: Literal["adamw", "adam", "sgd"] = "adamw"
    betas: tuple[Proportion, ...] = (0.9, 0.999)
    eps: PositiveFloat = 1e-8
    momentum: Proportion = 0.9
    nesterov: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_unused_options(self, self.name, _OPTIMIZER_OPTIONS[self.name])
        if len(self.betas) != 2:
            raise CascnetError(f"optimizer.betas must have two values, not {list(self.betas)}.")
        if self.nesterov and not self.momentum:
            raise CascnetError("optimizer.nesterov=true needs optimizer.momentum above 0.")

    @classmethod
    @override
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        for name in ("lr", "weight_decay"):
            if name in values:
                raise CascnetError(f"There is no optimizer.{name}. Set fit.{name} instead.")
        return super().from_dict(values)

    def create_optimizer(
        self, parameter_groups: list[dict[str, Any]], lr: float, weight_decay: float
    ) -> Optimizer:
        """Create the optimizer of `parameter_groups`."""
        options = {name: getattr(self, name) for name in _OPTIMIZER_OPTIONS[self.name]}
        optimizer_class = _OPTIMIZER_CLASSES[self.name]
        return optimizer_class(parameter_groups, lr=lr, weight_decay=weight_decay, **options)


@dataclass(frozen=True)
class SchedulerConfig(Config):
    """The learning-rate schedule of a neural model.

    Attributes:
        name: `auto` is the model's default, and `none` a constant rate. `cosine` and `one_cycle`
            span the trainer's `max_epochs`, and peak at `fit.lr`. `plateau` reduces the rate when
            the monitored metric stops improving.
        min_lr: The lowest rate of `cosine` and `plateau`.
        warmup_fraction: The fraction of steps in which `one_cycle` increases the rate.
        factor: The factor by which `plateau` multiplies the rate.
        patience: The number of validations without improvement that `plateau` tolerates.
    """

    section = "scheduler"

    name: Literal["auto", "none", "cosine", "one_cycle", "plateau"] = "auto"
    min_lr: NonNegativeFloat = 0.0
    warmup_fraction: Proportion = 0.3
    factor: Proportion = 0.5
    patience: NonNegativeInt = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_unused_options(self, self.name, _SCHEDULER_OPTIONS[self.name])

    @property
    def is_constant(self) -> bool:
        """Whether `create_scheduler` has no schedule to create."""
        return self.name in ("auto", "none")

    def create_scheduler(
        self, optimizer: Optimizer, trainer: Any, monitor: str, mode: Literal["min", "max"]
    ) -> dict[str, Any]:
        """Return Lightning's `lr_scheduler` dict for a schedule that is not constant.

        Args:
            optimizer: The optimizer to schedule.
            trainer: The `Trainer`, whose limits determine the length of the schedule.
            monitor: The logged value that `plateau` follows.
            mode: Whether `monitor` is minimized or maximized.
        """
        if self.name == "plateau":
            scheduler = ReduceLROnPlateau(
                optimizer, mode, factor=self.factor, patience=self.patience, min_lr=self.min_lr
            )
            frequency = trainer.check_val_every_n_epoch or 1
            return {"scheduler": scheduler, "monitor": monitor, "frequency": frequency}
        step_count = trainer.estimated_stepping_batches
        if not 0 < step_count < math.inf:
            raise CascnetError(f"scheduler={self.name} needs a finite max_epochs or max_steps.")
        if self.name == "cosine":
            steps_per_epoch = trainer.num_training_batches / trainer.accumulate_grad_batches
            epoch_count = math.ceil(step_count / math.ceil(steps_per_epoch))
            return {"scheduler": CosineAnnealingLR(optimizer, epoch_count, self.min_lr)}
        one_cycle = _BoundedOneCycleLR(
            optimizer,
            max_lr=[group["lr"] for group in optimizer.param_groups],
            total_steps=step_count,
            pct_start=self.warmup_fraction,
            cycle_momentum=False,  # A captured step can follow only the learning rate.
        )
        return {"scheduler": one_cycle, "interval": "step"}


class _BoundedOneCycleLR(OneCycleLR):
    """Keeps its final rate after `total_steps`, since the number of batches varies by epoch."""

    @override
    def step(self, epoch: int | None = None) -> None:
        if self.last_epoch + 1 < self.total_steps:
            super().step(epoch)


def _check_unused_options(config: Config, name: str, used_options: tuple[str, ...]) -> None:
    for field in fields(config):
        is_used = field.name == "name" or field.name in used_options
        if not is_used and getattr(config, field.name) != field.default:
            section = config.section
            raise CascnetError(f"{section}.{field.name} has no effect with {section}={name}.")
