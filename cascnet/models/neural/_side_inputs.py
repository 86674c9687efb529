"""The part of a neural model that fits, checks and declares its side inputs."""

from dataclasses import replace
from typing import ClassVar, Self, override

from cascnet.batching.store import Features
from cascnet.data.cascades import Cascades
from cascnet.data.events import Events
from cascnet.models import custom
from cascnet.models.neural._optimization import GradientModel
from cascnet.models.training_data import DataSource
from cascnet.nn.side_encoder import BATCH_FIELDS, WINDOW_SOURCE, SideInputEncoder
from cascnet.nn.side_layer import SideInputLayer
from cascnet.tasks.observed import Examples, Observed
from cascnet.utils.errors import CascnetError
from cascnet.utils.logging import log


class SideInputModel(GradientModel):
    """A model whose batches carry those of its `side_inputs` that its training data has.

    Attributes:
        side_encoder: The column names and the training statistics of the side inputs.
    """

    side_inputs: ClassVar[tuple[str, ...]] = tuple(BATCH_FIELDS)

    def __init__(self) -> None:
        super().__init__()
        self.side_encoder = SideInputEncoder()
        self._is_initializing = False

    def compute_side_features(self, observed: Observed, max_length: int | None = None) -> Features:
        """Return the batch fields of the side inputs. See `SideInputEncoder.compute_features`."""
        self._check_side_inputs(observed)
        return self.side_encoder.compute_features(observed, max_length)

    @override
    def initialize(self, datamodule: DataSource) -> Self:
        self._is_initializing = True
        try:
            return super().initialize(datamodule)
        finally:
            self._is_initializing = False

    @override
    def list_side_inputs(self) -> tuple[str, ...]:
        # Fine-tuning adds side inputs, whereas a forecast reads only those that were fitted.
        if self.provenance is None or self._is_initializing or custom.is_user_defined(type(self)):
            return self.side_inputs
        unfitted_inputs = BATCH_FIELDS.keys() - self.side_encoder.sources
        return tuple(name for name in self.side_inputs if name not in unfitted_inputs)

    @override
    def check_data(self, cascades: Cascades) -> None:
        if not self.task.observe and (cascades.item_names or cascades.vectors.shape[1]):
            # A root has no parent, and its user matters only to a model that knows some users.
            knows_users = any(len(embedding.keys) for embedding in self._list_user_embeddings())
            optional_inputs = ("parents",) if knows_users else ("parents", "users")
            cascades = replace(cascades, provides=(*cascades.provides, *optional_inputs))
        super().check_data(cascades)
        self._check_side_inputs(cascades)

    def _fit_side_inputs(self, train: Examples) -> None:
        """Add the side inputs of `train` that the model does not have yet."""
        sources = [name for name in BATCH_FIELDS if name in self.side_inputs]
        if self.fit_config.side_inputs is False:
            if BATCH_FIELDS.keys() & set(self.side_encoder.sources):
                raise CascnetError(
                    "fit.side_inputs=false cannot remove the side inputs that the model to "
                    "fine-tune already reads. Train a new model instead."
                )
            sources = []
        elif self.fit_config.side_inputs == "auto" and _has_implicit_items(train.source):
            sources = [name for name in sources if name != "items"]
        if self.task.prediction_target.observes_full_cascade and "event_columns" in sources:
            sources.remove("event_columns")  # They would describe the events to predict.
        if self.task.observe_events is not None:
            sources.append(WINDOW_SOURCE)
        self.side_encoder.fit_sources(sources, train)
        layers = self._list_side_layers()
        for layer in layers:
            layer.resize_weight(self.side_encoder.feature_count)
        if layers and "items" in sources and "text" in train.observed.provides:
            log.info("%s does not read the item column `text`, only vectors of it.", self.name)

    def _check_side_inputs(self, cascades: Events) -> None:
        # A user's model without such a layer may ignore the inputs, so it does not require them.
        if not self.side_encoder.sources or not self._list_side_layers():
            return
        for source in self.side_encoder.sources:
            if mismatch := self.side_encoder.describe_mismatch(cascades, source):
                raise CascnetError(f"This {self.name} model was trained with {mismatch}.")

    def _list_side_layers(self) -> list[SideInputLayer]:
        return [module for module in self.modules() if isinstance(module, SideInputLayer)]


def _has_implicit_items(cascades: Cascades | None) -> bool:
    """Return whether a file of events supplied item attributes that the user did not ask for.

    A model that read them could not predict from a plain event table.
    """
    if cascades is None or "path" not in cascades.source or "popularity" in cascades.provides:
        return False
    is_requested = cascades.source.get("items") is not None or cascades.source.get("item_columns")
    return not is_requested and len(cascades.delay) > len(cascades)
