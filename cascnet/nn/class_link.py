"""A link function from predicted growth to the probabilities of ordered classes."""

import numpy as np
import torch
from torch import Tensor, nn

from cascnet.data.arrays import Array
from cascnet.optim.bfgs import minimize_single

# The coefficients of the margin and of the log threshold, and the intercept.
INITIAL_WEIGHT = (1.5, 0.0, 0.0)
# The log odds of reaching a threshold of 0 or less, which every cascade reaches.
MAX_LOG_ODDS = 30.0


class ClassLink(nn.Module):
    """An adjacent-category logit model of the classes, given the predicted growth.

    The log odds of each class against the one below it are linear in the log of the threshold
    between the two, and in the margin by which the predicted log growth exceeds it.
    """

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.tensor(INITIAL_WEIGHT).repeat(class_count - 1, 1))

    def forward(self, log_growth: Tensor, thresholds: Tensor) -> Tensor:
        """Return the class logits, `[batch_size, class_count]`.

        Args:
            log_growth: The predicted log2(1 + growth), `[batch_size]`.
            thresholds: The growth at each class boundary, `[batch_size, class_count - 1]`.
        """
        return _compute_logits(self.weight, log_growth, thresholds)

    @torch.no_grad()
    def predict_probabilities(self, growth: Array, thresholds: Array) -> Array:
        """Return the class probabilities in float64, `[cascade_count, class_count]`.

        Args:
            growth: The predicted growth as a count, `[cascade_count]`.
            thresholds: The growth at each class boundary, `[cascade_count, class_count - 1]`.
        """
        logits = _compute_logits(self.weight.double(), *self._convert_inputs(growth, thresholds))
        return logits.softmax(1).cpu().numpy()

    @torch.no_grad()
    def fit_weight(self, growth: Array, thresholds: Array, labels: Array) -> None:
        """Fit `weight` to fixed predictions, such as those of a non-neural model.

        The loss is the cross-entropy, with a unit-variance Gaussian prior at the current `weight`.

        Args:
            growth: The predicted growth as a count, `[cascade_count]`.
            thresholds: The growth at each class boundary, `[cascade_count, class_count - 1]`.
            labels: The index of each cascade's true class, `[cascade_count]`.
        """
        log_growth, threshold_tensor = self._convert_inputs(growth, thresholds)
        initial_weight = self.weight.double()
        targets = torch.tensor(labels, device=initial_weight.device)

        def compute_loss(flat_weight: Tensor) -> Tensor:
            weight = flat_weight.view_as(initial_weight)
            logits = _compute_logits(weight, log_growth, threshold_tensor)
            prior_loss = (flat_weight - initial_weight.flatten()).square().sum() / 2
            return nn.functional.cross_entropy(logits, targets) + prior_loss / len(targets)

        fitted_weight = minimize_single(compute_loss, initial_weight.flatten())
        self.weight.copy_(fitted_weight.view_as(initial_weight))

    def _convert_inputs(self, growth: Array, thresholds: Array) -> tuple[Tensor, Tensor]:
        """Return log2(1 + growth) and `thresholds` as float64 tensors on this module's device."""
        weight = self.weight.double()
        return weight.new_tensor(np.log2(1 + growth)), weight.new_tensor(thresholds)


def _compute_logits(weight: Tensor, log_growth: Tensor, thresholds: Tensor) -> Tensor:
    """Accumulate the log odds of adjacent classes into logits. The lowest class has logit 0."""
    margin_weight, threshold_weight, intercept = weight.unbind(1)
    log_thresholds = (thresholds.clamp(min=0) + 0.5).log2()
    margins = log_growth[:, None] - log_thresholds
    log_odds = margin_weight * margins + threshold_weight * log_thresholds / 4 + intercept
    log_odds = torch.where(thresholds > 0, log_odds, MAX_LOG_ODDS)
    return nn.functional.pad(log_odds.cumsum(1), (1, 0))
