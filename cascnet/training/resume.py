"""The Lightning checkpoint from which an interrupted run continues."""

import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, override

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint

from cascnet.training.callbacks import Curve, LearningCurveCallback, ModelEarlyStopping
from cascnet.utils.files import write_atomically
from cascnet.utils.logging import log

# After a save, training continues for at least this multiple of the time that the save took.
SAVE_INTERVAL_FACTOR = 20


class ResumeCheckpoint(Checkpoint):
    """Saves the state of training atomically at the end of an epoch, including torch's generators.

    Args:
        path: The checkpoint file.
        on_save: Receives the learning curve after each save, in the first process.
    """

    def __init__(self, path: Path, on_save: Callable[[Curve], None] | None = None) -> None:
        self.path = path
        self.on_save = on_save
        self._next_save_time = 0.0
        self._rng_states: dict[str, torch.Tensor] = {}

    def find_checkpoint(self) -> Path | None:
        """Return `path` if it holds an intact checkpoint."""
        if not self.path.exists():
            return None
        if not zipfile.is_zipfile(self.path):
            log.warning("%s is damaged, so training starts from the first epoch.", self.path)
            return None
        log.info("Resuming from %s", self.path)
        return self.path

    @override
    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if "cpu" in self._rng_states:
            torch.set_rng_state(self._rng_states["cpu"])
        if "cuda" in self._rng_states and pl_module.device.type == "cuda":
            torch.cuda.set_rng_state(self._rng_states["cuda"], pl_module.device)

    @override
    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        is_last_epoch = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs
        # All processes must agree, since saving waits for each of them.
        is_due = trainer.strategy.broadcast(time.monotonic() >= self._next_save_time)
        if is_last_epoch or not is_due:
            return
        start_time = time.monotonic()
        self._save_checkpoint(trainer, pl_module)
        if trainer.is_global_zero and self.on_save is not None:
            for callback in trainer.checkpoint_callbacks:
                if isinstance(callback, LearningCurveCallback):
                    self.on_save(callback.curve)
        end_time = time.monotonic()
        self._next_save_time = end_time + SAVE_INTERVAL_FACTOR * (end_time - start_time)

    @override
    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        """Migrate a file of release 0.1.0, in which one callback also did the early stopping."""
        states = checkpoint["callbacks"]
        best_weights_state = states.get("KeepBest", {})
        for callback in trainer.early_stopping_callbacks:
            if "waited" in best_weights_state and isinstance(callback, ModelEarlyStopping):
                states[callback.state_key] = callback.state_dict() | {
                    "wait_count": best_weights_state["waited"],
                    "best_score": torch.tensor(best_weights_state["score"], dtype=torch.float64),
                }

    @override
    def state_dict(self) -> dict[str, Any]:
        return self._rng_states

    @override
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._rng_states = state_dict

    def _save_checkpoint(self, trainer: Trainer, model: Any) -> None:
        self._rng_states = {"cpu": torch.get_rng_state()}
        if model.device.type == "cuda":
            self._rng_states["cuda"] = torch.cuda.get_rng_state(model.device)
        calibrates_on_save = model.calibrates_on_save
        model.calibrates_on_save = False  # This file is only resumed, never used for forecasts.
        try:
            with write_atomically(self.path, trainer.is_global_zero) as temporary_path:
                trainer.save_checkpoint(temporary_path)
        finally:
            model.calibrates_on_save = calibrates_on_save
