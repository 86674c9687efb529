"""The `fit` section of a config."""

from dataclasses import dataclass
from typing import Literal

from torch.nn import functional

from cascnet.utils.config import AutoSwitch, Config, NonNegativeFloat, PositiveFloat, PositiveInt

LOSS_FUNCTIONS = {
    "mse": functional.mse_loss,
    "mae": functional.l1_loss,
    "huber": functional.huber_loss,
}


@dataclass(frozen=True)
class FitConfig(Config):
    """The training settings of a neural model. Each model has its own `fit_defaults`.

    `patience` and `cuda_graphs` take effect through the callbacks of `create_callbacks`.

    Attributes:
        lr: The learning rate.
        user_lr: The learning rate of user embeddings, if it differs.
        weight_decay: The weight decay. With AdamW, a user's embedding decays only in the steps
            that read it.
        patience: The number of validations without improvement after which training stops.
        batch_size: The maximum number of cascades in a batch.
        max_events: The maximum number of events in a batch. A larger cascade is a batch by itself.
        bucket: The number of batches whose cascades are sorted by size before they are divided.
        loss: The regression loss on log2(1 + growth). `huber` is quadratic up to an error of 1.
        monitor: The logged value that selects the best weights, such as `val_mape`. By default it
            is the model's validation loss.
        side_inputs: Whether the model reads item attributes, vectors and event columns. `auto`
            reads those that the user supplied, but not the items that a format brings along.
        cuda_graphs: Whether to replay the optimizer step as a CUDA graph. `auto` does so for
            built-in models where it is possible, and `true` raises an error where it is not. Both
            also enable the Triton kernels during training.
    """

    section = "fit"

    lr: PositiveFloat = 3e-3
    user_lr: NonNegativeFloat | None = None
    weight_decay: NonNegativeFloat = 0.01
    patience: PositiveInt = 10
    batch_size: PositiveInt = 32
    max_events: PositiveInt = 50_000
    bucket: PositiveInt = 1
    loss: Literal["mse", "mae", "huber"] = "mse"
    monitor: str | None = None
    side_inputs: AutoSwitch = "auto"
    cuda_graphs: AutoSwitch = False
