"""The Lightning hooks that build and step the optimizer of a neural model."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any, ClassVar, Literal, Self, override

import torch
from torch.optim import Optimizer

from cascnet.models import custom
from cascnet.models.base import Model
from cascnet.models.checkpoint import LIGHTNING_KEY
from cascnet.models.neural._config import FitConfig
from cascnet.nn.user_embedding import UserEmbedding
from cascnet.optim.config import OptimizerConfig, SchedulerConfig
from cascnet.optim.gradients import average_dense_gradient, average_sparse_gradient, clip_gradients
from cascnet.optim.lazy_adamw import LazyAdamW
from cascnet.utils.config import Config
from cascnet.utils.devices import enable_onednn_matmul
from cascnet.utils.errors import CascnetError, create_unknown_name_error

# From this hidden size on, matrix products take most of a GRU's time on the CPU.
MIN_LARGE_GRU_SIZE = 192

ConfigSection = Config | Mapping[str, Any] | str | None


class GradientModel(Model):
    """A model that is trained by gradient descent, and whose user embeddings may be sparse.

    Attributes:
        fit_defaults: The default of `fit_from_config`.
        supports_loss_choice: Whether its training loss follows `fit.loss`.
        fit_config: The learning rate, batch size, loss and monitored metric.
        optimizer_config: The optimizer that `build_optimizer` creates.
        scheduler_config: The schedule that `build_scheduler` creates.
    """

    fit_defaults: ClassVar[FitConfig] = FitConfig()
    supports_loss_choice: ClassVar[bool] = True

    def __init__(self) -> None:
        super().__init__()
        self.fit_config = self.fit_defaults
        self.optimizer_config = OptimizerConfig()
        self.scheduler_config = SchedulerConfig()
        self._is_training_configured = False

    @property
    def validation_loss_name(self) -> str:
        """The name under which the validation loss is logged."""
        return "val_msle" if self.link is None else "val_log_loss"

    @property
    def monitor(self) -> str:
        """The logged value that selects the best weights."""
        name = self.fit_config.monitor or self.validation_loss_name
        return name if name.startswith(("val_", "train_")) else f"val_{name}"

    @property
    def monitor_mode(self) -> Literal["min", "max"]:
        """Whether `monitor` is minimized or maximized."""
        maximized_metrics = self.task.prediction_target.maximized_metrics
        return "max" if self.monitor.removeprefix("val_") in maximized_metrics else "min"

    @cached_property
    def has_large_matmuls(self) -> bool:
        """Whether large matrix products take most of the time of a step."""
        return any(
            isinstance(module, torch.nn.GRU) and module.hidden_size >= MIN_LARGE_GRU_SIZE
            for module in self.modules()
        )

    def configure_training(
        self,
        fit: ConfigSection = None,
        optimizer: ConfigSection = None,
        scheduler: ConfigSection = None,
    ) -> Self:
        """Change the training settings, and return the model.

        Args:
            fit: Options of `FitConfig` that replace the current ones, such as `{"lr": 1e-3}`.
            optimizer: The name of an optimizer, or the options of `OptimizerConfig`.
            scheduler: The name of a schedule, or the options of `SchedulerConfig`.
        """
        self._is_training_configured = True
        if fit is not None:
            self.fit_config = FitConfig.from_dict(self.fit_config.as_dict() | _to_dict(fit))
        if optimizer is not None:
            self.optimizer_config = OptimizerConfig.from_dict(_to_dict(optimizer))
        if scheduler is not None:
            self.scheduler_config = SchedulerConfig.from_dict(_to_dict(scheduler))
        if self.fit_config.loss != FitConfig.loss and not self.supports_loss_choice:
            raise CascnetError(
                f"{self.name} has no regression loss, so fit.loss={self.fit_config.loss} would "
                "have no effect."
            )
        return self

    def check_monitor(self, monitor: str, option_name: str = "fit.monitor") -> None:
        """Raise if `monitor` is a validation metric that a built-in model does not log."""
        target = self.task.prediction_target
        metrics = sorted(target.minimized_metrics | target.maximized_metrics)
        names = [self.validation_loss_name, "train_loss", *(f"val_{name}" for name in metrics)]
        is_known = monitor in names or monitor.startswith("train_")
        if not is_known and not custom.is_user_defined(type(self)):
            raise create_unknown_name_error(option_name, monitor, dict.fromkeys(names))

    def build_optimizer(self, parameter_groups: list[dict[str, Any]]) -> Optimizer:
        """Create the optimizer. An override may return any torch optimizer.

        Args:
            parameter_groups: The network's parameters and, if there are any, the user embeddings.
                Each group has its own `lr`.
        """
        fit = self.fit_config
        return self.optimizer_config.create_optimizer(parameter_groups, fit.lr, fit.weight_decay)

    def build_scheduler(self, optimizer: Optimizer) -> Any:
        """Create a torch scheduler or Lightning's `lr_scheduler` dict, or return None."""
        if self.scheduler_config.is_constant:
            return None
        return self.scheduler_config.create_scheduler(
            optimizer, self.trainer, self.monitor, self.monitor_mode
        )

    @override
    def configure_optimizers(self) -> Any:
        fit = self.fit_config
        embeddings = self._list_user_embeddings()
        user_weights = [embedding.weight for embedding in embeddings]
        user_weight_ids = set(map(id, user_weights))
        weights = [weight for weight in self.parameters() if id(weight) not in user_weight_ids]
        parameter_groups = [{"params": weights, "lr": fit.lr}]
        if user_weights:
            user_lr = fit.lr if fit.user_lr is None else fit.user_lr
            parameter_groups.append({"params": user_weights, "lr": user_lr})
        optimizer = self.build_optimizer(parameter_groups)
        for embedding in embeddings:
            embedding.sparse = isinstance(optimizer, LazyAdamW)
        scheduler = self.build_scheduler(optimizer)
        if scheduler is None:
            return optimizer
        return {"optimizer": optimizer, "lr_scheduler": scheduler}

    @override
    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage != "fit":
            return
        self.check_monitor(self.monitor)
        if self.trainer.world_size > 1:
            self._exclude_embeddings_from_ddp()

    @override
    def teardown(self, stage: str) -> None:
        for embedding in self._list_user_embeddings():
            embedding.sparse = False  # Most optimizers reject sparse gradients.

    @override
    def optimizer_step(self, *arguments: Any, **options: Any) -> None:
        with self._select_matmul_backend():
            super().optimizer_step(*arguments, **options)

    @override
    def on_after_backward(self) -> None:
        # This precedes unscaling, so that all processes agree on whether a gradient overflowed.
        if self.trainer.world_size > 1 and not self.trainer.fit_loop._should_accumulate():
            self._average_embedding_gradients()

    @override
    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        # Lightning leaves unscaling to an optimizer that supports it, but clipping comes first.
        scaler = getattr(self.trainer.precision_plugin, "scaler", None)
        if scaler and isinstance(optimizer, LazyAdamW):
            scaler.unscale_(optimizer)

    @override
    def configure_gradient_clipping(
        self,
        optimizer: Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        if gradient_clip_val:
            parameters = (weight for group in optimizer.param_groups for weight in group["params"])
            clip_gradients(parameters, gradient_clip_val, gradient_clip_algorithm == "value")

    @override
    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint[LIGHTNING_KEY]["training"] = {
            "fit": self.fit_config.as_dict(),
            "optimizer": self.optimizer_config.as_dict(),
            "scheduler": self.scheduler_config.as_dict(),
        }

    @override
    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        settings = checkpoint.get(LIGHTNING_KEY, {}).get("training")
        if settings is not None and not self._is_training_configured:
            self.configure_training(**settings)
        elif settings is not None and self._is_resuming:
            stored_name = settings["optimizer"]["name"]
            if stored_name != self.optimizer_config.name:
                raise CascnetError(
                    f"Cannot resume with optimizer={self.optimizer_config.name}: the checkpoint "
                    f"has the state of {stored_name}."
                )
        super().on_load_checkpoint(checkpoint)

    @override
    def _check_process_count(self, process_count: int) -> None:
        """Accept any number of processes."""

    def _select_matmul_backend(self) -> AbstractContextManager[None]:
        if self.device.type == "cpu" and self.has_large_matmuls:
            return enable_onednn_matmul()
        return nullcontext()

    def _exclude_embeddings_from_ddp(self) -> None:
        """Take over the synchronization of user embeddings, since NCCL has no sparse reduction."""
        weights = [embedding.weight for embedding in self._list_trainable_embeddings()]
        weight_ids = set(map(id, weights))
        self._ddp_params_and_buffers_to_ignore = [
            name for name, weight in self.named_parameters() if id(weight) in weight_ids
        ]
        for weight in weights:
            torch.distributed.broadcast(weight.data, 0)

    def _average_embedding_gradients(self) -> None:
        for embedding in self._list_trainable_embeddings():
            if embedding.sparse:
                average_sparse_gradient(embedding.weight)
            else:
                average_dense_gradient(embedding.weight)

    def _list_user_embeddings(self) -> list[UserEmbedding]:
        return [module for module in self.modules() if isinstance(module, UserEmbedding)]

    def _list_trainable_embeddings(self) -> list[UserEmbedding]:
        embeddings = self._list_user_embeddings()
        return [embedding for embedding in embeddings if embedding.weight.requires_grad]


def _to_dict(section: Config | Mapping[str, Any] | str) -> dict[str, Any]:
    if isinstance(section, Config):
        return section.as_dict()
    return {"name": section} if isinstance(section, str) else dict(section)
