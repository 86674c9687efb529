"""The results of a neural model's forward pass and of its losses."""

from typing import NamedTuple

from torch import Tensor


class ModelOutput(NamedTuple):
    """The result of `forward`.

    Attributes:
        log_growth: Estimates of log2(1 + growth), `[batch_size]`.
        auxiliary_losses: Weighted scalar terms that are added to the training loss. Each is logged
            as `train_NAME`.
    """

    log_growth: Tensor
    auxiliary_losses: dict[str, Tensor]


class TrainingLoss(NamedTuple):
    """The scalar terms of the training loss.

    Attributes:
        main: The loss on the task's labels, which is logged as `train_loss`.
        auxiliary_losses: Further terms, each of which is logged as `train_NAME`.
    """

    main: Tensor
    auxiliary_losses: dict[str, Tensor]

    @property
    def total(self) -> Tensor:
        """The sum of all terms."""
        return sum(self.auxiliary_losses.values(), self.main)


class ValidationLoss(NamedTuple):
    """The scalar sum of a batch's validation losses, and the number of its terms."""

    total: Tensor
    term_count: int
