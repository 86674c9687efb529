"""Classification of cascades by their final size."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Protocol, Self, override

import numpy as np

from cascnet.data.arrays import Array
from cascnet.data.ids import create_id_series
from cascnet.tasks.forecast import ClassForecast, create_ok_status
from cascnet.tasks.observed import Examples, Observed
from cascnet.tasks.targets.base import Evaluation, PredictionInputs, Target, summarize_statuses

if TYPE_CHECKING:
    import polars

MIN_PROBABILITY = 1e-6


class Classifier(Protocol):
    """The part of a model that `ClassTarget` uses."""

    def forecast_classes(self, observed: Observed) -> ClassForecast: ...


@dataclass(frozen=True)
class ClassTarget(Target):
    """Ordered classes of final size.

    Attributes:
        names: The name of each class.
        min_sizes: The smallest final size of each class except the first. If it is None, there
            are two classes, and the second starts at twice the observed size.
    """

    summary_metrics = ("accuracy", "precision", "recall", "f1", "auc", "kappa", "n")
    selection_metric = "log_loss"
    minimized_metrics = frozenset({"log_loss"})
    maximized_metrics = frozenset({"accuracy", "precision", "recall", "f1", "auc", "kappa"})

    names: tuple[str, ...]
    min_sizes: tuple[int, ...] | None = None

    @classmethod
    def from_reshare_edges(cls, edges: tuple[int, ...]) -> Self:
        """Create classes whose largest numbers of events, excluding the root, are `edges`."""
        names = [
            f"{low + 1}-{high}" if high > low + 1 else str(high)
            for low, high in pairwise((-1, *edges))
        ]
        return cls((*names, f"over_{edges[-1]}"), tuple(edge + 2 for edge in edges))

    @property
    def class_count(self) -> int:
        """The number of classes."""
        return len(self.names)

    def compute_thresholds(self, observed_size: Array) -> Array:
        """Return the growth at which each class starts, `[cascade_count, class_count - 1]`."""
        if self.min_sizes is None:
            return observed_size[:, None]
        return self.min_sizes - observed_size[:, None]

    def build_labels(self, observed_size: Array, growth: Array) -> Array:
        """Return the class index of each cascade, `[cascade_count]`."""
        return np.sum(growth[:, None] >= self.compute_thresholds(observed_size), axis=1)

    def compute_metrics(self, probabilities: Array, labels: Array) -> dict[str, Any]:
        """Return each metric, and under `majority` those of predicting the class frequencies."""
        frequencies = np.bincount(labels, minlength=self.class_count) / len(labels)
        majority_probabilities = np.broadcast_to(frequencies, probabilities.shape)
        return _compute_class_metrics(probabilities, labels) | {
            "n": len(labels),
            "classes": list(self.names),
            "confusion": _compute_confusion_matrix(probabilities, labels).tolist(),
            "majority": _compute_class_metrics(majority_probabilities, labels),
        }

    @override
    def evaluate_model(self, model: Classifier, examples: Examples) -> Evaluation:
        forecast = self._forecast_classes(model, examples.observed)
        labels = self.build_labels(examples.observed.size, examples.growth)
        metrics = self.compute_metrics(forecast.probabilities, labels)
        return Evaluation(
            metrics | summarize_statuses(forecast.status),
            partial(self._build_labeled_table, forecast, examples, labels),
        )

    @override
    def build_table(self, model: Classifier, inputs: PredictionInputs) -> "polars.DataFrame":
        return self._format_forecast(self._forecast_classes(model, inputs.observed), inputs)

    @staticmethod
    @override
    def compute_terms(table: "polars.DataFrame") -> dict[str, Array]:
        columns = [name for name in table.columns if name.startswith("chance_")]
        labels = np.array([columns.index(f"chance_{name}") for name in table["class"]])
        probabilities = table.select(columns).to_numpy()
        return {
            "accuracy": probabilities.argmax(1) == labels,
            "log_loss": compute_log_losses(probabilities, labels),
        }

    def _forecast_classes(self, model: Classifier, observed: Observed) -> ClassForecast:
        """Return the model's forecast, with probability 0 for classes below the observed size."""
        if not len(observed):
            return ClassForecast(np.empty((0, self.class_count)), create_ok_status(0))
        forecast = model.forecast_classes(observed)
        current_labels = self.build_labels(observed.size, np.zeros_like(observed.size))
        is_reachable = np.arange(self.class_count) >= current_labels[:, None]
        weights = np.where(is_reachable, forecast.probabilities.clip(min=MIN_PROBABILITY), 0)
        return ClassForecast(weights / weights.sum(1, keepdims=True), forecast.status)

    def _format_forecast(
        self, forecast: ClassForecast, inputs: PredictionInputs
    ) -> "polars.DataFrame":
        import polars

        predicted_names = np.full(len(inputs.ids), None)
        predicted_labels = forecast.probabilities.argmax(1)
        predicted_names[inputs.indices] = np.array(self.names, object)[predicted_labels]
        columns: dict[str, Any] = {
            "cascade": create_id_series(inputs.ids),
            "observed": inputs.size,
            "predicted_class": polars.Series(predicted_names.tolist(), dtype=polars.String),
        }
        for index, name in enumerate(self.names):
            columns[f"chance_{name}"] = inputs.scatter_values(forecast.probabilities[:, index])
        columns["status"] = inputs.merge_status(forecast.status)
        return polars.DataFrame(columns, nan_to_null=True)

    def _build_labeled_table(
        self, forecast: ClassForecast, examples: Examples, labels: Array
    ) -> "polars.DataFrame":
        import polars

        table = self._format_forecast(forecast, PredictionInputs.from_observed(examples.observed))
        class_names = polars.Series("class", self.names).gather(labels)
        return table.with_columns(growth=examples.growth).with_columns(class_names)


def compute_log_losses(probabilities: Array, labels: Array) -> Array:
    """Return the negative log-probability of each cascade's class, `[cascade_count]`."""
    return -np.log(probabilities[np.arange(len(labels)), labels].clip(min=MIN_PROBABILITY))


def _compute_confusion_matrix(probabilities: Array, labels: Array) -> Array:
    from sklearn.metrics import confusion_matrix

    class_indices = np.arange(probabilities.shape[1])
    return confusion_matrix(labels, probabilities.argmax(1), labels=class_indices)


def _compute_class_metrics(probabilities: Array, labels: Array) -> dict[str, float | None]:
    """Score the second of two classes, or else average over the classes that occur."""
    from sklearn import metrics

    predicted_labels = probabilities.argmax(1)
    occurring_classes = np.union1d(labels, predicted_labels)
    scored_classes = [1] if probabilities.shape[1] == 2 else occurring_classes
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        labels, predicted_labels, labels=scored_classes, average="macro", zero_division=0
    )
    areas = [
        metrics.roc_auc_score(labels == index, probabilities[:, index])
        for index in scored_classes
        if 0 < np.count_nonzero(labels == index) < len(labels)
    ]
    kappa = None
    if len(occurring_classes) > 1:
        kappa = float(metrics.cohen_kappa_score(labels, predicted_labels))
    return {
        "accuracy": float(np.mean(labels == predicted_labels)),
        "precision": float(precision),
        "recall": float(recall),
        "f1": float(f1),
        "auc": float(np.mean(areas)) if areas else None,
        "kappa": kappa,
        "log_loss": float(compute_log_losses(probabilities, labels).mean()),
    }
