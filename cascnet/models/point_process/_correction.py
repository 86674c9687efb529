"""A multiplicative correction of a process's expected growth, fitted to the training cascades."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from cascnet.data.arrays import Array
from cascnet.optim.bfgs import minimize_single
from cascnet.tasks.observed import Examples, Observed

L2_PENALTY = 0.1
MAX_Z_SCORE = 4

CorrectionForm = Literal["none", "scale", "power", "learned"]


class Correction(nn.Module):
    """A log-linear factor on the expected growth that minimises the training `msle`.

    The mean of a misspecified process does not minimise `msle`, so it needs this correction.

    Args:
        form: The inputs of the factor. `none` disables it. `scale` is a constant, like SEISMIC's
            alpha. `power` also depends on the expected growth. `learned` also depends on the
            observed size and the fitted parameters: it is a log-linear version of the predictive
            layer of Mishra, Rizoiu and Xie.

    Attributes:
        weights: The intercept and the coefficients, `[1 + feature_count]`. Empty until fitted.
        moments: The mean and the standard deviation of the features, `[2, feature_count]`.
    """

    weights: Tensor
    moments: Tensor

    def __init__(self, form: str) -> None:
        super().__init__()
        self.form = form
        self.register_buffer("weights", torch.empty(0, dtype=torch.float64))
        self.register_buffer("moments", torch.empty(0, dtype=torch.float64))

    def fit_weights(self, growth: Array, parameters: dict[str, Array], train: Examples) -> None:
        """Fit the factor to the training cascades whose expected `growth` is not NaN."""
        valid_mask = ~np.isnan(growth)
        if self.form == "none" or not valid_mask.any():
            return
        features = self._compute_features(growth, parameters, train.observed)[valid_mask]
        self.moments = self.moments.new_tensor(np.stack([features.mean(0), features.std(0) + 0.1]))
        design_matrix = self.weights.new_tensor(self._build_design_matrix(features))
        uncorrected_growth = self.weights.new_tensor(growth[valid_mask])
        log_targets = self.weights.new_tensor(np.log1p(train.growth[valid_mask]))

        def compute_loss(weights: Tensor) -> Tensor:
            corrected_growth = uncorrected_growth * (design_matrix @ weights).exp()
            residuals = corrected_growth.log1p() - log_targets
            return residuals.square().sum() + L2_PENALTY * weights.square().sum()

        initial_weights = design_matrix.new_zeros(design_matrix.shape[1])
        self.weights = minimize_single(compute_loss, initial_weights, limit=10)

    def compute_factors(
        self, growth: Array, parameters: dict[str, Array], observed: Observed
    ) -> Array:
        """Return the factor of each cascade, which is NaN where `growth` is NaN."""
        factors = np.where(np.isnan(growth), np.nan, 1)
        if len(self.weights):
            features = self._compute_features(growth, parameters, observed)
            factors *= np.exp(self._build_design_matrix(features) @ self.weights.cpu().numpy())
        return factors

    def _compute_features(
        self, growth: Array, parameters: dict[str, Array], observed: Observed
    ) -> Array:
        """Return `[cascade_count, feature_count]`, with non-finite values replaced by 0."""
        columns = []
        if self.form != "scale":
            columns.append(np.log(growth + 1e-3))
        if self.form == "learned":
            columns.append(np.log(observed.size))
            columns.extend(np.arcsinh(100 * values) for values in parameters.values())
        features = np.reshape(columns, (len(columns), len(growth))).T
        return np.nan_to_num(features, posinf=0, neginf=0)

    def _build_design_matrix(self, features: Array) -> Array:
        """Standardize and clip `features`, and prepend a column of ones."""
        mean, std = self.moments.cpu().numpy().reshape(2, features.shape[1])
        z_scores = ((features - mean) / std).clip(-MAX_Z_SCORE, MAX_Z_SCORE)
        return np.column_stack([np.ones(len(features)), z_scores])
