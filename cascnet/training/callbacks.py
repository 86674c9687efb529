"""The callbacks with which cascnet trains a neural model."""

import math
import signal
import threading
from collections.abc import Callable
from typing import Any, override

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint, EarlyStopping
from torch import Tensor

from cascnet.models.base import Model
from cascnet.models.neural.base import NeuralModel
from cascnet.training.cuda_graphs import CudaGraphs, SamplingCallback
from cascnet.utils.errors import CascnetError, create_unknown_name_error

Curve = list[dict[str, float]]


def create_callbacks(model: Model) -> list[Callback]:
    """Return the callbacks that apply `fit.patience`, `fit.monitor` and `fit.cuda_graphs`.

    With these, `max_epochs=200` and `gradient_clip_val=5`, a `Trainer` trains as `cascnet.train`
    does. A model without gradient descent needs none.
    """
    if not isinstance(model, NeuralModel):
        return []
    callbacks = [BestWeightsCallback(), ModelEarlyStopping(model.fit_config.patience)]
    if model.fit_config.cuda_graphs is not False:
        callbacks.append(CudaGraphs(is_required=model.fit_config.cuda_graphs is True))
    return callbacks


class ModelEarlyStopping(EarlyStopping):
    """`EarlyStopping` on the model's `monitor`, which depends on the task and is known late."""

    def __init__(self, patience: int) -> None:
        super().__init__("val_msle", patience=patience, check_on_train_epoch_end=False)

    @property
    @override
    def state_key(self) -> str:
        return type(self).__name__

    @override
    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        self._is_restored = False

    @override
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._is_restored = True

    @override
    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.monitor = pl_module.monitor
        self.mode = pl_module.monitor_mode
        if not self._is_restored:
            self.wait_count = 0
            self.best_score = torch.tensor(math.inf if self.mode == "min" else -math.inf)


class BestWeightsCallback(Callback):
    """Keeps the weights with the best `monitor` in memory, and restores them after training.

    A sanity check on the whole validation split counts as epoch 0, so fine-tuning with
    `num_sanity_val_steps=-1` keeps the initial weights if no epoch improves on them.

    Attributes:
        best_epoch: The number of epochs after which the weights were best.
        best_loss: The monitored value at that epoch, negated if it is maximized.
    """

    def __init__(self) -> None:
        self.best_epoch = 0
        self.best_loss = math.inf
        self._weights: dict[str, Tensor] = {}

    @property
    @override
    def state_key(self) -> str:
        return "KeepBest"  # The key in the resume files of release 0.1.0.

    @override
    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage == "fit":
            self.load_state_dict({"score": math.inf, "epoch": 0, "weights": {}})

    @override
    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.state.fn != "fit" or not isinstance(pl_module, NeuralModel):
            return
        monitor = pl_module.monitor
        if trainer.sanity_checking and (
            trainer.num_sanity_val_steps < math.inf or monitor.startswith("train_")
        ):
            return
        if monitor not in trainer.callback_metrics:
            raise create_unknown_name_error("fit.monitor", monitor, trainer.callback_metrics)
        score = float(trainer.callback_metrics[monitor])
        _check_finite(trainer, monitor, score)
        loss = score if pl_module.monitor_mode == "min" else -score
        if loss < self.best_loss:
            self.best_loss = loss
            self.best_epoch = 0 if trainer.sanity_checking else trainer.current_epoch + 1
            self._weights = {}  # Frees the old copy first, since embeddings can take gigabytes.
            self._weights = {name: value.clone() for name, value in pl_module.state_dict().items()}

    @override
    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._weights:
            pl_module.load_state_dict(self._weights)
            self._weights = {}

    @override
    def state_dict(self) -> dict[str, Any]:
        return {"score": self.best_loss, "epoch": self.best_epoch, "weights": self._weights}

    @override
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best_loss = state_dict["score"]
        self.best_epoch = state_dict["epoch"]
        self._weights = state_dict["weights"]


class LearningCurveCallback(Checkpoint):
    """Records the logged values of each epoch, and stops a run whose loss is not finite.

    It derives from `Checkpoint` because Lightning calls those after the model's own epoch hook.
    """

    def __init__(self) -> None:
        self.curve: Curve = []
        self._has_validated = False

    @property
    @override
    def state_key(self) -> str:
        return "Epochs"  # The key in the resume files of release 0.1.0.

    @override
    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._has_validated = False

    @override
    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._has_validated = True

    @override
    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        values = {name: float(value) for name, value in trainer.callback_metrics.items()}
        _check_finite(trainer, "train_loss", values.get("train_loss", 0))
        if not self._has_validated:  # Lightning still holds the values of an earlier epoch.
            values = {name: value for name, value in values.items() if not name.startswith("val_")}
        self.curve.append({"epoch": len(self.curve) + 1} | values)

    @override
    def state_dict(self) -> dict[str, Any]:
        return {"curve": self.curve}

    @override
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.curve = state_dict["curve"]


class RankSeedCallback(Callback):
    """Gives each process of a distributed run its own random numbers in each epoch."""

    @override
    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        entropy = [pl_module.seed, trainer.current_epoch, 1, trainer.global_rank]
        torch.manual_seed(np.random.default_rng(entropy).integers(2**63))


class ProgressCallback(SamplingCallback):
    """Reports progress through cascnet's own bar, which writes occasional lines to a log file.

    Lightning's bars need a hook after every batch, which would slow down captured steps.
    """

    def __init__(self, advance: Callable[..., None], best_weights: BestWeightsCallback) -> None:
        self.advance = advance
        self.best_weights = best_weights

    @override
    def on_train_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        epoch = trainer.current_epoch + 1
        note = f"epoch {epoch}, batch {batch_idx + 1}/{trainer.num_training_batches}"
        best = self.best_weights
        if math.isfinite(best.best_loss):
            note += (
                f", best {pl_module.monitor} {abs(best.best_loss):.3f} (epoch {best.best_epoch})"
            )
        self.advance(0, note)


class SignalHandlerCallback(Callback):
    """Reinstalls the process's SIGTERM handler, in place of Lightning's, which exits.

    Slurm sends SIGTERM before the signal on which submitit requeues a preempted job.
    """

    def __init__(self, handler: Callable[..., Any]) -> None:
        self.handler = handler

    @override
    def on_sanity_check_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.on_train_start(trainer, pl_module)

    @override
    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self.handler)


def _check_finite(trainer: Trainer, name: str, value: float) -> None:
    if not math.isfinite(value):
        raise CascnetError(
            f"Training diverged in epoch {trainer.current_epoch + 1}: {name} is {value}. "
            "Try a lower fit.lr."
        )
