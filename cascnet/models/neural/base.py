"""The base class of neural models: their features, losses, steps and logging."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, override

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cascnet.batching.batch import Batch, compute_masked_mean
from cascnet.batching.collator import Collator
from cascnet.batching.dataset import CascadeDataset
from cascnet.batching.host import Fields
from cascnet.batching.pyg import convert_pyg_batch, is_pyg_batch
from cascnet.batching.sampler import build_inference_batches
from cascnet.batching.store import Features
from cascnet.data.arrays import Array, Ragged
from cascnet.features.users import find_frequent_users
from cascnet.inference.provenance import Provenance
from cascnet.models.neural._config import LOSS_FUNCTIONS
from cascnet.models.neural._loss_meter import LossMeter
from cascnet.models.neural._outputs import ModelOutput, TrainingLoss, ValidationLoss
from cascnet.models.neural._side_inputs import SideInputModel
from cascnet.models.training_data import DataSource, TrainingData
from cascnet.nn.gru import SequenceGRU, TreeGRU
from cascnet.nn.head import RegressionHead
from cascnet.nn.standardizer import FeatureStandardizer
from cascnet.tasks.forecast import Forecast
from cascnet.tasks.observed import Examples, Observed
from cascnet.tasks.targets import ClassTarget
from cascnet.utils.devices import enable_deterministic_inference
from cascnet.utils.errors import CascnetError
from cascnet.utils.logging import track_progress

__all__ = ["ModelOutput", "NeuralModel", "TrainingLoss", "ValidationLoss"]

# The weight of the regression loss in a classification task, whose labels carry less information.
GROWTH_LOSS_WEIGHT = 0.1
# Without gradients, a GPU has the memory for larger batches, which need fewer kernel launches.
GPU_INFERENCE_BATCH_FACTOR = 4


class NeuralModel(SideInputModel):
    """A network that estimates log2(1 + growth).

    A subclass defines `forward`, from a `Batch` to a tensor `[batch_size]` or a `ModelOutput`. It
    may override `learn`, `prepare`, `arrange`, `embed_batch`, `compute_loss`, `build_optimizer` and
    `build_scheduler`. An override of a Lightning hook must call `super()`.

    Attributes:
        max_length: If it is set, batches hold only this many events of each cascade. `prepare`
            still receives all of them.
        collator: If it is set, it gathers batches on the device, and `arrange` is not called.
            `forward` must then ignore padding, and must not synchronize with the device.
        has_seeded_dataset: Whether `build_training_dataset` depends on `seed`.
        inference_batch_size: The maximum number of cascades in a batch without gradients.
        min_user_cascades: The number of cascades from which fine-tuning gives a user an embedding.
        calibrates_on_save: Whether `calibrate` runs before a checkpoint is saved during training.
        feature_version: An object that is replaced whenever `prepare` may give other results.
    """

    max_length: int | None = None
    collator: Collator | None = None
    has_seeded_dataset = False
    inference_batch_size = 512
    min_user_cascades = 1
    calibrates_on_save = True
    supports_ex_ante = True

    def __init__(self) -> None:
        super().__init__()
        self.feature_version = object()
        self._loss_meter = LossMeter()
        self._validation_sums: list[Tensor] = []

    def __call__(self, batch: Any, *arguments: Any, **options: Any) -> Any:
        """Call `forward` and its hooks, after converting a batch from PyG's `DataLoader`."""
        return super().__call__(self.convert_batch(batch), *arguments, **options)

    @property
    def has_static_step(self) -> bool:
        """Whether the shapes of a batch determine the sequence of kernels in a step."""
        grus = [module for module in self.modules() if isinstance(module, TreeGRU | SequenceGRU)]
        return self.collator is not None and all(gru.uses_kernel for gru in grus)

    @override
    def learn(self, train: Examples, val: Examples) -> None:
        for module in self.modules():
            if isinstance(module, RegressionHead):
                module.offset.fill_(train.log_growth.mean())

    def prepare_fine_tuning(self, train: Examples) -> None:
        """Replace `learn` for a model that is already fitted, and add embeddings for new users."""
        for embedding in self._list_trainable_embeddings():
            embedding.extend_vocabulary(find_frequent_users(train.observed, self.min_user_cascades))

    def prepare(self, observed: Observed) -> Features:
        """Compute features once per data set. Batches carry them under the same names."""
        return {}

    def arrange(self, batch: Fields) -> Fields:
        """Compute index arrays for one batch on the host, so that a step needs no device sync."""
        return {}

    def embed_batch(self, batch: Batch) -> Tensor:
        """Return the representation of each cascade, `[batch_size, embedding_size]`."""
        raise CascnetError(
            f"{self.name} has no embeddings. Define its method embed_batch(batch), which returns "
            "a tensor [batch_size, embedding_size]."
        )

    def build_dataset(self, observed: Observed, growth: Array | None = None) -> CascadeDataset:
        """Return the features of `observed`, with labels if `growth` is given."""
        features = dict(self.prepare(observed))
        for name, values in self.compute_side_features(observed, self.max_length).items():
            features.setdefault(name, values)
        target = self.task.prediction_target
        if growth is not None and isinstance(target, ClassTarget):
            thresholds = target.compute_thresholds(observed.size)
            features["class_thresholds"] = thresholds.astype(np.float32)
            features["label"] = target.build_labels(observed.size, growth)
        events = observed.truncate_events(self.max_length)
        return CascadeDataset(events, features, growth, self.arrange, self.collator)

    def build_labeled_dataset(self, examples: Examples) -> CascadeDataset:
        """Return the features and labels of `examples`."""
        return self.build_dataset(examples.observed, examples.growth)

    def build_training_dataset(self, train: Examples) -> CascadeDataset:
        """Return the labeled dataset of the training split, which an override may augment."""
        return self.build_labeled_dataset(train)

    def create_inference_batches(self, lengths: Array) -> list[Array]:
        """Divide cascades with these event counts into batches for validation or prediction."""
        is_gathered_on_gpu = self.collator is not None and self.device.type == "cuda"
        factor = GPU_INFERENCE_BATCH_FACTOR if is_gathered_on_gpu else 1
        max_events = factor * self.fit_config.max_events
        return build_inference_batches(lengths, factor * self.inference_batch_size, max_events)

    @override
    def forecast(self, observed: Observed) -> Forecast:
        estimates = self._map_batches(observed, lambda batch: self._compute_output(batch)[0])
        return Forecast.from_log_growth(estimates.astype(float))

    @override
    def embed_observed(self, observed: Observed) -> Array:
        return self._map_batches(observed, self.embed_batch)

    @override
    def report(self) -> dict[str, Any]:
        charts: dict[str, Any] = {}
        for module in self.modules():
            if hasattr(module, "get_profiles"):
                charts |= module.get_profiles()  # type: ignore[operator]
        return {"learned": charts}

    @override
    def find_known_users(self, users: Array) -> Array | None:
        embeddings = self._list_user_embeddings()
        return embeddings[0].find_indices(users) > 0 if embeddings else None

    def convert_batch(self, batch: Any) -> Any:
        """Return `batch`, after converting it to a `Batch` if it is from PyG's `DataLoader`."""
        if is_pyg_batch(batch):
            return convert_pyg_batch(batch, self.arrange, self.collator)
        return batch

    def compute_loss(self, batch: Batch) -> TrainingLoss:
        """Return the training loss of a labeled batch."""
        batch = self.convert_batch(batch)
        log_growth, auxiliary_losses = self._compute_output(batch)
        errors = self.compute_regression_losses(log_growth, batch.log_growth)
        regression_loss = compute_masked_mean(errors, batch.cascade_mask)
        if self.link is None:
            return TrainingLoss(regression_loss, auxiliary_losses)
        auxiliary_losses = auxiliary_losses | {"growth": GROWTH_LOSS_WEIGHT * regression_loss}
        return TrainingLoss(self._compute_class_loss(log_growth, batch), auxiliary_losses)

    def compute_regression_losses(self, log_growth: Tensor, target: Tensor) -> Tensor:
        """Return the loss `fit.loss` of each estimate of log2(1 + growth), without reduction."""
        loss_function: Any = LOSS_FUNCTIONS[self.fit_config.loss]
        return loss_function(log_growth, target, reduction="none")

    def compute_validation_loss(self, batch: Batch) -> ValidationLoss:
        """Return the summed `validation_loss_name` of a labeled batch."""
        batch = self.convert_batch(batch)
        log_growth = self._compute_output(batch).log_growth.clamp(min=0)
        if self.link is None:
            mean_loss = functional.mse_loss(log_growth, batch.log_growth)
        else:
            mean_loss = self._compute_class_loss(log_growth, batch)
        return ValidationLoss(mean_loss.double() * batch.num_graphs, batch.num_graphs)

    @override
    def setup(self, stage: str) -> None:
        super().setup(stage)
        self._validation_sums = []
        self._loss_meter = LossMeter()

    @override
    def log(self, name: str, value: Any, *arguments: Any, **options: Any) -> None:
        # Lightning weights epoch means by the batch size, but cannot infer that of a `Batch`.
        batch = getattr(getattr(self._trainer, "_results", None), "batch", None)
        if options.get("batch_size") is None and isinstance(batch, Batch):
            options["batch_size"] = batch.num_graphs
        super().log(name, value, *arguments, **options)

    @override
    def on_train_epoch_start(self) -> None:
        self._loss_meter.reset_sums()

    @override
    def training_step(self, batch: Any, batch_idx: int = 0) -> Tensor:
        loss = self.compute_loss(self.convert_batch(batch))
        self._loss_meter.add_losses({"loss": loss.main, **loss.auxiliary_losses})
        return loss.total

    @override
    def on_validation_start(self) -> None:
        # Callbacks run before `on_train_epoch_end`, and would otherwise see the previous epoch.
        self.trainer.callback_metrics.update(self._loss_meter.compute_means("train_"))

    @override
    def on_train_epoch_end(self) -> None:
        # Logging in each step would cost a small model a tenth of its speed.
        self.log_dict(self._loss_meter.compute_means("train_"), sync_dist=True)
        self._loss_meter.reset_sums()  # Again, in case a subclass replaces the other hook.

    @override
    def validation_step(self, batch: Any, batch_idx: int = 0) -> None:
        with self._select_matmul_backend():
            total, term_count = self.compute_validation_loss(self.convert_batch(batch))
        self._validation_sums.append(
            torch.stack([total, torch.full_like(total, term_count)]).double()
        )

    @override
    def on_validation_epoch_end(self) -> None:
        if not self._validation_sums:
            return
        # Lightning's own mean over processes would round their numbers of cascades.
        sums = torch.stack(self._validation_sums).sum(0)
        total, term_count = self.trainer.strategy.reduce(sums, reduce_op="sum")
        self._validation_sums.clear()
        metrics = {self.validation_loss_name: total / term_count}
        datamodule = self._get_datamodule()
        is_fitting = self.trainer.state.fn == "fit"
        if datamodule is not None and (not is_fitting or self._is_task_metric_monitored()):
            if is_fitting:
                self._calibrate_on_training_data()
            examples = datamodule.get_evaluation_examples(self, "val")
            metrics |= self._compute_logged_metrics("val", examples)
        self.log_dict(metrics, sync_dist=True)

    @override
    def on_train_end(self) -> None:
        self._calibrate_on_training_data()

    @override
    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        is_training = self.trainer.training or self.trainer.validating
        if is_training and self.calibrates_on_save:
            checkpoint["state_dict"] = self._calibrate_state(checkpoint["state_dict"])
        super().on_save_checkpoint(checkpoint)

    @override
    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.feature_version = object()

    @override
    def _resolve_provenance(self, data: TrainingData) -> Provenance:
        if self.provenance is None:
            return data.provenance
        return data.extend_provenance(self.provenance, self.task)

    @override
    def _initialize_state(self, datamodule: DataSource, data: TrainingData) -> None:
        self.feature_version = object()
        self._fit_side_inputs(data.splits.train)
        if self.provenance is not None:
            self.prepare_fine_tuning(data.splits.train)
            return
        self.learn(data.splits.train, data.splits.val)
        for module in self.modules():
            if isinstance(module, FeatureStandardizer):
                feature = datamodule.get_datasets(self).train.features[module.feature_name]
                module.fit_statistics(feature.values if isinstance(feature, Ragged) else feature)

    def _get_datamodule(self) -> DataSource | None:
        datamodule = self.trainer.datamodule  # type: ignore[attr-defined]
        return datamodule if isinstance(datamodule, DataSource) else None

    def _calibrate_on_training_data(self) -> None:
        datamodule = self._get_datamodule()
        if datamodule is not None:
            splits = datamodule.get_training_data(self).splits
            self.calibrate(splits.train, splits.val)

    def _calibrate_state(self, state: dict[str, Tensor]) -> dict[str, Tensor]:
        """Return `state` after calibration. A callback may have put averaged weights into it."""
        parameters = self.named_parameters()
        if all(state[name].data_ptr() == weight.data_ptr() for name, weight in parameters):
            self._calibrate_on_training_data()
            return self.state_dict()
        current_state = deepcopy(self.state_dict())
        self.load_state_dict(state)
        self._calibrate_on_training_data()
        calibrated_state = deepcopy(self.state_dict())
        self.load_state_dict(current_state)
        return calibrated_state

    def _is_task_metric_monitored(self) -> bool:
        """Return whether the model, a callback or a scheduler monitors a metric of the task.

        Such a metric needs a full evaluation, which is slower than the validation loss.
        """
        trainer: Any = self.trainer
        observers = [self, *trainer.callbacks, *trainer.lr_scheduler_configs]
        monitors = {getattr(observer, "monitor", None) for observer in observers}
        target = self.task.prediction_target
        names = {f"val_{name}" for name in target.minimized_metrics | target.maximized_metrics}
        return bool(monitors & names - {self.validation_loss_name})

    def _map_batches(self, observed: Observed, function: Callable[[Batch], Tensor]) -> Array:
        """Apply `function` in evaluation mode, and return its rows in the order of `observed`."""
        dataset = self.build_dataset(observed)
        batches = self.create_inference_batches(dataset.lengths)
        outputs = []
        with (
            enable_deterministic_inference(self, self.device),
            track_progress("Predicting", len(observed)) as advance,
        ):
            for batch in dataset.create_loader(batches, self.device):
                outputs.append(function(batch.to(self.device)))
                advance(batch.num_graphs)
        return torch.cat(outputs).cpu().numpy()[np.argsort(np.concatenate(batches))]

    def _compute_output(self, batch: Batch) -> ModelOutput:
        output = self(batch)
        if not isinstance(output, ModelOutput):
            output = ModelOutput(output, {})
        shape = output.log_growth.shape
        if shape not in ((batch.num_graphs,), (batch.num_graphs, 1)):
            raise CascnetError(
                f"{self.name}.forward returned the shape {list(shape)} for "
                f"{batch.num_graphs} cascades, expected [{batch.num_graphs}]."
            )
        return ModelOutput(output.log_growth.flatten(), output.auxiliary_losses)

    def _compute_class_loss(self, log_growth: Tensor, batch: Batch) -> Tensor:
        assert self.link is not None
        logits = self.link(log_growth.clamp(min=0), batch.class_thresholds)
        losses = functional.cross_entropy(logits, batch.label, reduction="none")
        return compute_masked_mean(losses, batch.cascade_mask)
